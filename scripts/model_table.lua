-- Writes lua/selkie/models/table.lua from LiteLLM's model_prices_and_context_window.json:
--
--     selkie run scripts/model_table.lua FILE VERSION

local patterns = require("selkie.patterns")
local selkie = require("selkie")

local source, version = ...
assert(source and version, "usage: selkie run scripts/model_table.lua FILE VERSION")

local today = os.date("!%Y-%m-%d")

---Each preset, the data set's names for it, and patterns for those of its models that the preset can speak to.
local PRESETS = {
  { name = "anthropic", sources = { "anthropic" } },
  { name = "azure", sources = { "azure" }, only = { "^gpt%-", "^o%d" } },
  {
    name = "bedrock",
    sources = { "bedrock_converse" },
    only = { "^[%a.-]*anthropic%.claude[^@]*$", "^[%a.-]*openai%.gpt" },
  },
  { name = "deepseek", sources = { "deepseek" } },
  { name = "gemini", sources = { "gemini" } },
  { name = "groq", sources = { "groq" } },
  { name = "mistral", sources = { "mistral" } },
  { name = "openai", sources = { "openai" } },
  { name = "together", sources = { "together_ai" } },
  { name = "vertex", sources = { "vertex_ai-anthropic_models", "vertex_ai-language-models" } },
  { name = "xai", sources = { "xai" } },
}

local NOT_FOR_TEXT = { "^ft:", "audio", "realtime", "%-tts", "%-live", "%-image", "deep%-research", "@default" }

---Each ability, and the field of the data set that tells it.
local ABILITIES = {
  { "images", "supports_vision" },
  { "reasoning", "supports_reasoning" },
  { "adaptive", "supports_adaptive_thinking" },
  { "thinks_unasked", "thinking_on_by_default" },
  { "thinks_always", "thinking_always_on" },
}

---@param items string[]
---@return string
local function column(items)
  return #items > 0 and table.concat(items, ",") or "-"
end

---The entry, with the changes of price that have come into force.
---@param entry table
---@return table
local function current(entry)
  for _, change in ipairs(entry.scheduled_pricing or {}) do
    if change.effective_at:sub(1, #today) <= today then
      for field, value in pairs(change) do
        entry[field] = value
      end
    end
  end
  return entry
end

---@param entry table
---@param suffix string
---@return string
local function prices(entry, suffix)
  if not (entry["input_cost_per_token" .. suffix] and entry["output_cost_per_token" .. suffix]) then
    return "-"
  end
  local fields = {
    "input_cost_per_token",
    "cache_read_input_token_cost",
    "cache_creation_input_token_cost",
    "output_cost_per_token",
  }
  local parts = {}
  for index, field in ipairs(fields) do
    local price = entry[field .. suffix]
    parts[index] = price and ("%.6g"):format(price * 1e6) or "-"
  end
  return column(parts)
end

---@param entry table
---@return string tokens, string prices
local function long_prices(entry)
  for _, thousands in ipairs({ 32, 128, 200, 256, 272, 512 }) do
    local higher = prices(entry, ("_above_%dk_tokens"):format(thousands))
    if higher ~= "-" then
      return tostring(thousands * 1000), higher
    end
  end
  return "-", "-"
end

---@param entry table
---@return string[]
local function abilities(entry)
  local found = {}
  for _, ability in ipairs(ABILITIES) do
    if entry[ability[2]] == true then
      found[#found + 1] = ability[1]
    end
  end
  if entry.mode == "responses" then
    found[#found + 1] = "responses_only"
  end
  return found
end

---@param entry table
---@return string[]
local function levels(entry)
  if entry.reasoning_effort_levels or not entry.supports_reasoning then
    return entry.reasoning_effort_levels or {}
  end
  local is_usual, found = { low = true, medium = true, high = true }, {}
  for _, level in ipairs({ "none", "low", "medium", "high", "xhigh", "max" }) do
    local is_taken = entry[("supports_%s_reasoning_effort"):format(level)]
    if is_taken == true or (is_taken == nil and is_usual[level]) then
      found[#found + 1] = level
    end
  end
  return found
end

---@param name string
---@param entry table
---@return string
local function row(name, entry)
  local long_input, higher = long_prices(entry)
  return table.concat({
    name,
    math.tointeger(entry.max_input_tokens) or "-",
    math.tointeger(entry.max_output_tokens) or "-",
    prices(entry, ""),
    long_input,
    higher,
    column(abilities(entry)),
    column(levels(entry)),
  }, " ")
end

---@param name string
---@param entry table
---@return boolean
local function can_act(name, entry)
  local is_chat = entry.mode == "chat" or entry.mode == "responses"
  local has_ended = entry.deprecation_date ~= nil and entry.deprecation_date <= today
  return is_chat
    and entry.supports_function_calling == true
    and not has_ended
    and not patterns.has_any(name, NOT_FOR_TEXT)
end

local entries = selkie.json.decode(selkie.fs.text(source))
local keys = {}
for key in pairs(entries) do
  keys[#keys + 1] = key
end
table.sort(keys)

---@param preset { sources: string[], only: string[]? }
---@return string[]
local function rows(preset)
  local by_name = {}
  for _, provider in ipairs(preset.sources) do
    local prefix = provider:match("^[^-]+") .. "/"
    for _, key in ipairs(keys) do
      local entry, has_prefix = entries[key], key:sub(1, #prefix) == prefix
      local name = has_prefix and key:sub(#prefix + 1) or key
      local is_wanted = entry.litellm_provider == provider and (not preset.only or patterns.has_any(name, preset.only))
      -- Where a model is listed twice, the entry under the provider's own name is the better kept.
      if is_wanted and can_act(name, entry) and (has_prefix or not by_name[name]) then
        assert(name:find("^[%w_.:@/-]+$"), "unexpected characters in " .. name)
        by_name[name] = row(name, current(entry))
      end
    end
  end
  local sorted = {}
  for _, line in pairs(by_name) do
    sorted[#sorted + 1] = line
  end
  table.sort(sorted)
  return sorted
end

local parts = {
  ([[
-- Generated by scripts/model_table.lua on %s. known.lua describes the columns.
-- The facts are from model_prices_and_context_window.json of LiteLLM %s (https://github.com/BerriAI/litellm),
-- Copyright (c) 2023 Berri AI, under the MIT License.

---@type table<string, string>
return {]]):format(today, version),
}
for _, preset in ipairs(PRESETS) do
  local lines = rows(preset)
  assert(#lines > 0, "the data set has no models for " .. preset.name)
  parts[#parts + 1] = ("  %s = [[\n\n%s\n]],"):format(preset.name, table.concat(lines, "\n"))
end
selkie.fs.write("lua/selkie/models/table.lua", table.concat(parts, "\n") .. "\n}\n")
