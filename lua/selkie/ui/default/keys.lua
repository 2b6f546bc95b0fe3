-- The built-in keys. An action that returns false leaves its key to the line editor.

local ui = require("selkie").ui

local key = ui.key

local NEXT_MODE = { auto = "ask", ask = "plan", plan = "auto" }

---A message goes on after a backslash, and inside a code fence.
---@param editor selkie.Editor
---@return boolean continued
local function continue_line(editor)
  local text, cursor = editor:text()
  local _, fences = ("\n" .. text):gsub("\n```", "")
  if text:sub(cursor, cursor) == "\\" then
    editor:set(text:sub(1, cursor - 1) .. "\n" .. text:sub(cursor + 1), cursor)
  elseif fences % 2 == 1 then
    if text:find("\n\n$") and not text:find("\n\n\n$") then
      ui.print({ text = "A code block is open. Close it with ``` to send the message.", style = "muted" })
    end
    editor:insert("\n")
  else
    return false
  end
  return true
end

key("enter", function(editor)
  if not continue_line(editor) then
    editor:send()
  end
end)

key("ctrl-q", function(editor)
  editor:queue()
end)

for _, name in ipairs({ "shift-enter", "alt-enter" }) do
  key(name, function(editor)
    editor:insert("\n")
  end)
end

key("escape", function(editor)
  -- With vi's keys, Escape belongs to the line editor while there is text to edit.
  if editor:is_vi() and editor:text() ~= "" then
    return false
  end
  editor:stop()
end)

key("ctrl-c", function(editor)
  editor:discard()
end)

key("ctrl-d", function(editor)
  return editor:text() == "" and editor:run("/quit")
end)

key("up", function(editor)
  return editor:text() == "" and editor:take_back()
end)

key("alt-up", function(editor)
  editor:take_back()
end)

key("tab", function(editor)
  return editor:complete()
end)

key("shift-tab", function(editor)
  editor.session:mode(NEXT_MODE[editor.session:mode()])
end)

key("ctrl-g", function(editor)
  local edited = editor:open((editor:text()), "message.md")
  if edited then
    editor:set((edited:gsub("%s+$", "")))
  end
end)

key("ctrl-o", function(editor)
  editor:expand()
end)

key("ctrl-t", function(editor)
  editor:toggle_reasoning()
end)

key("ctrl-l", function(editor)
  editor:clear_screen()
end)
