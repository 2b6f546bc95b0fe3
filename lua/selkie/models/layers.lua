-- A provider's fields come in layers, from the preset's up to the user's own. This lays one over another.

local M = {}

---The fields that only Lua reads.
local NOT_DATA = { extends = true, detect = true, prepare = true, models = true }

---The fields that a layer adds to, where others are replaced.
local MERGED = { headers = true, body = true, quirks = true }

---@param value any
---@return boolean
local function is_map(value)
  return type(value) == "table" and value[1] == nil and getmetatable(value) == nil
end

---@param lower any
---@param upper any
---@param false_unsets boolean
---@return any
local function merge(lower, upper, false_unsets)
  if not is_map(upper) then
    return upper
  end
  local merged = {}
  for key, value in pairs(is_map(lower) and lower or {}) do
    merged[key] = value
  end
  for key, value in pairs(upper) do
    if value == false and false_unsets then
      merged[key] = nil
    else
      merged[key] = merge(merged[key], value, false_unsets)
    end
  end
  return merged
end

---Lays `layer` over `fields`, in place.
---@param fields table
---@param layer table
local function lay(fields, layer)
  -- What a lower layer says would otherwise win over these.
  if layer.api_key_env ~= nil or layer.api_key then
    fields.api_key = nil
  end
  if layer.prices ~= nil then
    fields.long_input, fields.long_prices = nil, nil
  end
  for key, value in pairs(layer) do
    if value == false or NOT_DATA[key] then
      fields[key] = nil
    elseif MERGED[key] then
      fields[key] = merge(fields[key], value, key ~= "body")
    else
      fields[key] = value
    end
  end
end

---The fields of all the layers, the lowest first. `false` unsets a field, and a layer may be nil.
---@param ... table?
---@return table
function M.join(...)
  local fields = {}
  for index = 1, select("#", ...) do
    lay(fields, select(index, ...) or {})
  end
  return fields
end

return M
