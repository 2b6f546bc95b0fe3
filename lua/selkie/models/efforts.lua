-- What each effort adds to a request on each API. The results are values for a provider's `efforts` field.

local lists = require("selkie.lists")

---The providers' names for each of Selkie's efforts, the best first.
local LEVELS = {
  off = { "none" },
  low = { "low", "minimal" },
  medium = { "medium" },
  high = { "high" },
  max = { "max", "xhigh" },
}

---Thinking tokens, for models that take a budget instead of a level.
local BUDGETS = { low = 2048, medium = 8192, high = 16384, max = 48000 }
local MIN_BUDGET = 1024
---What is sent on Messages when a provider gives no `max_tokens`.
local USUAL_MAX_TOKENS = 8192

local M = {}

M.BUDGETS = BUDGETS

---@alias selkie.Efforts table<selkie.Effort, table>

---@param levels string[] The provider's names of the efforts that the model takes.
---@param fields_of fun(level: string): table
---@return selkie.Efforts
function M.from_levels(levels, fields_of)
  local is_taken, efforts = lists.set(levels), {}
  for effort, names in pairs(LEVELS) do
    for _, name in ipairs(names) do
      if is_taken[name] and not efforts[effort] then
        efforts[effort] = fields_of(name)
      end
    end
  end
  return efforts
end

---@param levels string[]
---@return selkie.Efforts
function M.chat(levels)
  return M.from_levels(levels, function(level)
    return { reasoning_effort = level }
  end)
end

---The reasoning itself is hidden, so this asks for its summary.
---@param levels string[]
---@return selkie.Efforts
function M.responses(levels)
  return M.from_levels(levels, function(level)
    return { reasoning = { effort = level, summary = level ~= "none" and "auto" or nil } }
  end)
end

---Messages, on models that decide for themselves how long to think.
---@param levels string[]
---@return selkie.Efforts
function M.adaptive(levels)
  return M.from_levels(levels, function(level)
    if level == "none" then
      return { thinking = { type = "disabled" } }
    end
    return { thinking = { type = "adaptive", display = "summarized" }, output_config = { effort = level } }
  end)
end

---Messages, on earlier models. The budget is a part of `max_tokens`, and leaves a quarter of it for the answer.
---@param max_tokens integer?
---@return selkie.Efforts
function M.budgets(max_tokens)
  local most = (max_tokens or USUAL_MAX_TOKENS) * 3 // 4
  local efforts = { off = { thinking = { type = "disabled" } } }
  if most >= MIN_BUDGET then
    for effort, budget in pairs(BUDGETS) do
      efforts[effort] = { thinking = { type = "enabled", budget_tokens = math.min(budget, most) } }
    end
  end
  return efforts
end

---Whether a request's fields say how to think. A preset's default then gives way to them.
---@param body table
---@return boolean
function M.is_set_in(body)
  return (body.thinking or body.reasoning or body.reasoning_effort or body.extra_body) ~= nil
end

---A Claude model's version, such as 4.5, in any cloud's way of naming it. It is 0 for other models.
---@param model string
---@return number
function M.claude_version(model)
  local major, minor = model:match("claude%-%a+%-(%d+)[-.]?(%d*)")
  return major and tonumber(major .. "." .. (#minor == 1 and minor or "0")) or 0
end

---For a model of which nothing is known but its name. If the server refuses an effort, the session goes on without.
---@param api string
---@param model string
---@param max_tokens integer?
---@return selkie.Efforts
function M.of_api(api, model, max_tokens)
  if api ~= "anthropic" then
    local levels = { "none", "low", "medium", "high", "xhigh" }
    return api == "responses" and M.responses(levels) or M.chat(levels)
  elseif M.claude_version(model) >= 4.6 then
    return M.adaptive({ "none", "low", "medium", "high", "max" })
  end
  return M.budgets(max_tokens)
end

return M
