-- Ollama. It cuts a prompt that is too long without a word, and on most machines its window is 4,096 tokens, which
-- the tools and one file would fill. Chat Completions cannot ask for more, so Selkie makes a copy of the model that does.

local efforts = require("selkie.models.efforts")
local lists = require("selkie.lists")
local nearby = require("selkie.presets.nearby")
local selkie = require("selkie")
local server = require("selkie.models.server")

local WINDOW = 16384
local LOAD_TIMEOUT = 600

local preset = nearby.preset({
  name = "ollama",
  variable = "OLLAMA_HOST",
  port = 11434,
  start = "start it with `ollama serve`",
  add_model = "`ollama pull qwen3` downloads one",
  is_own = function(model)
    return model:find("%-selkie%d+$") ~= nil
  end,
})

---@param provider selkie.Provider
---@param path string
---@param body table?
---@return table answer
---@return integer? status
local function ask(provider, path, body)
  return server.ask(provider, server.root(provider.base_url) .. path, { json = body, timeout = LOAD_TIMEOUT })
end

---@param model string
---@return string
local function with_tag(model)
  return model:find(":[^/]*$") and model or model .. ":latest"
end

---@param model string
---@param shown table What /api/show gave.
---@return selkie.ListedModel
local function describe(model, shown)
  if type(shown.capabilities) ~= "table" then
    return { name = model }
  end
  local can, info = lists.set(shown.capabilities), shown.model_info or {}
  return {
    name = model,
    context_window = server.count(info, tostring(info["general.architecture"]) .. ".context_length"),
    tools = can.tools == true,
    images = can.vision == true,
    reasoning = can.thinking == true,
  }
end

---@param parameters string?
---@param name string
---@return number?
local function parameter(parameters, name)
  return tonumber((parameters or ""):match("%f[%S]" .. name .. " +(%S+)"))
end

---Only a loaded model tells its window.
---@param provider selkie.Provider
---@param model string
---@return integer?
local function loaded_window(provider, model)
  for _, loaded in ipairs(ask(provider, "/api/ps").models or {}) do
    if tostring(loaded.name):lower() == with_tag(model):lower() then
      return server.count(loaded, "context_length")
    end
  end
end

---@param provider selkie.Provider
---@param model string
---@return integer? window
local function load_model(provider, model)
  local window = loaded_window(provider, model)
  if not window and ask(provider, "/api/version").version then
    selkie.log.info(("Ollama is loading %s"):format(model))
    ask(provider, "/api/generate", { model = model })
    window = loaded_window(provider, model)
  end
  return window
end

---The model to ask, which is a copy if its own window is less than `wanted`.
---@param provider selkie.Provider
---@param model string
---@param wanted integer
---@return string model
---@return integer? window
local function with_window(provider, model, wanted)
  local copy = ("%s-selkie%d"):format(with_tag(model), wanted)
  local window = loaded_window(provider, copy)
  if window then
    return copy, window
  end
  window = load_model(provider, model)
  if not window or window >= wanted then
    return model, window
  end
  local is_new = select(2, ask(provider, "/api/show", { model = copy })) ~= 200
  -- It is made again each time, since the model may have been pulled anew.
  local answer, status =
    ask(provider, "/api/create", { model = copy, from = model, parameters = { num_ctx = wanted }, stream = false })
  if status ~= 200 then
    local advice = "Ollama gives %s a window of only %d tokens, and did not make a copy with more (%s). "
      .. "Start it with `OLLAMA_CONTEXT_LENGTH=%d ollama serve`, or set Context length in its app's settings."
    selkie.log.warn(advice:format(model, window, answer.error or "no reason given", wanted))
    return model, window
  elseif is_new then
    local news = "Ollama gives %s a window of only %d tokens, so Selkie made %s, which shares its weights and has %d."
    selkie.log.info(news:format(model, window, copy, wanted))
  end
  return copy, wanted
end

function preset.prepare(model, provider)
  local shown, status = ask(provider, "/api/show", { model = model })
  if status == 404 and type(shown.error) == "string" then
    local advice = "Ollama has no such model (`ollama pull %s` downloads it; `selkie models ollama` lists yours)"
    error(advice:format(model), 0)
  end
  local about, asked = describe(model, shown), provider.context_window
  local served, window = with_window(provider, model, math.min(asked or WINDOW, about.context_window or math.huge))
  if asked and window and window < asked then
    error(("Ollama gives it a window of %d tokens, so `context_window` must be no more than that"):format(window), 0)
  end
  -- A model in Ollama's cloud is never loaded here, and has its whole window.
  window = window or (shown.remote_host and about.context_window)
  return {
    body = {
      model = served,
      -- Chat Completions sets these to 1 if they are not given, whatever the model's makers advise.
      temperature = parameter(shown.parameters, "temperature"),
      top_p = parameter(shown.parameters, "top_p"),
    },
    context_window = window,
    max_tokens = nearby.reply_limit(window),
    efforts = about.reasoning ~= nil and efforts.chat(about.reasoning and { "none", "low", "medium", "high" } or {})
      or nil,
    quirks = { advice = { model = "`selkie models ollama tools` lists your models that can call tools" } },
  }
end

-- These two refine the usual functions with what each model can do.
local list_names = assert(preset.models)

function preset.models(provider, all)
  return (
    selkie.map(list_names(provider, all), function(model)
      return describe(model.name, (ask(provider, "/api/show", { model = model.name })))
    end)
  )
end

local detect_first = assert(preset.detect)

function preset.detect(named, provider)
  local first = detect_first(named, provider)
  for _, model in ipairs(first and preset.models(provider, false) or {}) do
    if model.tools then
      return model.name
    end
  end
  return first
end

return preset
