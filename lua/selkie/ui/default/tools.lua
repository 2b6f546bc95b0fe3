-- The built-in display of tool calls.

local format = require("selkie.ui.format")
local selkie = require("selkie")

local TAIL_LINES = 6
local DIFF_LINES = 30
local MAX_NOTE = 1500
local EXPAND = " · Ctrl-O"

---What an error says to the model about its next step, which is of no use to the user.
local ADVICE = { "call again", "^if it must", "^if that stopped", "^use ", "^have it", "^read it", "^do not try" }

---@param reason string
---@return string
local function without_advice(reason)
  local kept = {}
  for sentence in (format.one_line(reason, 600):gsub("%.$", "") .. ". "):gmatch("(.-)%. ") do
    if #kept == 0 or not require("selkie.patterns").has_any(sentence:lower(), ADVICE) then
      kept[#kept + 1] = sentence
    end
  end
  return table.concat(kept, ". ")
end

---@param call selkie.ShownCall
---@param result selkie.ShownResult?
---@param outcome string
---@return selkie.Text
local function heading(call, result, outcome)
  local mark = { text = "○ ", style = "accent" }
  if result then
    mark = result.success and { text = "● ", style = "success" } or { text = "✗ ", style = "error" }
  end
  local has_failed = result ~= nil and not result.success
  local room = math.max(20, call.width - #call.name - 6 - math.min(#outcome, 20))
  local gist = format.one_line(format.gist(call.args), room)
  return {
    mark,
    { text = call.name, style = "tool" },
    gist ~= "" and " " .. gist or "",
    {
      text = outcome ~= "" and " · " .. outcome or "",
      style = has_failed and "error" or "muted",
      cut = not has_failed,
    },
  }
end

---@param output string
---@param most integer
---@param can_expand boolean
---@param style? string
---@return selkie.Text[]
local function tail(output, most, can_expand, style)
  local lines, pieces = format.lines(output), {}
  while #lines > 0 and not lines[#lines]:find("%S") do
    lines[#lines] = nil
  end
  if can_expand and #lines > most then
    pieces[1] = { text = "\n  │ … " .. format.plural(#lines - most, "earlier line") .. EXPAND, style = "muted" }
  end
  for index = math.max(1, #lines - most + 1), #lines do
    pieces[#pieces + 1] =
      { { text = "\n  │ ", style = "muted" }, { text = format.settled(lines[index]), style = style, cut = true } }
  end
  return pieces
end

---@param call selkie.ShownCall
---@param result selkie.ShownResult
---@return selkie.Text
local function change(call, result)
  local lines, counts = format.lines(result.diff), { ["+"] = 0, ["-"] = 0 }
  for _, line in ipairs(lines) do
    local sign = line:sub(1, 1)
    counts[sign] = (counts[sign] or 0) + 1
  end
  local text = { heading(call, result, ("+%d -%d"):format(counts["+"], counts["-"])) }
  for _, row in ipairs(format.diff({ table.unpack(lines, 1, math.min(#lines, DIFF_LINES)) })) do
    text[#text + 1] = { "\n", row }
  end
  if #lines > DIFF_LINES then
    text[#text + 1] =
      { text = "\n  … " .. format.plural(#lines - DIFF_LINES, "more line") .. EXPAND, style = "muted" }
  end
  return text
end

selkie.ui.render("*", function(call, result)
  if not result then
    local time = call.seconds >= 2 and format.duration(call.seconds) or ""
    return { heading(call, nil, time), tail(call.output, TAIL_LINES, false, "muted") }
  elseif not result.success then
    return { heading(call, result, without_advice(result.error or "")), tail(result.output, TAIL_LINES, true) }
  elseif result.diff then
    return change(call, result)
  end
  local count = #format.lines(result.output)
  return heading(call, result, count > 1 and format.plural(count, "line") or format.one_line(result.output))
end)

selkie.ui.render("shell_exec", function(call, result)
  if not (result and result.success) then
    return nil
  end
  -- The notes in brackets at its end are for the model.
  local note = result.output:find("%[%a+ [^\n]*%.%]$", math.max(1, #result.output - MAX_NOTE))
  local output = result.output:sub(1, (note or 0) - 1)
  local time = call.seconds >= 2 and format.duration(call.seconds) or ""
  return { heading(call, result, time), tail(output, 3, true, "muted") }
end)
