-- Prints the conversation, with an empty line between parts of different kinds.

local format = require("selkie.ui.format")
local terminal = require("selkie.ui.terminal")

local MAX_MESSAGE_LINES = 12

---@alias selkie.ui.Kind "user"|"reply"|"reasoning"|"tool"|"note"|"question"

---@type selkie.ui.Kind?
local last_kind
local is_in_reply = false

local M = {}

---@param kind selkie.ui.Kind
local function begin(kind)
  if last_kind and (kind ~= last_kind or kind == "user" or kind == "reply") then
    terminal.print("")
  end
  last_kind = kind
end

function M.end_reply()
  terminal.markdown(nil)
  is_in_reply = false
end

---The next piece of a reply.
---@param text string
function M.reply(text)
  if not is_in_reply then
    text = text:gsub("^%s+", "")
    if text == "" then
      return
    end
    begin("reply")
    is_in_reply = true
  end
  terminal.markdown(text)
end

---@param kind selkie.ui.Kind
---@param text selkie.Text
function M.print(kind, text)
  -- What comes in the middle of a reply does not part its paragraphs.
  if not is_in_reply then
    begin(kind)
  end
  terminal.print(text)
end

---@param text string
function M.note(text)
  M.print("note", { text = text, style = "muted" })
end

---@param label string
---@param style string
---@param message string
function M.problem(label, style, message)
  M.print("note", { { text = label .. ":", style = style }, " ", message })
end

---A message of the user's.
---@param text string
function M.message(text)
  local lines = format.lines(text)
  local shown = table.concat(lines, "\n  ", 1, math.min(#lines, MAX_MESSAGE_LINES))
  local more = #lines > MAX_MESSAGE_LINES and "\n  … " .. format.plural(#lines - MAX_MESSAGE_LINES, "more line") or ""
  M.print(
    "user",
    { { text = "› ", style = "accent" }, { text = shown, style = "user" }, { text = more, style = "muted" } }
  )
end

return M
