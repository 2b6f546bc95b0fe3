-- A provider's key, which may come from a variable, a function or a command.

local selkie = require("selkie")
local strings = require("selkie.strings")

local COMMAND_TIMEOUT = 120

local M = {}

---A variable's value, unless it is unset or empty.
---@param name string?
---@return string?
function M.env(name)
  local value = name and os.getenv(name)
  return value ~= "" and value or nil
end

---@param command string|string[]
---@return string
local function output_of(command)
  local argv = type(command) == "string" and { "sh", "-c", command } or command
  ---@cast argv string[]
  local has_run, ended = pcall(selkie.process.run, argv, { timeout = COMMAND_TIMEOUT, cwd = selkie.folders.home })
  local reason
  if not has_run then
    reason = ended
  elseif ended.timed_out then
    reason = ("it took more than %d s"):format(COMMAND_TIMEOUT)
  elseif not ended.success then
    reason = ("exit status %d: %s"):format(ended.status, strings.trim(selkie.text.clip(ended.stderr, 600)))
  else
    -- A password manager prints its notes after the first line.
    return ended.stdout:match("^%s*([^\n]*)")
  end
  -- The command is not quoted, since it may hold a secret.
  error("the key command failed: " .. reason, 0)
end

---The function that fetches the key, if the key is not a fixed one.
---@param source selkie.KeySource?
---@return (fun(): string)?
function M.fetcher(source)
  if type(source) ~= "function" and type(source) ~= "table" then
    return nil
  end
  return function()
    local given
    if type(source) == "function" then
      given = source()
    else
      ---@cast source table
      given = output_of(source.command or source)
    end
    local key = type(given) == "string" and given:match("^%s*(%S+)%s*$")
    return key
      or error(
        ("the key %s must give the key and nothing else"):format(type(source) == "function" and "function" or "command"),
        0
      )
  end
end

---@param provider selkie.Provider
---@return boolean
function M.is_set(provider)
  return provider.api_key ~= nil or M.env(provider.api_key_env) ~= nil
end

---What each function or command has given, so that a look at a server does not ask for a password again and again.
local fetched = setmetatable({}, { __mode = "k" })

---The key for asking a server about its models.
---@param provider selkie.Provider
---@return string?
function M.get(provider)
  local source = provider.api_key
  local fetch = M.fetcher(source)
  if not (source and fetch) then
    return source --[[@as string?]] or M.env(provider.api_key_env)
  end
  fetched[source] = fetched[source] or fetch()
  return fetched[source]
end

---Has `get` fetch the key again.
---@param provider selkie.Provider
function M.forget(provider)
  fetched[provider.api_key or provider] = nil
end

return M
