-- What the built-in commands are made with.

local format = require("selkie.ui.format")
local lists = require("selkie.lists")
local selkie = require("selkie")
local terminal = require("selkie.ui.terminal")

---@type table<string, selkie.Command>
local builtin = {}

local M = {}

---@param name string
---@param description string
---@param run fun(text: string, session: selkie.Session): string|selkie.CommandResult|nil
---@param complete? fun(text: string, session: selkie.Session): string[]
---@return selkie.Command
function M.command(name, description, run, complete)
  builtin[name] = { name = name, description = description, run = run, complete = complete }
  return builtin[name]
end

---Adds the commands that the user has none of their own for.
function M.add_missing()
  local taken = selkie.commands()
  for name, command in pairs(builtin) do
    if not taken[name] then
      selkie.command(command)
    end
  end
end

---@generic T
---@param items T[]
---@param line fun(item: T): string?
---@param none string?
---@return string
function M.lines(items, line, none)
  local all = lists.map(items, line)
  return #all > 0 and table.concat(all, "\n") or none or ""
end

---@param item { name: string }
---@return string
function M.name_of(item)
  return item.name
end

---@param marked any
---@param name string
---@param about string
---@return string
function M.row(marked, name, about)
  local room = terminal.is_open and math.max(20, terminal.size() - math.max(#name, 18) - 3) or 100
  return ("%s %-18s %s"):format(marked and "●" or " ", name, format.one_line(about, room))
end

---Whether a picker can be shown. If not, a command prints a list instead.
---@return boolean
function M.can_pick()
  return terminal.is_open
end

return M
