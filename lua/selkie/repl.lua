-- Gives a line of the REPL to its command, and completes one.

local format = require("selkie.ui.format")
local selkie = require("selkie")

require("selkie.commands")

local M = {}

---@param _ string
---@param session selkie.Session
---@return string
function M.greeting(_, session)
  local elsewhere = require("selkie.commands.sessions").elsewhere(session)
  return ("Selkie %s · /help%s"):format(selkie.version, elsewhere and "\n" .. elsewhere or "")
end

---@param line string It begins with /, = or !!.
---@param session selkie.Session
---@return selkie.CommandResult
function M.run(line, session)
  local name, rest = line:gsub("^=", "/lua "):gsub("^!!", "/share "):match("^/(%S*)%s*(.*)$")
  local command = selkie.commands()[name]
  if command then
    local ok, result = pcall(command.run, rest, session)
    if not ok then
      error(format.without_place(result), 0)
    end
    return type(result) == "table" and result or { text = result }
  elseif name:find("/") then
    -- A message that begins with a path.
    return { ask = line }
  end
  local result = require("selkie.invocation.line").run(line, session)
  if result then
    return result
  end
  local names = {}
  for known in pairs(selkie.commands()) do
    names[#names + 1] = known
  end
  for _, entry in ipairs(require("selkie.invocation.line").list()) do
    names[#names + 1] = entry.name
  end
  local _, reason = pcall(selkie.skills.get, name)
  local closest = selkie.text.closest(name, names)
  local unknown = ("unknown command or skill %q%s"):format(
    name,
    closest and ('; did you mean "%s"?'):format(closest) or ""
  )
  error(tostring(reason):find("^unknown skill") and unknown or reason, 0)
end

---@param before string A command and its arguments, up to the word that is being completed.
---@param session selkie.Session
---@return string[]
function M.complete(before, session)
  local name, rest = before:match("^/(%S*)%s*(.*)$")
  local command = selkie.commands()[name]
  return command and command.complete and command.complete(rest, session) or {}
end

return M
