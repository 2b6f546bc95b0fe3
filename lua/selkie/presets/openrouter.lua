-- OpenRouter. It reports each reply's cost itself, and lists its own models.

local efforts = require("selkie.models.efforts")
local keyed = require("selkie.presets.keyed")
local keys = require("selkie.models.keys")
local known = require("selkie.models.known")
local lists = require("selkie.lists")
local server = require("selkie.models.server")

---The preset whose table holds each maker's models, where their names differ.
local PRESETS = { google = "gemini", ["x-ai"] = "xai", mistralai = "mistral" }

---@param list any A field of the server's answer, which may be missing or of another type.
---@param wanted string
---@return boolean
local function has(list, wanted)
  return type(list) == "table" and lists.has(list, wanted)
end

---@param price any Dollars for one token, as text. A router's price is -1.
---@return number?
local function per_million(price)
  local dollars = type(price) == "string" and tonumber(price)
  return dollars and dollars >= 0 and dollars * 1e6 or nil
end

---@param entry table
---@return selkie.ListedModel
local function listed(entry)
  local pricing = entry.pricing or {}
  local input, output = per_million(pricing.prompt), per_million(pricing.completion)
  return {
    name = entry.id,
    context_window = server.count(entry, "context_length"),
    max_tokens = server.count(entry, "top_provider", "max_completion_tokens"),
    prices = input and output and {
      input = input,
      cached = per_million(pricing.input_cache_read),
      cache_write = per_million(pricing.input_cache_write),
      output = output,
    },
    tools = has(entry.supported_parameters, "tools"),
    reasoning = has(entry.supported_parameters, "reasoning"),
    images = has((entry.architecture or {}).input_modalities, "image"),
  }
end

---@param provider selkie.Provider
---@return selkie.ListedModel[]
local function models(provider)
  local all = {}
  for index, entry in ipairs(keys.is_set(provider) and server.list(provider) or {}) do
    all[index] = listed(entry)
  end
  return all
end

---@type selkie.FieldsForModel
local function for_model(model)
  local maker, name = model:match("^~?([^/]*)/?([^:]*)")
  local row = known.find(PRESETS[maker] or maker, maker == "anthropic" and name:gsub("%.", "-") or name)
  return {
    context_window = row and row.context_window,
    -- Claude caches only when it is asked to.
    body = { cache_control = maker == "anthropic" and { type = "ephemeral" } or nil },
    -- It maps an effort to what the model takes.
    efforts = efforts.from_levels({ "none", "low", "medium", "high", "xhigh" }, function(level)
      return { reasoning = { effort = level } }
    end),
  }
end

return keyed({
  name = "openrouter",
  base_url = "https://openrouter.ai/api/v1",
  api_key_env = "OPENROUTER_API_KEY",
  models = models,
}, "openrouter/auto", for_model)
