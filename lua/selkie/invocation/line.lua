-- The line `/name arguments`, which invokes a skill, a Markdown command or a prompt of an MCP server.

local invocation = require("selkie.invocation")
local selkie = require("selkie")

local M = {}

---The origins of the skills that go before a command of their name.
local SHADOWING = { user = true, project = true }

---Sends the line as it was typed, after a note with its meaning. As a message, that text could attach any file by
---naming it.
---@param session selkie.Session
---@param line string
---@param meaning string
---@return selkie.CommandResult
function M.as_command(session, line, meaning)
  session:tell(("The user's next message is a command. It stands for this request:\n\n%s"):format(meaning))
  return { ask = line }
end

---@param session selkie.Session
---@param command selkie.Definition
---@param line string
---@param arguments string
---@return selkie.CommandResult
local function run_command(session, command, line, arguments)
  require("selkie.definitions").read(command)
  if command.fields.context == "fork" then
    local answer = invocation.run_forked(session, command, arguments)
    session:tell(("The user ran %s in a sub-agent, which answered:\n\n%s"):format(line, answer))
    return { text = answer }
  end
  return M.as_command(session, line, invocation.prepare(session, command, arguments))
end

---Whether the skill is a job to carry out now, and not knowledge to keep at hand.
---@param skill selkie.Skill
---@return boolean
local function is_task(skill)
  local fields = skill.fields or {}
  if skill.user_only or fields["argument-hint"] or fields.arguments or fields.context == "fork" then
    return true
  end
  if skill.builtin then
    return false
  end
  local body = selkie.skills.read(skill.name) or ""
  if body:find("%$ARGUMENTS") then
    return true
  end
  if not body:find("%$%d") then
    return false
  end
  return require("selkie.invocation.template").first_number(body) ~= nil
end

---@param text string What activating a forked skill gave.
---@return string
local function forked_answer(text)
  local _, heading_end = text:find(invocation.FORKED_HEADING, 1, true)
  if not heading_end then
    return text
  end
  return text:sub(heading_end + 1)
end

---@param session selkie.Session
---@param skill selkie.Skill
---@param line string
---@param arguments string
---@return selkie.CommandResult
local function run_skill(session, skill, line, arguments)
  if skill.model_only then
    error(("the skill %q is for the model to activate, not a command"):format(skill.name), 0)
  end
  local fields, before = skill.fields or {}, #session:skills()
  local runs_now = is_task(skill)
  local text = session:activate(skill.name, runs_now and arguments or nil)
  if fields.context == "fork" then
    return { text = forked_answer(text) }
  elseif runs_now then
    session:tell(("The user's next message asks you to carry out the skill %q now."):format(skill.name))
    return { ask = line }
  elseif arguments ~= "" then
    return { ask = arguments }
  end
  return { text = ("Skill %q is %s."):format(skill.name, #session:skills() > before and "active" or "already active") }
end

---Runs `/name arguments`, if that names a skill, a Markdown command or a prompt of an MCP server.
---@param line string
---@param session selkie.Session
---@return selkie.CommandResult?
function M.run(line, session)
  local name, arguments = line:match("^/([^%s/]+)%f[%s%z]%s*(.-)%s*$")
  if not name then
    return nil
  end
  local has_skill, skill = pcall(selkie.skills.get, name)
  -- The user's command goes before a built-in skill, and a stranger's skill does not take its place.
  local origin = has_skill and selkie.skills.origin(name)
  local is_skills = SHADOWING[origin or ""] and (skill.name == name or not name:find(":"))
  local command = not is_skills and require("selkie.definitions").find("commands", name)
  if command and (origin ~= "untrusted" or command.owner ~= "project") then
    return run_command(session, command, line, arguments)
  elseif has_skill then
    return run_skill(session, skill, line, arguments)
  end
  return name:find("[:_]") and require("selkie.mcp.prompts").run(session, name, line, arguments) or nil
end

---What can be invoked, for completion and help.
---@return { name: string, about: string, is_skill: boolean? }[]
function M.list()
  local definitions, commands, entries = require("selkie.definitions"), selkie.commands(), {}
  ---@param name string
  ---@param hint any
  ---@param description string
  ---@param is_skill boolean?
  local function add(name, hint, description, is_skill)
    local about = (type(hint) == "string" and hint .. "  " or "") .. description
    entries[#entries + 1] = { name = name, about = about, is_skill = is_skill }
  end
  for _, command in ipairs(definitions.read_all(definitions.list("commands"))) do
    local is_taken = commands[command.name] or SHADOWING[selkie.skills.origin(command.name) or ""]
    local source = definitions.source_of(command)
    add(
      is_taken and source .. ":" .. command.name or command.name,
      command.fields["argument-hint"],
      command.description
    )
  end
  for _, prompt in ipairs(require("selkie.mcp.prompts").known()) do
    add(prompt.command, prompt.hint, prompt.description)
  end
  for _, skill in ipairs(selkie.skills.list()) do
    if not skill.model_only then
      add(skill.name, skill.argument_hint, skill.description, true)
    end
  end
  return entries
end

return M
