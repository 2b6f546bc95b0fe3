-- Writes any value as Lua, for people to read.

local WIDTH = 80
local MAX_DEPTH = 8

---@param value any
---@param indent string
---@param open table<table, boolean> The tables that enclose it.
---@return string
local function inspect(value, indent, open)
  if type(value) == "string" then
    return (("%q"):format(value):gsub("\\\n", "\\n"))
  elseif type(value) ~= "table" then
    return value == require("selkie").json.null and "null" or tostring(value)
  elseif open[value] or #indent > MAX_DEPTH * 2 then
    return "{ ... }"
  end
  open[value] = true
  local items, fields, inner = {}, {}, indent .. "  "
  for index, item in ipairs(value) do
    items[index] = inspect(item, inner, open)
  end
  for key, item in pairs(value) do
    if not items[key] and key ~= "_handle" then
      local name = type(key) == "string" and key:match("^[%a_][%w_]*$") or "[" .. inspect(key, inner, open) .. "]"
      fields[#fields + 1] = name .. " = " .. inspect(item, inner, open)
    end
  end
  open[value] = nil
  table.sort(fields)
  table.move(fields, 1, #fields, #items + 1, items)
  local line = table.concat(items, ", ")
  if #indent + #line < WIDTH and not line:find("\n") then
    return #items == 0 and "{}" or "{ " .. line .. " }"
  end
  return "{\n" .. inner .. table.concat(items, ",\n" .. inner) .. ",\n" .. indent .. "}"
end

---@param value any
---@return string
return function(value)
  return inspect(value, "", {})
end
