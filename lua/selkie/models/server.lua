-- Asks a provider's server about itself and its models.

local keys = require("selkie.models.keys")
local layers = require("selkie.models.layers")
local selkie = require("selkie")
local without_nulls = require("selkie.without_nulls")

local LISTING_TIMEOUT = 10

local M = {}

---A URL without space or slashes at its end.
---@param url string?
---@return string
local function trimmed(url)
  return (url or ""):match("^%s*(.-)/*%s*$")
end

---A base URL without its `/v1`.
---@param url string?
---@return string
function M.root(url)
  return (trimmed(url):gsub("/v1$", ""))
end

---@param provider selkie.Provider
---@return table<string, string>
local function headers_for(provider)
  local key, usual = keys.get(provider), {}
  if provider.api == "anthropic" then
    usual = { ["x-api-key"] = key, ["anthropic-version"] = "2023-06-01" }
  elseif key then
    usual = { authorization = "Bearer " .. key }
  end
  return layers.join({ headers = usual }, { headers = provider.headers }).headers
end

---@param provider selkie.Provider
---@param url string
---@param options? { json: table?, timeout: number? }
---@return table answer Empty, unless the server has sent JSON.
---@return integer? status Nil if it did not answer.
function M.ask(provider, url, options)
  options = options or {}
  local has_answered, response = pcall(selkie.http.request, url, {
    json = options.json,
    headers = headers_for(provider),
    timeout = options.timeout or 2,
    direct = provider.direct,
  })
  if not has_answered then
    return {}, nil
  end
  if response.status == 401 then
    keys.forget(provider)
  end
  local is_json, answer = pcall(selkie.json.decode, response.body)
  if not is_json or type(answer) ~= "table" then
    return {}, response.status
  end
  return without_nulls(answer), response.status
end

---The entries of `/models` that can chat.
---@param provider selkie.Provider
---@param timeout? number
---@return table[] entries
---@return integer? status
---@return boolean is_loading
function M.models(provider, timeout)
  local base, query = (provider.base_url or ""):match("^([^?]*)(.*)$")
  local answer, status = M.ask(provider, trimmed(base) .. "/models" .. query, { timeout = timeout })
  local entries = {}
  for _, entry in ipairs(type(answer.data) == "table" and answer.data or {}) do
    if type(entry) == "table" and type(entry.id) == "string" and not entry.id:find("embed") then
      entries[#entries + 1] = entry
    end
  end
  local message = type(answer.error) == "table" and tostring(answer.error.message) or ""
  return entries, status, status == 503 and message:lower():find("loading") ~= nil
end

---A field in a server's answer, which may not have the form that it should.
---@param value any
---@param ... string The path to it.
---@return integer?
function M.count(value, ...)
  for _, name in ipairs({ ... }) do
    if type(value) ~= "table" then
      return nil
    end
    value = value[name]
  end
  local count = math.tointeger(value or false)
  return count and count > 0 and count or nil
end

---Like `models`, but a server that does not list them is an error.
---@param provider selkie.Provider
---@return table[] entries
function M.list(provider)
  local entries, status = M.models(provider, LISTING_TIMEOUT)
  if status ~= 200 then
    error(status and ("it answers HTTP %d to /models"):format(status) or "its server does not answer", 0)
  end
  return entries
end

---The server's models, of which only the names are known.
---@param provider selkie.Provider
---@return selkie.ListedModel[]
function M.names(provider)
  local models = {}
  for index, entry in ipairs(provider.base_url and M.list(provider) or {}) do
    models[index] = { name = entry.id }
  end
  return models
end

return M
