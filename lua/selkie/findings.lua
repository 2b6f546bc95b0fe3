-- What was picked up from the user's and the project's files, and what was not understood. `selkie doctor` lists it.

local selkie = require("selkie")

local M = {}

---@type { label: string, text: string }[]
M.all = {}

---@type table<string, boolean>
local is_listed = {}

---@param label string
---@param text string
---@return boolean is_new
function M.add(label, text)
  local key = label .. text
  if is_listed[key] then
    return false
  end
  is_listed[key], M.all[#M.all + 1] = true, { label = label, text = text }
  return true
end

---For what has no effect in Selkie, and harms nothing by that.
---@param text string
function M.unused(text)
  M.add("not used", text)
end

---For what the user should hear of at once.
---@param text string
function M.problem(text)
  if M.add("problem", text) then
    selkie.log.warn(text)
  end
end

---A path as a person in the workspace would write it.
---@param path string
---@return string
function M.short(path)
  local workspace, home = selkie.folders.workspace .. "/", selkie.folders.home .. "/"
  if path:sub(1, #workspace) == workspace then
    return path:sub(#workspace + 1)
  end
  return path:sub(1, #home) == home and "~/" .. path:sub(#home + 1) or path
end

return M
