-- OpenAI, and GPT wherever else it is served.

local efforts = require("selkie.models.efforts")
local keyed = require("selkie.presets.keyed")
local keys = require("selkie.models.keys")
local selkie = require("selkie")
local server = require("selkie.models.server")

---The table gives the whole window of some models, of which this much is the most that can be input.
local MAX_INPUT = 922000

local M = {}

---@param model string
---@return number version 0 for other models.
local function version_of(model)
  return tonumber(model:match("^[%a.-]-gpt%-(%d%.?%d*)")) or 0
end

---The fields for one of OpenAI's own models.
---@param model string
---@param row selkie.KnownModel?
---@param api string
---@return table
function M.gpt(model, row, api)
  local version = version_of(model)
  local window = math.min(row and row.context_window or (version >= 5 and 272000 or 128000), MAX_INPUT)
  if api == "chat" then
    return {
      api = api,
      context_window = window,
      efforts = row and efforts.chat(row.levels),
      quirks = {
        max_tokens_field = "max_completion_tokens",
        call_ids = "^.{1,40}$",
        unsupported_keywords = { "pattern" },
      },
    }
  end
  local all = row and efforts.responses(row.levels)
  local reasons = row == nil or row.can.reasoning
  if all and reasons then
    all.default = { reasoning = { summary = "auto" } }
  end
  return {
    api = api,
    context_window = window,
    reveal = version >= 5.5 and "native" or "bridge",
    efforts = all,
    body = { include = not reasons and selkie.json.null or nil },
    -- It refuses a pattern that looks ahead or behind.
    quirks = { unsupported_keywords = { "pattern" } },
  }
end

---@param provider selkie.Provider
---@return boolean
local function is_openai(provider)
  local host = (provider.base_url or ""):match("//([^/:]+)") or ""
  return ("." .. host):find("%.api%.openai%.com$") ~= nil
end

M.preset = keyed(
  {
    name = "openai",
    base_url = keys.env("OPENAI_BASE_URL") or "https://api.openai.com/v1",
    api_key_env = "OPENAI_API_KEY",
  },
  "gpt-5.5",
  function(model, row, provider)
    if is_openai(provider) then
      return M.gpt(model, row, provider.api or "responses")
    end
    -- Other servers are most likely to have Chat Completions, but from gpt-5.6 on it takes no tools.
    local needs_responses = version_of(model) >= 5.6 or (row ~= nil and row.can.responses_only)
    local api = provider.api or (needs_responses and "responses" or "chat")
    local fields = (row or version_of(model) > 0) and M.gpt(model, row, api) or { api = api }
    if not keys.is_set(provider) then
      fields.api_key_env = false
    end
    return fields
  end
)

local list_known = assert(M.preset.models)

function M.preset.models(provider, all)
  if not is_openai(provider) then
    return server.names(provider)
  end
  return list_known(provider, all)
end

return M
