-- The hosted providers that need little more than an address and a few quirks.

local efforts = require("selkie.models.efforts")
local keyed = require("selkie.presets.keyed")
local selkie = require("selkie")

local M = {}

---@type selkie.FieldsForModel
local function by_table(_, row)
  return { efforts = row and efforts.chat(row.levels) }
end

M.deepseek = keyed(
  {
    name = "deepseek",
    base_url = "https://api.deepseek.com",
    api_key_env = "DEEPSEEK_API_KEY",
    context_window = 128000,
    efforts = {
      off = { thinking = { type = "disabled" } },
      low = { reasoning_effort = "low" },
      high = { reasoning_effort = "high" },
      max = { reasoning_effort = "max" },
    },
    -- In thinking mode it refuses an assistant message without reasoning, and an empty one counts as none.
    quirks = { assistant_fields = { reasoning_content = " " } },
  },
  "deepseek-flash",
  function(_, row)
    -- The limit counts against the window, so it is less than the most that the models can write.
    return { max_tokens = row and row.max_tokens and math.min(row.max_tokens, 64000) }
  end
)

M.groq = keyed({
  name = "groq",
  base_url = "https://api.groq.com/openai/v1",
  api_key_env = "GROQ_API_KEY",
  context_window = 128000,
  -- It refuses a reply that calls a tool which is not in the list, and the bridge invites such calls.
  reveal = "append",
  quirks = { max_tokens_field = "max_completion_tokens" },
}, "openai/gpt-oss-120b", by_table)

M.xai = keyed(
  { name = "xai", api = "responses", base_url = "https://api.x.ai/v1", api_key_env = "XAI_API_KEY" },
  "grok-4.7",
  function(_, row, provider)
    return { efforts = row and (provider.api == "chat" and efforts.chat or efforts.responses)(row.levels) }
  end
)

M.mistral = keyed({
  name = "mistral",
  base_url = "https://api.mistral.ai/v1",
  api_key_env = "MISTRAL_API_KEY",
  -- It refuses fields that it does not know, and reports usage unasked.
  body = { stream_options = selkie.json.null },
  quirks = { call_ids = "^[a-zA-Z0-9]{9}$", reply_after_results = "I have the results." },
}, "mistral-medium-latest", by_table)

M.together = keyed(
  { name = "together", base_url = "https://api.together.ai/v1", api_key_env = "TOGETHER_API_KEY" },
  "moonshotai/Kimi-K3",
  function(_, row)
    local all = efforts.chat(row and row.levels or { "low", "medium", "high" })
    if next(all) then
      all.off = { reasoning = { enabled = false } }
    end
    -- Its own limit on a reply is too short for a file.
    return { efforts = all, max_tokens = math.min((row and row.context_window or 32000) // 4, 32000) }
  end
)

return M
