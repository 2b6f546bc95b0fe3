-- The list is stored nowhere but in the session's log, so it follows a resume, a fork and a rewind.

local selkie = require("selkie")

local MARKS = { pending = " ", in_progress = "~", completed = "x" }
local EMPTY = "The list is empty."

local tools = {}

---@param args { todos: { content: string, status: string? }[] }
function tools.todo_write(args)
  local lines, completed = {}, 0
  for index, step in ipairs(args.todos) do
    lines[index] = ("- [%s] %s"):format(MARKS[step.status or "pending"], (step.content:gsub("%s+", " ")))
    completed = completed + (step.status == "completed" and 1 or 0)
  end
  return #lines > 0 and ("%d of %d completed\n%s"):format(completed, #lines, table.concat(lines, "\n")) or EMPTY
end

---@param call selkie.Call
function tools.todo_read(_, call)
  local writes, list = {}, EMPTY
  -- The stored history still has what a compaction took out.
  for _, message in ipairs(call.session and selkie.sessions.history(call.session.name) or {}) do
    for _, made in ipairs(message.calls or {}) do
      local name = made.name == "call_tool" and made.args.name or made.name
      writes[made.id] = name == "todo_write" or name == "TodoWrite"
    end
    if message.success and writes[message.call_id] then
      list = message.text
    end
  end
  return list
end

local STYLES = { pending = "", in_progress = "selected", completed = "muted" }
local BOXES = { pending = "☐", in_progress = "▸", completed = "✓" }

selkie.ui.render("todo_write", function(call, result)
  if not (result and result.success and type(call.args.todos) == "table") then
    return nil
  end
  local text = { { text = "● ", style = "success" }, { text = "To do", style = "tool" } }
  text[3] = { text = " · " .. result.output:match("[^\n]*"), style = "muted" }
  for _, step in ipairs(call.args.todos) do
    local status = step.status or "pending"
    text[#text + 1] =
      { text = ("\n  %s %s"):format(BOXES[status], (step.content:gsub("%s+", " "))), style = STYLES[status] }
  end
  return text
end)

return require("selkie.plugin")(tools)
