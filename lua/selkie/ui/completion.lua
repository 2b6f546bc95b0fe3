-- The suggestions under the input line: commands and skills after `/`, and files after `@`.

local Menu = require("selkie.ui.menu")
local draft = require("selkie.ui.draft")
local selkie = require("selkie")
local terminal = require("selkie.ui.terminal")

local ROWS = 6
local MAX_FILES = 200000

---The menus that have been made for this line, by what stands before the word, or `@`.
---@type table<string, selkie.Task>
local menus = {}
---@type selkie.ui.Menu?
local shown

local M = {}

---@return selkie.ui.Menu
local function files()
  return Menu.new(selkie.fs.find("**/*", { limit = MAX_FILES }).items, false)
end

---@return selkie.ui.Menu
local function commands_and_skills()
  local commands, items = selkie.commands(), {}
  for name, command in pairs(commands) do
    items[#items + 1] = { label = "/" .. name, detail = command.description }
  end
  table.sort(items, function(one, other)
    return one.label < other.label
  end)
  for _, entry in ipairs(require("selkie.invocation.line").list()) do
    items[#items + 1] = not commands[entry.name] and { label = "/" .. entry.name, detail = entry.about } or nil
  end
  return Menu.new(items, false)
end

---@class selkie.ui.Word
---@field start integer The bytes before the query.
---@field query string
---@field menu selkie.Task

---The word before the cursor, if there is anything to suggest for it.
---@param text string
---@param cursor integer
---@param session selkie.Session
---@return selkie.ui.Word?
local function word_at(text, cursor, session)
  local before = text:sub(1, cursor):match("^.*%s") or ""
  local word = text:sub(#before + 1, cursor)
  local key, make
  if word:find("^@") and not word:find("^@[/~]") and not word:find("^@%.%.") then
    key, make = "@", files
  elseif before == "" and word:find("^/[^/]*$") then
    key, make = "/", commands_and_skills
  elseif before:find("^/[^\n]*$") then
    key, make = before, function()
      return Menu.new(require("selkie.repl").complete(before, session), true)
    end
  else
    return nil
  end
  menus[key] = menus[key]
    or selkie.spawn(function()
      local is_made, menu = pcall(make)
      terminal.changed()
      return is_made and menu or Menu.new({}, true)
    end)
  local start = #before + (key == "@" and 1 or 0)
  return { start = start, query = text:sub(start + 1, cursor), menu = menus[key] }
end

---The label of the selected suggestion. It waits if the menu is still being made.
---@param word selkie.ui.Word
---@return string?
local function selected_for(word)
  local menu = word.menu:await() --[[@as selkie.ui.Menu]]
  menu:filter(word.query)
  local item = menu:selected()
  return item and Menu.label(item)
end

---@type selkie.ui.Word?
local word
local has_moved, is_dismissed = false, false

function M.close()
  word, shown, has_moved, is_dismissed = nil, nil, false, false
end

---For a new line, for which files and commands may be others.
function M.forget()
  M.close()
  menus = {}
end

---@param text string
---@param cursor integer
---@param session selkie.Session
function M.follow(text, cursor, session)
  M.close()
  word = word_at(text, cursor, session)
end

---@return selkie.Text[]
function M.rows()
  if word and word.menu:done() then
    shown = word.menu:await() --[[@as selkie.ui.Menu]]
    shown:filter(word.query)
  end
  return shown and shown:rows(ROWS) or {}
end

---Puts the selected suggestion in place of the word.
---@param session selkie.Session
---@return boolean has_completed
function M.accept(session)
  local text, cursor = terminal.input()
  local now = word_at(text, cursor, session)
  if not now then
    return false
  end
  local label = selected_for(now)
  -- A large folder takes long to list, and the user may have typed on.
  if label and terminal.input() == text then
    local completed = text:sub(1, now.start) .. label:gsub(" ", "\\ ") .. " "
    draft.set(completed .. text:sub(cursor + 1), #completed)
    M.follow(completed, #completed, session)
  end
  return label ~= nil
end

---Whether the word before the cursor is only the start of the selected command or file.
---@param session selkie.Session
---@return boolean
local function is_unfinished(session)
  local text, cursor = terminal.input()
  local now = word_at(text, cursor, session)
  if not now or not text:sub(1, cursor):match("%S*$"):find("^[/@].") then
    return false
  end
  local label = selected_for(now) or ""
  return #label > #now.query and label:sub(1, #now.query) == now.query
end

---@param key string
---@param session selkie.Session
---@return boolean was_taken
function M.press(key, session)
  if key == "enter" then
    return (has_moved or not is_dismissed and is_unfinished(session)) and M.accept(session)
  elseif not shown or #shown.matches == 0 then
    return false
  elseif key == "up" or key == "down" then
    shown:move(key == "up" and -1 or 1)
    has_moved = true
  elseif key == "escape" then
    M.close()
    is_dismissed = true
  else
    return false
  end
  return true
end

return M
