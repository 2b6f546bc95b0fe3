-- Serves a model for `-m local`, with a llama-server that ends when Selkie does.

local llamacpp = require("selkie.presets.llamacpp")
local program = require("selkie.llama.program")
local selkie = require("selkie")
local server = require("selkie.models.server")
local weights = require("selkie.llama.weights")

local WINDOW = 16384
local START_TIMEOUT = 600
---The server reports its progress through the prompt once for each batch of tokens.
local BATCH = 512

local M = {}

---The server tells no one how far it has loaded, so its memory stands in for that.
---@param process selkie.Process
---@return integer bytes
local function memory_of(process)
  local has_run, ended = pcall(selkie.process.run, { "ps", "-o", "rss=", "-p", process.pid })
  return (has_run and math.tointeger(ended.stdout:match("%d+")) or 0) * 1024
end

---@param process selkie.Process
---@param provider selkie.Provider
---@param size integer Of the model's file.
---@return table props
local function wait_until_loaded(process, provider, size)
  local deadline, props = selkie.time.now() + START_TIMEOUT, nil
  while not props and not process:status() and selkie.time.now() < deadline do
    selkie.log.progress("loading the model", math.min(memory_of(process), size - 1), size)
    selkie.sleep(0.1)
    local answer, status = server.ask(provider, server.root(provider.base_url) .. "/props")
    props = status == 200 and answer or nil
  end
  selkie.log.progress("loading the model", size, size)
  return props or error("llama-server did not start:\n" .. process:read(), 0)
end

---Starts the server again whenever it ends, as when it runs out of memory, for as long as it can load its model.
---@param process selkie.Process
---@param launch fun(): selkie.Process
---@param provider selkie.Provider
---@param size integer
local function keep_running(process, launch, provider, size)
  repeat
    local ended = process:wait()
    local last_line = ended.stdout:match("([^\n]*)%s*$")
    selkie.log.warn(("llama-server ended with status %d, and is started again: %s"):format(ended.status, last_line))
    process = launch()
    local has_loaded, reason = pcall(wait_until_loaded, process, provider, size)
    if not has_loaded then
      selkie.log.error(reason)
    end
  until not has_loaded
end

---@type table<string, table>
local started = {}

---Starts a server, and gives the provider's fields for it.
---@param model string
---@param window integer?
---@return table
function M.start(model, window)
  if started[model] then
    return started[model]
  end
  local path = weights.find(model)
  local llama_server = program.find_or_install()
  path = path or weights.download(model)

  local free = selkie.http.serve(0)
  local random <close> = assert(io.open("/dev/urandom", "rb"))
  -- Without a key, any page in the user's browser could use the server.
  local key = selkie.text.digest(random:read(16))
  local argv = { llama_server, "-m", path, "--host", "127.0.0.1", "--port", free.port, "--jinja", "-np", "1" }
  local env = {
    LLAMA_API_KEY = key,
    LLAMA_ARG_CTX_SIZE = tostring(window or os.getenv("LLAMA_ARG_CTX_SIZE") or WINDOW),
    LLAMA_ARG_BATCH = os.getenv("LLAMA_ARG_BATCH") or tostring(BATCH),
  }
  local provider = { name = "local", base_url = free.url .. "/v1", api_key = key, direct = true }
  local function launch()
    return selkie.process.start(argv, { env = env, merge = true, limit = 2000 })
  end
  local process, size = launch(), assert(selkie.fs.stat(path)).size
  local is_usable, fields = pcall(function()
    return llamacpp.describe(wait_until_loaded(process, provider, size))
  end)
  if not is_usable then
    process:stop()
    error(fields, 0)
  end
  selkie.spawn(keep_running, process, launch, provider, size)
  fields.base_url, fields.api_key = provider.base_url, key
  started[model] = fields
  return fields
end

return M
