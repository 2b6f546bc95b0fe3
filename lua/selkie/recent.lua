-- The skills that were activated most recently, in any session. A crowded catalog describes these first.

local selkie = require("selkie")

local M = {}

local HEADING = "version 1"
local MAX_KEPT = 50
local PATH = selkie.folders.data .. "/recent-skills"

---The latest first. Losing the file loses nothing but the order of a catalog.
---@return string[]
function M.list()
  local ok, text = pcall(selkie.fs.text, PATH)
  local names = {}
  for name in (ok and text:match("^" .. HEADING .. "\n(.*)$") or ""):gmatch("[^\n]+") do
    names[#names + 1] = name
  end
  return names
end

---@param name string
function M.note(name)
  local lines = { HEADING, name }
  for place, other in ipairs(M.list()) do
    -- A batch activates the same few skills over and over, which is not worth a write each time.
    if other == name and place <= MAX_KEPT // 2 then
      return
    end
    lines[#lines + 1] = other ~= name and #lines <= MAX_KEPT and other or nil
  end
  pcall(function()
    local _lock <close> = selkie.fs.lock(PATH .. ".lock")
    selkie.fs.write(PATH, table.concat(lines, "\n") .. "\n")
  end)
end

return M
