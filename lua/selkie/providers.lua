-- The provider presets, in the form that `selkie.provider` takes. With no model named, the first that detects
-- one serves.

local selkie = require("selkie")

---@param name string
---@return string?
local function env(name)
  local value = os.getenv(name)
  return value ~= "" and value or nil
end

---@param key string The variable that holds the key.
---@param model string The model to use when none is named.
---@param preset selkie.Provider
---@return selkie.Provider
local function hosted(key, model, preset)
  preset.api_key_env = key
  function preset.detect(named)
    return (named or env(key)) and model or nil
  end
  return preset
end

---@param url string
---@param body table? Sent as JSON, if given.
---@return table
local function ask(url, body)
  local ok, answer = pcall(function()
    local response = selkie.http.request(url, { json = body, timeout = 2, direct = true })
    return response.success and selkie.json.decode(response.body)
  end)
  return ok and type(answer) == "table" and answer or {}
end

---A server on the user's own machine or network. Its models may be small, so it appends tools.
---@param name string
---@param variable string Where it is, if not at its usual port.
---@param port integer
---@param inspect fun(origin: string, model: string): table What the server tells of a model.
---@return selkie.Provider
local function nearby(name, variable, port, inspect)
  local origin = (env(variable) or "127.0.0.1"):gsub("/+$", ""):gsub("/v1$", "")
  if not origin:find("://") then
    origin = "http://" .. origin:gsub("^:", "127.0.0.1:") .. (origin:find(":%d+$") and "" or ":" .. port)
  end
  return {
    name = name,
    base_url = origin .. "/v1",
    reveal = "append",
    direct = true,
    idle_timeout = 1800,
    detect = function()
      local models = ask(origin .. "/v1/models").data
      for _, model in ipairs(type(models) == "table" and models or {}) do
        if not model.id:find("embed") then
          return model.id
        end
      end
    end,
    prepare = function(model)
      return inspect(origin, model)
    end,
  }
end

---@type selkie.Provider[]
return {
  hosted("ANTHROPIC_API_KEY", "claude-sonnet-5-6", {
    name = "anthropic",
    api = "anthropic",
    base_url = (env("ANTHROPIC_BASE_URL") or "https://api.anthropic.com"):gsub("/+$", ""):gsub("/v1$", "") .. "/v1",
    context_window = 200000,
    prepare = function(model)
      local major, minor = model:match("^claude%-%a+%-(%d+)%-?(%d*)")
      local version = major and tonumber(major) + (#minor == 1 and tonumber(minor) / 10 or 0) or 0
      return version >= 4.5 and { reveal = "native", max_tokens = 32000 } or nil
    end,
  }),
  hosted("OPENAI_API_KEY", "gpt-5.5", {
    name = "openai",
    api = "responses",
    base_url = "https://api.openai.com/v1",
    prepare = function(model)
      if env("OPENAI_BASE_URL") then
        return {
          api = "chat",
          base_url = env("OPENAI_BASE_URL"),
          api_key_env = env("OPENAI_API_KEY") and "OPENAI_API_KEY" or false,
        }
      end
      local version = tonumber(model:match("^gpt%-(%d+%.?%d*)")) or 0
      return { reveal = version >= 5.5 and "native" or "bridge", context_window = version >= 5 and 272000 or 128000 }
    end,
  }),
  hosted("GEMINI_API_KEY", "gemini-flash-latest", {
    name = "gemini",
    base_url = "https://generativelanguage.googleapis.com/v1beta/openai",
    context_window = 1000000,
  }),
  hosted("OPENROUTER_API_KEY", "openrouter/auto", { name = "openrouter", base_url = "https://openrouter.ai/api/v1" }),
  hosted(
    "DEEPSEEK_API_KEY",
    "deepseek-chat",
    { name = "deepseek", base_url = "https://api.deepseek.com", context_window = 128000 }
  ),
  hosted(
    "GROQ_API_KEY",
    "openai/gpt-oss-120b",
    { name = "groq", base_url = "https://api.groq.com/openai/v1", context_window = 128000 }
  ),
  nearby("ollama", "OLLAMA_HOST", 11434, function(origin, model)
    -- Ollama cuts a long prompt without a word, so its window matters. Only a loaded model tells it.
    local function window()
      for _, loaded in ipairs(ask(origin .. "/api/ps").models or {}) do
        if loaded.name == model or loaded.name == model .. ":latest" then
          return loaded.context_length
        end
      end
    end
    local known = window()
    if not known and ask(origin .. "/api/version").version then
      pcall(selkie.http.request, origin .. "/api/generate", { json = { model = model }, timeout = 600, direct = true })
      known = window()
    end
    return { context_window = known }
  end),
  nearby("llamacpp", "LLAMACPP_HOST", 8080, function(origin)
    return require("selkie.llama").describe(ask(origin .. "/props"))
  end),
  nearby("lmstudio", "LMSTUDIO_HOST", 1234, function(origin, model)
    return { context_window = ask(origin .. "/api/v0/models/" .. model).loaded_context_length }
  end),
  {
    name = "local",
    reveal = "append",
    direct = true,
    idle_timeout = 1800,
    detect = function(named)
      return require("selkie.llama").offer(named)
    end,
    prepare = function(model)
      return require("selkie.llama").start(model)
    end,
  },
}
