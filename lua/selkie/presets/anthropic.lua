-- Anthropic, and Claude wherever else it is served on the Messages API.

local efforts = require("selkie.models.efforts")
local keyed = require("selkie.presets.keyed")
local keys = require("selkie.models.keys")
local server = require("selkie.models.server")

local M = {}

---@param row selkie.KnownModel
---@param max_tokens integer?
---@return selkie.Efforts
local function efforts_of(row, max_tokens)
  if not row.can.adaptive then
    return row.can.reasoning and efforts.budgets(max_tokens) or {}
  end
  local all = efforts.adaptive({ "none", table.unpack(row.levels) })
  if row.can.thinks_always then
    all.off = nil
  end
  -- It thinks anyway, and shows nothing of it unless it is asked to.
  if row.can.thinks_always or row.can.thinks_unasked then
    all.default = { thinking = all.high.thinking }
  end
  return all
end

---@type selkie.FieldsForModel
function M.claude(model, row, provider)
  local is_recent = efforts.claude_version(model) >= 4.5
  local max_tokens = provider.max_tokens or (row and row.max_tokens) or (is_recent and 32000 or nil)
  return {
    reveal = is_recent and "native" or nil,
    max_tokens = max_tokens,
    efforts = row and (provider.api or "anthropic") == "anthropic" and efforts_of(row, max_tokens) or nil,
  }
end

M.preset = keyed({
  name = "anthropic",
  api = "anthropic",
  base_url = server.root(keys.env("ANTHROPIC_BASE_URL") or "https://api.anthropic.com") .. "/v1",
  api_key_env = "ANTHROPIC_API_KEY",
  context_window = 200000,
}, "claude-sonnet-5-6", M.claude)

return M
