-- The REPL's built-in commands. `selkie.command` with one of these names replaces it.

local define = require("selkie.commands.define")
local inspect = require("selkie.inspect")
local selkie = require("selkie")

for _, name in ipairs({ "changes", "mcp", "models", "sessions", "sharing", "skills" }) do
  require("selkie.commands." .. name)
end

local command, lines, row = define.command, define.lines, define.row

command("help", "show this", function()
  local all = {}
  for _, known in pairs(selkie.commands()) do
    all[#all + 1] = row(false, "/" .. known.name, known.description or "")
  end
  table.sort(all)
  return table.concat(all, "\n")
    .. "\n"
    .. lines({
      { "/SKILL [message]", "activate a skill, or run one of those that /commands lists" },
      { "!command", "run it in your shell; with !! the model gets its output" },
      { "=expression", "evaluate Lua; `session` and `selkie` are at hand" },
      { "@path", "attach a file or an image to a message" },
      { "Enter, Ctrl-Q", "during a turn: steer it, queue a follow-up" },
      { "Esc, Up", "stop the turn, take waiting messages back" },
      { "Shift-Enter", "a new line; so do Alt-Enter, and \\ before Enter" },
      { "Ctrl-O, Ctrl-T", "expand the last output, show reasoning" },
      { "Shift-Tab", "the next mode" },
      { "Ctrl-G, Ctrl-R", "write in $EDITOR, search the history" },
      { "Ctrl-C, Ctrl-D", "interrupt or clear the line, leave" },
    }, function(entry)
      return row(false, entry[1], entry[2])
    end)
end)

command("compact", "summarise the history: /compact [what to keep]", function(focus, session)
  return not session:compact(focus ~= "" and focus or nil) and "There is nothing to compact." or nil
end)

command("jobs", "list background jobs; /jobs tail NAME, /jobs stop NAME", function(text, session)
  local line, action, name = require("selkie.jobs").line, text:match("^(%S+)%s+(.+)$")
  if action == "tail" then
    return (selkie.jobs.tail(name))
  elseif text ~= "" and action ~= "stop" then
    -- The skill of this name is meant.
    session:activate("jobs")
    return { ask = text }
  end
  return lines(action == "stop" and { selkie.jobs.stop(name) } or selkie.jobs.list(), line, "There are no jobs.")
end).at_once =
  true

command("reload", "read init.lua, skills and plugins again", function()
  local has_reloaded, reason = pcall(selkie.reload, { init = true })
  define.add_missing()
  assert(has_reloaded, reason)
  return ("%d skills and %d capabilities."):format(#selkie.skills.list(), #selkie.capabilities())
end)

command("context", "show what the model sees, and what each part costs", function(_, session)
  local context = session:context()
  local tools = lines(context.tools, selkie.json.encode)
  local messages = lines(session:history(), function(message)
    return ("[%s] %s"):format(message.role, message.text)
      .. lines(message.calls or {}, function(call)
        return ("→ %s %s"):format(call.name, selkie.json.encode(call.args))
      end)
  end)
  local parts = { table.unpack(context.providers) }
  table.move({ { name = "tools", text = tools }, { name = "messages", text = messages } }, 1, 2, #parts + 1, parts)
  local costs = lines(parts, function(part)
    return row(false, part.name, ("%7d bytes  about %d tokens"):format(#part.text, #part.text // 4))
  end)
  return ("── system\n%s\n\n── tools\n%s\n\n── messages\n%s\n\n── costs\n%s"):format(
    context.system,
    tools,
    messages,
    costs
  )
end)

---What `=` and /lua see as their globals. Variables last from line to line.
local globals = setmetatable({ selkie = selkie }, { __index = _G })

command("lua", "run Lua: /lua CODE", function(code, session)
  globals.session = session
  local chunk, reason = load("return " .. code, "=lua", "t", globals)
  if not chunk then
    chunk, reason = load(code, "=lua", "t", globals)
  end
  local values = table.pack((chunk or error(reason, 0))())
  for index = 1, values.n do
    values[index] = inspect(values[index])
  end
  return table.concat(values, "\t")
end)

for _, name in ipairs({ "quit", "exit" }) do
  command(name, "leave", function()
    return { exit = true }
  end)
end

define.add_missing()
