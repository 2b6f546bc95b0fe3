-- The text in the input line. A long paste stands there as one short label, until the line is sent.

local format = require("selkie.ui.format")
local terminal = require("selkie.ui.terminal")

local MAX_LINES = 10
local MAX_BYTES = 1500

---What each label stands for.
---@type table<string, string>
local folded = {}
local count = 0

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
  return (text:gsub("%[%a+ #%d+, %d+ lines?%]", folded))
end

---@param text string
---@param cursor? integer The default is the end.
function M.set(text, cursor)
  terminal.set_input(text, cursor or #text)
end

---@param text string
function M.insert(text)
  local line, cursor = terminal.input()
  M.set(line:sub(1, cursor) .. text .. line:sub(cursor + 1), cursor + #text)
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

---Empties the line, and keeps it in the history.
---@return string line As it was shown.
function M.take()
  local line = terminal.input()
  terminal.set_input("", 0, M.unfold(line))
  return line
end

return M
