-- Copies a decoded JSON table without its nulls, at any depth, so that callers need look only for nil.

local selkie = require("selkie")

---@param decoded table
---@return table
local function without_nulls(decoded)
  local copy = {}
  for key, item in pairs(decoded) do
    if type(item) == "table" then
      copy[key] = without_nulls(item)
    elseif item ~= selkie.json.null then
      copy[key] = item
    end
  end
  return copy
end

return without_nulls
