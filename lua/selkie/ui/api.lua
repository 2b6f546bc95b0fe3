-- `selkie.ui.print`, `notify` and `pick`. They work outside the REPL too, as log messages and a numbered list.

local selkie = require("selkie")
local terminal = require("selkie.ui.terminal")

---The terminals that are known to show the desktop notification of OSC 9. Others may print it.
local NOTIFYING = { ["iTerm.app"] = true, WezTerm = true, ghostty = true }

local M = {}

---@param text selkie.Text
---@return string
local function plain(text)
  if type(text) ~= "table" then
    return tostring(text)
  elseif text.text then
    return tostring(text.text)
  end
  local words = {}
  for index, piece in ipairs(text) do
    words[index] = plain(piece)
  end
  return table.concat(words)
end

---@param name string
---@param text any
local function check_text(name, text)
  if type(text) ~= "string" and type(text) ~= "table" and type(text) ~= "number" then
    error(("bad argument 'text' to selkie.ui.%s: expected a string or a list of pieces"):format(name), 3)
  end
end

---@param text selkie.Text
function M.print(text)
  check_text("print", text)
  if not terminal.is_open then
    return selkie.log.info(plain(text))
  elseif require("selkie.ui.parts").is_drawing() then
    -- Printing leads to a draw, and that would print again.
    error("a function that draws cannot print; return the text instead", 2)
  end
  require("selkie.ui.scrollback").print("note", text)
  terminal.changed()
end

---Gets the attention of a user who is looking elsewhere.
---@param message string
function M.alert(message)
  terminal.alert(nil)
  if NOTIFYING[os.getenv("TERM_PROGRAM")] or os.getenv("KITTY_WINDOW_ID") then
    terminal.alert(require("selkie.ui.format").one_line(message))
  end
end

---@param text selkie.Text
function M.notify(text)
  check_text("notify", text)
  M.print(text)
  if terminal.is_open then
    M.alert(plain(text))
  end
end

---@generic T
---@param items T[]
---@param options? { title: string? }
---@return T? item
---@return integer? index
function M.pick(items, options)
  if type(items) ~= "table" then
    error("bad argument 'items' to selkie.ui.pick: expected a list, got " .. type(items), 2)
  end
  local title, entries = plain(options and options.title or "Pick"), {}
  for index, item in ipairs(items) do
    local is_entry = type(item) == "table" and item.label ~= nil
    entries[index] =
      { label = plain(is_entry and item.label or item), detail = is_entry and item.detail and plain(item.detail) }
  end
  local chosen
  if #entries > 0 and terminal.is_open then
    chosen = require("selkie.ui.picker").pick(entries, title)
  elseif #entries > 0 then
    local labels, places = {}, {}
    for index, entry in ipairs(entries) do
      labels[index] = entry.label .. (entry.detail and "  " .. entry.detail or "")
      places[labels[index]] = places[labels[index]] or index
    end
    chosen = places[selkie.prompt(title, labels)]
  end
  return items[chosen], chosen
end

return M
