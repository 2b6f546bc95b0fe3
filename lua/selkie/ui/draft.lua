-- The text in the input line. A long paste stands there as one short label, until the line is sent.

local format = require("selkie.ui.format")
local selkie = require("selkie")
local terminal = require("selkie.ui.terminal")

local TYPING_PAUSE = 1
local MAX_LINES = 10
local MAX_BYTES = 1500
---A longer line goes into the history with its labels, since it would be slow to edit.
local MAX_REMEMBERED = 20000
local OPEN_LABEL = "%[%a+ #%d+, %d+ lines?"

---What each label stands for.
---@type table<string, string>
local folded = {}
local count = 0
local last_typed = 0

local M = {}

---@param text string
---@param what string
---@return string label
function M.fold(text, what)
  count = count + 1
  local label = ("[%s #%d, %s]"):format(what, count, format.plural(#format.lines(text), "line"))
  folded[label] = text
  return label
end

---@param text string
---@return string
function M.unfold(text)
  return (text:gsub(OPEN_LABEL .. "%]", folded))
end

---Raises if the line has a label whose text cannot be found, which would be lost in silence.
---@param line string
function M.check_labels(line)
  local rest = line:gsub(OPEN_LABEL .. "%]", function(label)
    return folded[label] and ""
  end)
  local broken = rest:match("%[paste #%d+") or rest:match("%[output #%d+")
  if broken then
    error(("the label %s…] has been changed, or is from an earlier run; delete it and paste again"):format(broken), 0)
  end
end

---Backspace has taken a label's last bracket, so the rest of it goes too.
---@param text string
---@param cursor integer
function M.drop_opened_label(text, cursor)
  local start = text:sub(1, cursor):find(OPEN_LABEL .. "$", math.max(1, cursor - 40))
  local is_opened = start and folded[text:sub(start, cursor) .. "]"] and text:sub(cursor + 1, cursor + 1) ~= "]"
  if is_opened and terminal.input() == text then
    M.set(text:sub(1, start - 1) .. text:sub(cursor + 1), start - 1)
  end
end

---@param text string
---@param cursor? integer The default is the end.
function M.set(text, cursor)
  terminal.set_input(text, cursor or #text)
end

---@param text string
---@return string
function M.fold_if_long(text)
  return (#text > MAX_BYTES or #format.lines(text) > MAX_LINES) and M.fold(text, "paste") or text
end

---Puts text before what is there already, so that neither is lost.
---@param text string
function M.put_back(text)
  local line = terminal.input()
  M.set(line == "" and text or text .. "\n" .. line)
end

---@param is_typing boolean False when the user has finished, as by starting a turn or answering a question.
function M.note_typing(is_typing)
  last_typed = is_typing and selkie.time.now() or 0
end

---Whether the user may be in the middle of typing, and not looking at the screen.
---@return boolean
function M.is_being_typed()
  return selkie.time.now() - last_typed < TYPING_PAUSE
end

---Empties the line, and keeps it in the history.
---@return string line As it was shown.
function M.take()
  local line = terminal.input()
  local whole = M.unfold(line)
  terminal.set_input("", 0, #whole <= MAX_REMEMBERED and whole or line)
  return line
end

return M
