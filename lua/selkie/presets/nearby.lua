-- What the presets of servers on the user's own machine or network share.

local keys = require("selkie.models.keys")
local layers = require("selkie.models.layers")
local selkie = require("selkie")
local server = require("selkie.models.server")

local LOAD_TIMEOUT = 600

local M = {}

---Their models may be small and slow, so tools are appended, and a reply that runs on is stopped.
M.FIELDS = { reveal = "append", direct = true, idle_timeout = 1800, quirks = { max_repeated_calls = 3 } }

---The limit on a reply. Without one a small model may write until the window is full.
---@param window integer?
---@return integer
function M.reply_limit(window)
  return math.min((window or 16384) // 4, 16384)
end

---The server's models. While it is loading one it answers 503, and this waits.
---@param provider selkie.Provider
---@return table[] entries
---@return integer? status
function M.models_once_loaded(provider)
  local entries, status, is_loading = server.models(provider)
  if is_loading then
    selkie.log.info(("waiting for %s to load its model"):format(provider.name))
  end
  local deadline = selkie.time.now() + LOAD_TIMEOUT
  while is_loading and selkie.time.now() < deadline do
    selkie.sleep(0.25)
    entries, status, is_loading = server.models(provider)
  end
  return entries, status
end

---@class selkie.NearbyServer
---@field name string
---@field variable string Says where it is, if not at its usual port.
---@field port integer
---@field start string How the user starts it.
---@field add_model string How the user gives it a model.
---@field is_own? fun(model: string): boolean Whether a model is one that Selkie made, and so not to be offered.

---@param about selkie.NearbyServer
---@return string
local function base_url(about)
  local root = server.root(keys.env(about.variable) or "127.0.0.1")
  if not root:find("://") then
    root = "http://" .. root:gsub("^:", "127.0.0.1:") .. (root:find(":%d+$") and "" or ":" .. about.port)
  end
  return root .. "/v1"
end

---A preset that lacks only `prepare`.
---@param about selkie.NearbyServer
---@return selkie.Provider
function M.preset(about)
  local unreachable = ("%s, or set %s to its address"):format(about.start, about.variable)
  local preset = layers.join(M.FIELDS, {
    name = about.name,
    base_url = base_url(about),
    quirks = { advice = { unreachable = unreachable } },
  })

  ---@param entries table[]
  ---@return selkie.ListedModel[]
  local function offered(entries)
    local models = {}
    for _, entry in ipairs(entries) do
      if not (about.is_own and about.is_own(entry.id)) then
        -- vLLM tells the window in the one way, and llama.cpp in the other.
        local window = server.count(entry, "max_model_len") or server.count(entry, "meta", "n_ctx")
        models[#models + 1] = { name = entry.id, context_window = window }
      end
    end
    return models
  end

  function preset.models(provider)
    return offered((server.models(provider)))
  end

  function preset.detect(named, provider)
    local entries, status = M.models_once_loaded(provider)
    local first = offered(entries)[1]
    if first or not named then
      return first and first.name
    elseif not status then
      error(("no server answers at %s (%s)"):format(server.root(provider.base_url), unreachable), 0)
    elseif status == 401 then
      error(
        ('it wants a key: add `selkie.provider({ name = "%s", api_key_env = "NAME" })` to init.lua'):format(
          provider.name
        ),
        0
      )
    elseif status ~= 200 then
      error(("%s answers HTTP %d when asked for its models"):format(server.root(provider.base_url), status), 0)
    end
    error(("the server has no model (%s)"):format(about.add_model), 0)
  end

  return preset
end

return M
