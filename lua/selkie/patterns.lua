-- Lists of Lua patterns.

local M = {}

---@param text string
---@param patterns string[]
---@return boolean
function M.has_any(text, patterns)
  for _, pattern in ipairs(patterns) do
    if text:find(pattern) then
      return true
    end
  end
  return false
end

return M
