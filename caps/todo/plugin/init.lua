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

return require("selkie.plugin")(tools)
