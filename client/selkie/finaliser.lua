-- A value that calls a function when it is collected. Lua 5.1 finalises only userdata.

---@param fn function
---@return any
return function(fn)
  local newproxy = rawget(_G, "newproxy")
  if not newproxy then
    return setmetatable({}, { __gc = fn })
  end
  local proxy = newproxy(true)
  getmetatable(proxy).__gc = fn
  return proxy
end
