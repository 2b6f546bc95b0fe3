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

---@generic T
---@param items T[]
---@param wanted T
---@return boolean
function M.has(items, wanted)
  for _, item in ipairs(items) do
    if item == wanted then
      return true
    end
  end
  return false
end

---What `fn` returns for each item. Nil results are left out.
---@generic T
---@param items T[]
---@param fn fun(item: T): any
---@return any[]
function M.map(items, fn)
  local results = {}
  for _, item in ipairs(items) do
    results[#results + 1] = fn(item)
  end
  return results
end

---@param by_name table<string, any>
---@return string[]
function M.sorted_keys(by_name)
  local names = {}
  for name in pairs(by_name) do
    names[#names + 1] = name
  end
  table.sort(names)
  return names
end

return M
