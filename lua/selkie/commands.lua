-- The REPL's built-in commands. `selkie.command` with one of these names replaces it.

local inspect = require("selkie.inspect")
local selkie = require("selkie")

local taken = selkie.commands()

---@param name string
---@param description string
---@param run fun(text: string, session: selkie.Session): string|selkie.CommandResult|nil
---@param complete? fun(text: string, session: selkie.Session): string[]
local function command(name, description, run, complete)
  if not taken[name] then
    selkie.command({ name = name, description = description, run = run, complete = complete })
  end
end

---@generic T
---@param items T[]
---@param fn fun(item: T): string?
---@return string[]
local function each(items, fn)
  local results = {}
  for _, item in ipairs(items) do
    results[#results + 1] = fn(item)
  end
  return results
end

---@generic T
---@param items T[]
---@param line fun(item: T): string?
---@param none string?
---@return string
local function lines(items, line, none)
  local all = each(items, line)
  return #all > 0 and table.concat(all, "\n") or none or ""
end

---@param item { name: string }
---@return string
local function name_of(item)
  return item.name
end

---@param names string[]
---@return table<string, boolean>
local function set(names)
  local members = {}
  for _, name in ipairs(names) do
    members[name] = true
  end
  return members
end

---@param text string
---@return string
local function shorten(text)
  local cut = utf8.offset(text, 100)
  return cut and cut < #text and text:sub(1, cut - 1) .. "…" or text
end

---@param marked any
---@param name string
---@param about string
---@return string
local function row(marked, name, about)
  return ("%s %-18s %s"):format(marked and "●" or " ", name, shorten(about))
end

---@return selkie.ToolSpec[]
local function all_tools()
  local tools = {}
  for _, capability in ipairs(selkie.capabilities()) do
    table.move(capability.tools, 1, #capability.tools, #tools + 1, tools)
  end
  return tools
end

command("help", "show this", function()
  local all = {}
  for _, known in pairs(selkie.commands()) do
    all[#all + 1] = row(false, "/" .. known.name, known.description or "")
  end
  table.sort(all)
  return table.concat(all, "\n")
    .. "\n"
    .. lines({
      { "/SKILL [message]", "activate a skill" },
      { "!command", "run it in your shell" },
      { "=expression", "evaluate Lua; `session` and `selkie` are at hand" },
      { "@path", "attach a file or an image to a message" },
      { "Alt-Enter", "a new line; so does \\ before Enter" },
      { "Shift-Tab", "the next mode" },
      { "Ctrl-G, Ctrl-R", "write in $EDITOR, search the history" },
      { "Ctrl-C, Ctrl-D", "stop the turn, leave" },
    }, function(entry)
      return row(false, entry[1], entry[2])
    end)
end)

command("skills", "list the skills, or search them: /skills [words]", function(query, session)
  local active = set(session:skills())
  return lines(query == "" and selkie.skills.list() or selkie.skills.search(query), function(skill)
    return row(active[skill.name], skill.name, skill.description)
  end, "No skill matches.")
end)

command("deactivate", "hide a skill's tools again: /deactivate NAME", function(name, session)
  session:deactivate(name)
  return ("Skill %q is no longer active."):format(name)
end, function(_, session)
  return session:skills()
end)

command("caps", "list the capabilities; ● is visible", function(_, session)
  local visible = set(session:tools())
  return lines(selkie.capabilities(), function(capability)
    local names = each(capability.tools, name_of)
    return row(visible[names[1] or ""], capability.name, #names > 0 and table.concat(names, " ") or "(not started)")
  end)
end)

command("tools", "list the tools that the model can call now", function(_, session)
  local visible = set(session:tools())
  return lines(all_tools(), function(tool)
    return visible[tool.name] and row(false, tool.name, (tool.description:gsub("%s+", " "))) or nil
  end, "There are none.")
end)

command("call", "call a tool: /call TOOL [JSON]", function(text, session)
  local name, json = text:match("^(%S+)%s*(.*)$")
  local result =
    session:call(name or error("which tool? /call TOOL [JSON]", 0), json ~= "" and selkie.json.decode(json) or {})
  if not result.success then
    error(result.output .. (result.output:find("[^\n]$") and "\n" or "") .. (result.error or "the tool failed"), 0)
  end
  return result.output
end, function(text)
  return text == "" and each(all_tools(), name_of) or {}
end)

command("model", "show or change the model: /model [PROVIDER/NAME]", function(name, session)
  return session:model(name ~= "" and name or nil)
    or "No model is named; the first key or local server found will serve."
end)

command("models", "list the models within reach, or search them: /models [words]", function(query)
  local models = selkie.models(query)
  return #models > 0 and require("selkie.models.listing").format(models) or "No model matches."
end)

command(
  "effort",
  "show or change how hard the model thinks: /effort [off | low | medium | high | max]",
  function(name, session)
    return session:effort(name ~= "" and name or nil)
  end,
  function()
    return { "default", "off", "low", "medium", "high", "max" }
  end
)

---@param session selkie.Session
---@return selkie.CommandResult
local function switch(session)
  return { session = session, text = ("Session %s, with %d messages."):format(session.name, #session:history()) }
end

---@param name string?
---@return boolean
local function exists(name)
  return name ~= nil and pcall(selkie.sessions.history, name)
end

---@type table<string, fun(name: string?, session: selkie.Session): string|selkie.CommandResult>
local session_actions = {
  list = function(_, session)
    return lines(selkie.sessions.list(30), function(stored)
      return row(stored.name == session.name, stored.name, stored.updated:sub(1, 10) .. "  " .. stored.title)
    end, "There are no stored sessions.")
  end,
  new = function(name, session)
    assert(not exists(name), "that session exists already")
    return switch(
      selkie.session({ name = name, model = session:model(), effort = session:effort(), mode = session:mode() })
    )
  end,
  switch = function(name)
    assert(exists(name), "there is no such session; /session list shows them")
    return switch(selkie.session({ name = name }))
  end,
  fork = function(name, session)
    return switch(session:fork({ name = name }))
  end,
  delete = function(name)
    selkie.sessions.delete(assert(name, "which session? /session delete NAME"))
    return "Deleted."
  end,
}

command("session", "/session [list | new | switch | fork | delete] [NAME]", function(text, session)
  local action, name = text:match("^(%S*)%s*(.*)$")
  if action == "" then
    return switch(session)
  end
  local act = assert(session_actions[action], "use list, new, switch, fork or delete")
  return act(name ~= "" and name or nil, session)
end, function(text)
  return text == "" and { "list", "new", "switch", "fork", "delete" } or each(selkie.sessions.list(200), name_of)
end)

command("compact", "replace the history with a summary: /compact [what to keep]", function(focus, session)
  return not session:compact(focus ~= "" and focus or nil) and "There is nothing to compact." or nil
end)

command("mode", "show or change how freely files are changed: /mode [auto | ask | plan]", function(name, session)
  return session:mode(name ~= "" and name or nil)
end, function()
  return { "auto", "ask", "plan" }
end)

command("undo", "put back the files that the last turn changed; again goes further back", function(text, session)
  assert(text == "", "/undo goes back one turn at a time; /rewind TURN files goes further")
  return session:undo().summary
end)

command("redo", "reverse the last undo or rewind", function(_, session)
  return session:redo().summary
end)

command("diff", "show what a turn changed: /diff [TURN]", function(turn, session)
  local diff =
    session:diff(turn ~= "" and assert(math.tointeger(turn), "use /diff [TURN]; /rewind lists the turns") or nil)
  return diff == "" and "There are no changes." or { diff = diff }
end)

command("rewind", "list the turns, or go back to before one: /rewind [TURN [files | history]]", function(text, session)
  if text == "" then
    return lines(session:turns(), function(turn)
      local files = #turn.files > 0 and (" [%s]"):format(table.concat(turn.files, ", ")) or ""
      return ("%3d  %s%s"):format(turn.number, shorten((turn.words:gsub("%s+", " "))), shorten(files))
    end, "There are no turns yet.")
  end
  local turn, only = text:match("^(%d+)%s*(%a*)$")
  assert(only == "" or only == "files" or only == "history", "use /rewind TURN [files | history]")
  return session:rewind(math.tointeger(turn) or 0, { files = only ~= "history", history = only ~= "files" }).summary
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
end)

command("usage", "show the session's tokens and cost", function(_, session)
  local usage = session:usage()
  return ("%d tokens in, %d of them cached%s; %d out%s\nContext: %d tokens%s"):format(
    usage.input_tokens,
    usage.cached_tokens,
    usage.cache_write_tokens > 0 and (" and %d written to the cache"):format(usage.cache_write_tokens) or "",
    usage.output_tokens,
    usage.cost and ("; $%.4f"):format(usage.cost) or "",
    usage.context,
    usage.window and " of " .. usage.window or ""
  )
end)

command("reload", "read skills and plugins again; that also happens before each line", function()
  selkie.reload()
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

command("clear", "start a new session", function(_, session)
  return session_actions.new(nil, session)
end)

for _, name in ipairs({ "quit", "exit" }) do
  command(name, "leave", function()
    return { exit = true }
  end)
end
