-- The `local` provider: a GGUF model from Hugging Face or a file, served by a llama-server that Selkie starts.

local selkie = require("selkie")

---Made for tool calls without a thinking phase, under Apache-2.0, and at 2.5 GB small enough for a laptop.
local DEFAULT = "unsloth/Qwen3-4B-Instruct-2507-GGUF"
local QUANTISATIONS = { "q4_k_m", "q4_0", "q5_k_m", "q8_0", "" }
local WINDOW = "16384"
local START_TIMEOUT = 600

local prefix = selkie.folders.data .. "/llama.cpp"

local M = {}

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
  local window = props.default_generation_settings and props.default_generation_settings.n_ctx
  return { context_window = window and window > 0 and window or nil }
end

---@param question string
---@return boolean
local function agreed(question)
  return selkie.prompt(question, { "yes", "no" }) == "yes"
end

---@param model string `owner/repository`, perhaps with `:quantisation`.
---@return string
local function cached(model)
  return ("%s/models/%s.gguf"):format(selkie.folders.data, (model:gsub("[^%w._-]", "--")))
end

---@param named boolean Whether the user has asked for a local model.
---@return string?
function M.offer(named)
  local question = "No API key or model server was found. Download Qwen3 4B (2.5 GB) and run it on this machine?"
  return (named or selkie.fs.stat(cached(DEFAULT)) or agreed(question)) and DEFAULT or nil
end

---@return string?
local function find_server()
  local own = prefix .. "/bin/llama-server"
  return selkie.process.which("llama-server") or selkie.fs.stat(own) and own or nil
end

---@return string
local function install_server()
  local conda = "create --yes --prefix '" .. prefix:gsub("'", [['\'']]) .. "' --channel conda-forge llama.cpp"
  local sudo = selkie.process.which("sudo") and "sudo " or ""
  for _, manager in ipairs({
    { "brew", "brew install llama.cpp" },
    { "micromamba", "micromamba " .. conda },
    { "mamba", "mamba " .. conda },
    { "conda", "conda " .. conda },
    { "nix", "nix profile install nixpkgs#llama-cpp" },
    { "dnf", sudo .. "dnf install llama-cpp" },
    { "apt-get", sudo .. "apt-get install llama.cpp" },
  }) do
    local program, command = table.unpack(manager)
    if selkie.process.which(program) then
      if not agreed(("llama.cpp is not installed. Run `%s`?"):format(command)) then
        error("llama-server is not installed; this installs it: " .. command, 0)
      end
      -- A package manager may need the terminal, for a password.
      os.execute(command .. " >&2")
      break
    end
  end
  return find_server() or error("llama-server is not installed; see https://github.com/ggml-org/llama.cpp", 0)
end

---@param model string
---@return string path
local function download(model)
  local repository, wanted = model:match("^([^:]+):?(.*)$")
  local hub, token = os.getenv("HF_ENDPOINT") or "https://huggingface.co", os.getenv("HF_TOKEN")
  local headers = { authorization = token and "Bearer " .. token }
  local listing = selkie.http.request(("%s/api/models/%s"):format(hub, repository), { headers = headers })
  if not listing.success then
    error(("it is neither a file nor a model that Hugging Face offers (HTTP %d)"):format(listing.status), 0)
  end
  for _, quantisation in ipairs(wanted ~= "" and { wanted:lower() } or QUANTISATIONS) do
    for _, file in ipairs(selkie.json.decode(listing.body).siblings or {}) do
      local name = file.rfilename:lower()
      local whole = name:find("%.gguf$") and not name:find("mmproj") and not name:find("%-of%-%d+")
      if whole and name:find(quantisation, 1, true) then
        local url = ("%s/%s/resolve/main/%s"):format(hub, repository, file.rfilename)
        local response = selkie.http.request(url, { headers = headers, to = cached(model) })
        return response.success and cached(model) or error(("the download failed (HTTP %d)"):format(response.status), 0)
      end
    end
  end
  error("the repository has no such GGUF file in one piece", 0)
end

---@type table<string, table>
local started = {}

---Starts a server, which ends when Selkie does, and gives the provider's fields for it.
---@param model string
---@return table
function M.start(model)
  if started[model] then
    return started[model]
  end
  local is_file = model:find("%.gguf$") and not model:find(":")
  if is_file and not selkie.fs.stat(model) then
    error("there is no such file", 0)
  end
  local program = find_server() or install_server()
  local path = is_file and selkie.fs.resolve(model)
    or selkie.fs.stat(cached(model)) and cached(model)
    or download(model)
  local free = selkie.http.serve(0)
  local random <close> = assert(io.open("/dev/urandom", "rb"))
  -- Without a key, any page in the user's browser could use the server.
  local key = selkie.text.digest(random:read(16))
  local window = os.getenv("LLAMA_ARG_CTX_SIZE") or WINDOW
  local argv = { program, "-m", path, "--host", "127.0.0.1", "--port", free.port, "--jinja", "-np", "1", "-c", window }
  local server = selkie.process.start(argv, { env = { LLAMA_API_KEY = key }, merge = true, limit = 2000 })
  selkie.log.info("starting llama-server")
  local deadline = selkie.time.now() + START_TIMEOUT
  while not server:status() and selkie.time.now() < deadline do
    local ok, props = pcall(
      selkie.http.request,
      free.url .. "/props",
      { direct = true, headers = { authorization = "Bearer " .. key } }
    )
    if ok and props.success then
      local usable, fields = pcall(M.describe, selkie.json.decode(props.body))
      if not usable then
        server:stop()
        error(fields, 0)
      end
      fields.base_url, fields.api_key = free.url .. "/v1", key
      started[model] = fields
      return fields
    end
    selkie.sleep(0.05)
  end
  server:stop()
  error("llama-server did not start:\n" .. server:read(), 0)
end

return M
