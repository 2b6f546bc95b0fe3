-- What happens when a skill or a Markdown command is invoked: its rules, its filling-in, and its sub-agent.

local findings = require("selkie.findings")
local lists = require("selkie.lists")
local places = require("selkie.places")
local selkie = require("selkie")

local M = {}

---These exit with 1 to say that they found nothing, or a difference.
local ANSWER_WITH_1 = { "%f[%w]e?grep ", "%f[%w]rg ", "%f[%w]diff " }
local MAX_OUTPUT = 50000

---What comes before the answer of a skill that ran in a sub-agent.
M.FORKED_HEADING = "A sub-agent has carried this skill out, and answers:\n\n"

---@param package selkie.Package?
---@param project string?
---@return table<string, string>
function M.folder_variables(package, project)
  return {
    CLAUDE_PROJECT_DIR = project or selkie.folders.project[1],
    CLAUDE_PLUGIN_ROOT = package and package.folder,
    CLAUDE_PLUGIN_DATA = package and ("%s/package-data/%s"):format(selkie.folders.data, package.name),
  }
end

---@param session selkie.Session
---@param definition selkie.Definition
---@return table<string, string>
local function variables_of(session, definition)
  local variables, folder = M.folder_variables(definition.package), definition.path:match("^(.*)/")
  variables.CLAUDE_SKILL_DIR, variables.CLAUDE_SESSION_ID = folder, session.name
  variables.CLAUDE_EFFORT = session:effort()
  -- A plugin's skill that was installed alone has only its own folder.
  variables.CLAUDE_PLUGIN_ROOT = variables.CLAUDE_PLUGIN_ROOT or folder
  return variables
end

---Applies `allowed-tools` and `disallowed-tools` to the session's turn.
---@param session selkie.Session
---@param definition selkie.Definition
---@return { keep: fun() } rules Closing it takes them off, unless they are kept.
local function add_turn_rules(session, definition)
  local offs = {}
  for kind, field in pairs({ allow = "allowed-tools", deny = "disallowed-tools" }) do
    local entries = definition.fields[field] and require("selkie.claude.tools").split(definition.fields[field]) or {}
    local name = findings.short(definition.path)
    if kind == "allow" and #entries > 0 and not places.may_grant(definition.path, definition.owner) then
      findings.problem(name .. ": its allowed-tools have no effect until you have read it and typed `selkie trust`")
      entries = {}
    end
    for _, entry in ipairs(entries) do
      local written = entry:gsub("%${([%w_]+)}", variables_of(session, definition))
      require("selkie.claude.permissions").apply(kind, written, selkie.folders.project[1], function(rule)
        rule.reason = ("%s has %s under %s"):format(name, entry, field)
        offs[#offs + 1] = session:rule(rule)
      end)
    end
  end
  local function take_off()
    for _, off in ipairs(offs) do
      off()
    end
  end
  return setmetatable({
    keep = function()
      offs = {}
    end,
  }, { __close = take_off })
end

---@param session selkie.Session
---@param definition selkie.Definition
---@param command string
---@return string output
local function run_inline(session, definition, command)
  local has_shell = not session.restricted or lists.has(session:tools(), "shell_exec")
  local access
  if not places.may_grant(definition.path, definition.owner) then
    access = "read"
  end
  local result = has_shell and session:call("shell_exec", { command = command, access = access })
    or { output = "", error = "this session has no shell" }
  local has_answered = (result.error or ""):find("status 1$")
    and require("selkie.patterns").has_any(command, ANSWER_WITH_1)
  if not result.success and not has_answered then
    local said = selkie.text.clip(result.output, 2000)
    error(("%s: `%s` failed: %s\n%s"):format(findings.short(definition.path), command, result.error, said), 0)
  end
  return selkie.text.clip(result.output:match("^(.*%S)") or "", MAX_OUTPUT)
end

---The files that a command names with `@`.
---@param session selkie.Session
---@param definition selkie.Definition
---@return string
local function named_files(session, definition)
  local reader, parts = require("selkie.instructions.reader").new(), {}
  local body = definition.body:gsub("%${([%w_]+)}", variables_of(session, definition))
  reader:import(body, definition, selkie.folders.workspace, nil)
  for index, section in ipairs(reader.sections) do
    parts[index] = ("\n\n%s holds:\n%s"):format(findings.short(section.path), section.text)
  end
  return table.concat(parts)
end

---@param session selkie.Session
---@param definition selkie.Definition
---@param arguments string
---@return string
local function fill(session, definition, arguments)
  local text, fields, has_used_arguments = definition.body or "", definition.fields or {}, false
  if text:find("[$!]") then
    text, has_used_arguments = require("selkie.invocation.template").fill(text, {
      arguments = arguments,
      names = fields.arguments and require("selkie.claude.tools").split(fields.arguments) or {},
      takes_arguments = not definition.is_skill or fields.arguments ~= nil or fields["argument-hint"] ~= nil,
      variables = variables_of(session, definition),
      run = function(command)
        return run_inline(session, definition, command)
      end,
    })
  end
  text = (has_used_arguments or arguments == "") and text or text .. "\n\nARGUMENTS: " .. arguments
  return definition.is_skill and text or text .. named_files(session, definition)
end

---Its text, filled in. Its rules then hold for the session's turn, unless this fails.
---@param session selkie.Session
---@param definition selkie.Definition
---@param arguments string
---@return string
function M.prepare(session, definition, arguments)
  local rules <close> = add_turn_rules(session, definition)
  local text = fill(session, definition, arguments)
  rules.keep()
  return text
end

---Runs it as the task of a sub-agent, which sees nothing of the conversation. What that changes is the session's to undo.
---@param session selkie.Session
---@param definition selkie.Definition
---@param arguments string
---@return string answer
function M.run_forked(session, definition, arguments)
  local _rules <close> = add_turn_rules(session, definition)
  local task, agent = fill(session, definition, arguments), definition.fields.agent
  if definition.is_skill then
    task = ("This task comes from a skill, whose own files are in %s.\n\n%s"):format(
      definition.path:match("^(.*)/"),
      task
    )
  end
  local result = session:call("agent_spawn", { task = task, agent = type(agent) == "string" and agent or nil })
  result = result.success and session:call("agent_await", { id = result.output }) or result
  local answer = result.output:gsub("^[^\n]*\n", "")
  return result.success and answer or error(("%s: %s\n%s"):format(definition.name, result.error, answer), 0)
end

---@param skill selkie.Skill As `selkie.skills.get` gives it.
---@param body string
---@return selkie.Definition
local function as_definition(skill, body)
  local definition = { name = skill.name, path = skill.path, fields = skill.fields, body = body, is_skill = true }
  definition.owner = skill.project and "project" or "user"
  for _, package in ipairs(skill.package_name and selkie.packages() or {}) do
    definition.package = package.name == skill.package_name and package or definition.package
  end
  return definition
end

---The body that the model gets when a skill is activated.
---@param session selkie.Session
---@param name string
---@param body string
---@param arguments string
---@return string
function M.prepare_skill(session, name, body, arguments)
  local definition = as_definition(selkie.skills.get(name), body)
  require("selkie.recent").note(name)
  if definition.fields.context == "fork" then
    return M.FORKED_HEADING .. M.run_forked(session, definition, arguments)
  end
  return M.prepare(session, definition, arguments)
end

return M
