-- The built-in status line.

local format = require("selkie.ui.format")

local SEPARATOR = " · "

---@param usage selkie.Usage
---@return string?
local function context_left(usage)
  if usage.window then
    return ("%d%% context left"):format(math.max(0, 100 - usage.context * 100 // usage.window))
  end
  return usage.context > 0 and "context " .. format.tokens(usage.context) or nil
end

require("selkie").ui.status(function(state)
  local fields = {}
  ---@param text string|false|nil
  local function add(text)
    fields[#fields + 1] = text or nil
  end
  add(state.model or "no model yet")
  add(state.effort ~= "default" and "effort " .. state.effort)
  add(state.mode)
  add(state.branch and format.one_line(state.branch, 24))
  add(context_left(state.usage))
  add(state.usage.cost and format.cost(state.usage.cost))
  add(state.jobs > 0 and format.plural(state.jobs, "job"))
  add(state.agents > 0 and format.plural(state.agents, "sub-agent"))
  -- On a narrow screen the model's provider goes first. What still does not fit takes a second row.
  if (utf8.len(table.concat(fields, SEPARATOR)) or 0) + 2 > state.width then
    fields[1] = fields[1]:match("[^/]*$")
  end
  return { text = "  " .. table.concat(fields, SEPARATOR), style = "muted" }
end)
