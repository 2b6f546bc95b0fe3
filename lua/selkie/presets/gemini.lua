-- Gemini, through Google's version of Chat Completions.

local efforts = require("selkie.models.efforts")
local keyed = require("selkie.presets.keyed")

local M = {}

---@type selkie.Quirks
local QUIRKS = {
  reasoning_tag = "thought",
  -- It refuses a call without a signature. This is the value that Google gives for calls that other models made.
  call_fields = { extra_content = { google = { thought_signature = "skip_thought_signature_validator" } } },
  string_enums = true,
  unsupported_keywords = {
    "$ref",
    "$defs",
    "definitions",
    "$schema",
    "$id",
    "$comment",
    "const",
    "additionalProperties",
    "patternProperties",
    "propertyNames",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "uniqueItems",
    "examples",
    "format",
  },
}

---A request may not have both `reasoning_effort` and `thinking_config`, and only the latter can ask for the thoughts.
---@param config table
---@return table
local function thinking(config)
  config.include_thoughts = config.thinking_budget ~= 0
  return { extra_body = { google = { thinking_config = config } } }
end

---@type selkie.FieldsForModel
function M.gemini(model, row)
  if (row and not row.can.reasoning) or not model:find("gemini") then
    return { quirks = QUIRKS, efforts = {} }
  end
  local takes_budget = model:find("gemini%-2%.") ~= nil
  local can_stop = takes_budget and not model:find("pro")
  local all = efforts.from_levels({ can_stop and "none" or "low", "low", "medium", "high" }, function(level)
    return thinking(takes_budget and { thinking_budget = efforts.BUDGETS[level] or 0 } or { thinking_level = level })
  end)
  all.default = thinking({})
  return { quirks = QUIRKS, efforts = all }
end

M.preset = keyed({
  name = "gemini",
  base_url = "https://generativelanguage.googleapis.com/v1beta/openai",
  api_key_env = "GEMINI_API_KEY",
  context_window = 1000000,
}, "gemini-flash-latest", M.gemini)

return M
