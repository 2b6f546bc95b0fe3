-- What several modules do with lists.

local M = {}

---@param names string[]
---@return table<string, boolean>
function M.set(names)
  local members = {}
  for _, name in ipairs(names) do
    members[name] = true
  end
  return members
end

return M
