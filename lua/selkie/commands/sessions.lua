-- The commands for sessions.

local define = require("selkie.commands.define")
local format = require("selkie.ui.format")
local lists = require("selkie.lists")
local selkie = require("selkie")

local command, lines, name_of, row = define.command, define.lines, define.name_of, define.row

local MAX_PICKED = 500

local M = {}

---What to tell the user of a session that belongs to another folder.
---@param session selkie.Session
---@return string?
function M.elsewhere(session)
  local here = selkie.folders.workspace
  if session.workspace ~= here then
    return ("This session was begun in %s. It goes on in %s, so its paths may not hold."):format(
      session.workspace,
      here
    )
  end
end

---@param session selkie.Session
---@return selkie.CommandResult
local function switch(session)
  local text = ("Session %s, with %s."):format(session.name, format.plural(#session:history(), "message"))
  local elsewhere = M.elsewhere(session)
  return { session = session, text = elsewhere and text .. "\n" .. elsewhere or text }
end

---This project's sessions come first, and the latest first among them.
---@param current selkie.Session
---@return string|selkie.CommandResult|nil
local function pick_session(current)
  local here, others = {}, {}
  for _, stored in ipairs(selkie.sessions.list(MAX_PICKED)) do
    if not (stored.scripted or stored.parent or stored.name == current.name) then
      local is_here = stored.workspace == selkie.folders.workspace
      local age = format.age(selkie.time.now() - selkie.time.parse(stored.updated))
      local detail = ("%s · %s"):format(age, is_here and stored.name or stored.workspace)
      table.insert(
        is_here and here or others,
        { label = stored.title ~= "" and stored.title or stored.name, detail = detail, name = stored.name }
      )
    end
  end
  local all = table.move(others, 1, #others, #here + 1, here)
  if #all == 0 then
    return "There is no other session."
  end
  local chosen = selkie.ui.pick(all, { title = "Session" })
  return chosen and switch(selkie.session({ name = chosen.name }))
end

---@param name string?
---@return boolean
local function exists(name)
  return name ~= nil and pcall(selkie.sessions.history, name)
end

---@type table<string, fun(name: string?, session: selkie.Session): string|selkie.CommandResult|nil>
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
  switch = function(name, session)
    if not name then
      return pick_session(session)
    end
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
  return text == "" and { "list", "new", "switch", "fork", "delete" } or lists.map(selkie.sessions.list(200), name_of)
end)

command("resume", "pick an earlier session: /resume [NAME]", function(name, session)
  return session_actions.switch(name ~= "" and name or nil, session)
end)

command("clear", "start a new session", function(_, session)
  return session_actions.new(nil, session)
end)

return M
