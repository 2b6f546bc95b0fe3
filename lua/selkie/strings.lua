-- What several modules do with strings.

local M = {}

---Removes the whitespace at both ends. The usual one-pattern forms take quadratic time on long runs of whitespace.
---@param text string
---@return string
function M.trim(text)
  local first = text:find("%S")
  if not first then
    return ""
  end
  return text:match("^.*%S", first)
end

---An error's message without the `file.lua:12: ` that Lua puts in front, whichever file raised it.
---@param reason any
---@return string
function M.without_position(reason)
  return (tostring(reason):gsub("^[^\n]-%.lua:%d+: ", ""))
end

return M
