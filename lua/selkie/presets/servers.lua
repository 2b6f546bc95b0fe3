-- LM Studio and vLLM.

local efforts = require("selkie.models.efforts")
local keys = require("selkie.models.keys")
local nearby = require("selkie.presets.nearby")
local selkie = require("selkie")
local server = require("selkie.models.server")

---With less than this, the tools and one file fill the window.
local SMALL_WINDOW = 8192

local lmstudio = nearby.preset({
  name = "lmstudio",
  variable = "LMSTUDIO_HOST",
  port = 1234,
  start = "start it with `lms server start`",
  add_model = "`lms get` downloads one",
})

function lmstudio.prepare(model, provider)
  local about = server.ask(provider, server.root(provider.base_url) .. "/api/v0/models/" .. model)
  local window = server.count(about, "loaded_context_length")
  if window and window < SMALL_WINDOW then
    local advice = "%s is loaded with a window of only %d tokens; `lms load %s --context-length 16384` gives it more"
    selkie.log.warn(advice:format(model, window, model))
  end
  return { context_window = window, max_tokens = nearby.reply_limit(window) }
end

local vllm = nearby.preset({
  name = "vllm",
  variable = "VLLM_HOST",
  port = 8000,
  start = "start it with `vllm serve MODEL --enable-auto-tool-choice --tool-call-parser PARSER`",
  add_model = "name one to `vllm serve`",
})
vllm.api_key_env = keys.env("VLLM_API_KEY") and "VLLM_API_KEY"

local usual_url, detect = vllm.base_url, assert(vllm.detect)

-- Many other programs use its port, so it is looked for only where the user has pointed to it.
function vllm.detect(named, provider)
  local is_wanted = named or keys.env("VLLM_HOST") or provider.base_url ~= usual_url
  return is_wanted and detect(named, provider) or nil
end

-- It refuses a request whose `max_tokens` does not fit in what is left of the window, so none is sent.
function vllm.prepare(model, provider)
  local fields = { efforts = efforts.chat({ "low", "medium", "high" }) }
  fields.efforts.off = { chat_template_kwargs = { enable_thinking = false } }
  for _, entry in ipairs((server.models(provider))) do
    if entry.id == model then
      fields.context_window = server.count(entry, "max_model_len")
    end
  end
  return fields
end

return { lmstudio = lmstudio, vllm = vllm }
