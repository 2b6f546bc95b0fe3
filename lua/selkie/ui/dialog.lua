-- A question or a picker borrows the input line. What the user had typed there comes back afterwards.

local draft = require("selkie.ui.draft")
local selkie = require("selkie")
local terminal = require("selkie.ui.terminal")

---Nobody reads a question in less time than this. A line that is under way by then was meant as a message.
local READING_TIME = 0.4

---@class selkie.ui.Dialog
---@field prompt selkie.Text
---@field above? selkie.Text[]
---@field below? fun(): selkie.Text[]
---@field keys table<string, fun(finish: fun(result: any))>
---@field on_change? fun(text: string)
---@field on_open? fun() Is called when it is this dialog's turn.
---@field is_question? boolean A question does not take the line from a user who is typing.
---@field has_focus? boolean

---The keys that dialogs may use.
local KEYS = { "enter", "escape", "tab", "up", "down", "pageup", "pagedown", "ctrl-c", "ctrl-d", "ctrl-n", "ctrl-p" }

local M = { KEYS = KEYS }

---@type selkie.ui.Dialog?
local current
---@type { result: any }?
local outcome
---@type { text: string, cursor: integer }?
local set_aside
---When the question took the line unasked, until its reading time is over.
---@type number?
local focused_at

---@return selkie.ui.Dialog?
function M.current()
  return current
end

local function take_focus()
  local text, cursor = terminal.input()
  if text ~= "" then
    set_aside = { text = text, cursor = cursor }
    draft.set("")
  end
  assert(current).has_focus = true
end

---@param keeps_text boolean Whether what was typed for the dialog goes into the message.
local function give_line_back(keeps_text)
  local dialog, old = assert(current), set_aside or { text = "", cursor = 0 }
  if dialog.has_focus then
    local typed = keeps_text and terminal.input() or ""
    draft.set(old.text .. typed, old.cursor)
  end
  dialog.has_focus, set_aside = false, nil
end

---Gives a question the line once the user has stopped typing, and takes it away again if they had only just begun.
---@return boolean is_unsettled Whether to call this again soon.
function M.settle_focus()
  if not current or not current.is_question or outcome then
    return false
  elseif not current.has_focus and not draft.is_being_typed() and terminal.input() == "" then
    current.has_focus, focused_at = true, selkie.time.now()
  elseif focused_at and selkie.time.now() - focused_at > READING_TIME then
    current.has_focus, focused_at = terminal.input() == "", nil
  end
  return not current.has_focus or focused_at ~= nil
end

---Adds to the message that the user is writing, even while a dialog has the line.
---@param text string
function M.put_back(text)
  if not (current and current.has_focus) then
    return draft.put_back(text)
  end
  local whole = set_aside and text .. "\n" .. set_aside.text or text
  set_aside = { text = whole, cursor = #whole }
end

---@param text string
function M.typed(text)
  if text ~= "" then
    draft.note_typing(true)
  end
  if current and current.has_focus and current.on_change then
    current.on_change(text)
  end
end

---@param key string
---@return boolean? was_taken Nil if the key is not for a dialog.
function M.press(key)
  if not current or outcome then
    return nil
  elseif not current.has_focus then
    if key == "tab" then
      take_focus()
      return true
    end
    return nil
  end
  local action = current.keys[key]
  if action then
    action(function(result)
      outcome = { result = result }
      give_line_back(false)
      draft.note_typing(false)
      terminal.wake()
    end)
  end
  return action ~= nil
end

---Waits until one of its keys has finished it. Dialogs take turns.
---@param dialog selkie.ui.Dialog
---@return any result
function M.run(dialog)
  while current do
    terminal.sleep()
  end
  current, outcome, focused_at = dialog, nil, nil
  local _ <close> = setmetatable({}, {
    __close = function()
      pcall(give_line_back, dialog.is_question == true)
      current, outcome = nil, nil
      terminal.hold(false)
      terminal.wake()
      terminal.changed()
    end,
  })
  if dialog.on_open then
    dialog.on_open()
  end
  if dialog.is_question then
    M.settle_focus()
  else
    take_focus()
  end
  terminal.release()
  terminal.changed()
  while not outcome do
    terminal.sleep()
  end
  return outcome.result
end

return M
