-- Checks the fields of `selkie.provider` that only Lua reads. Rust checks the others.

local layers = require("selkie.models.layers")
local registry = require("selkie.models.registry")

local M = {}

---@param source any
---@return boolean
local function is_key_source(source)
  if type(source) ~= "table" then
    return not source or type(source) == "string" or type(source) == "function"
  end
  local command = source.command or source
  return type(command) == "string" or (type(command) == "table" and type(command[1]) == "string")
end

---@param provider table
---@return string? field, string? message
local function find_problem(provider)
  if type(provider.name) ~= "string" or provider.name == "" or provider.name:find("/") then
    return "name", "expected a name without a slash"
  end
  for _, field in ipairs({ "detect", "prepare", "models" }) do
    if provider[field] and type(provider[field]) ~= "function" then
      return field, "expected a function, got " .. type(provider[field])
    end
  end
  if not is_key_source(provider.api_key) then
    return "api_key", 'expected the key, a function, or a command such as { command = "pass show llm" }'
  elseif provider.extends and not registry.preset_of(provider) then
    return "extends", "expected false or one of " .. table.concat(registry.names({}), ", ")
  elseif not (provider.base_url or provider.detect or provider.prepare or registry.preset_of(provider)) then
    return "base_url", "expected a URL"
  end
end

---The fields that are plain data, or else what is wrong.
---@param provider table
---@return table? fields
---@return { field: string, message: string }? problem
function M.provider(provider)
  local field, message = find_problem(provider)
  if field then
    return nil, { field = field, message = message }
  end
  return layers.join(provider, { api_key = false })
end

return M
