-- llama.cpp's llama-server.

local efforts = require("selkie.models.efforts")
local nearby = require("selkie.presets.nearby")
local server = require("selkie.models.server")

local M = {}

---A model thinks as its chat template lets it.
---@param template string
---@return selkie.Efforts
local function efforts_of(template)
  if template:find("reasoning_effort", 1, true) then
    return efforts.from_levels({ "low", "medium", "high" }, function(level)
      return { chat_template_kwargs = { reasoning_effort = level } }
    end)
  elseif not template:find("enable_thinking", 1, true) then
    return {}
  end
  return {
    off = { chat_template_kwargs = { enable_thinking = false } },
    low = { chat_template_kwargs = { enable_thinking = true }, thinking_budget_tokens = 512 },
    medium = { chat_template_kwargs = { enable_thinking = true }, thinking_budget_tokens = 2048 },
    high = { chat_template_kwargs = { enable_thinking = true } },
  }
end

---A provider's fields, from what llama-server says at /props.
---@param props table
---@return table
function M.describe(props)
  if props.chat_template_caps and props.chat_template_caps.supports_tools == false then
    error(
      "this model's chat template drops tools, so it cannot act. Choose a model made for tool calls, or give "
        .. "llama-server a template that has them (--chat-template-file, or LLAMA_ARG_CHAT_TEMPLATE_FILE)",
      0
    )
  end
  local window = server.count(props, "default_generation_settings", "n_ctx")
  return {
    context_window = window,
    max_tokens = nearby.reply_limit(window),
    efforts = props.chat_template and efforts_of(props.chat_template),
    body = { return_progress = true },
    -- It turns each schema into a grammar, which fails on many patterns and on long repetitions.
    quirks = { unsupported_keywords = { "pattern", "maxLength" } },
  }
end

M.preset = nearby.preset({
  name = "llamacpp",
  variable = "LLAMACPP_HOST",
  port = 8080,
  start = "start it with `llama-server -m MODEL.gguf --jinja`",
  add_model = "name one to `llama-server -m`",
})

function M.preset.prepare(_, provider)
  nearby.models_once_loaded(provider)
  return M.describe((server.ask(provider, server.root(provider.base_url) .. "/props")))
end

return M
