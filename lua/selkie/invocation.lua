-- What happens when a skill or a Markdown command is invoked: its rules, its filling-in, and its sub-agent.

local findings = require("selkie.findings")
local places = require("selkie.places")
local selkie = require("selkie")

local M = {}

---These exit with 1 to say that they found nothing, or a difference.
local ANSWERS_WITH_1 = { grep = true, rg = true, diff = true, test = true }
local MAX_OUTPUT = 50000
local MAX_FORKS = 8

---The skills that are running in a sub-agent, each with that sub-agent's name.
---@type table<string, string>
local forks = {}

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
local function add_turn_rules(session, definition)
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
        session:rule(rule)
      end)
    end
  end
end

---@param session selkie.Session
---@param definition selkie.Definition
---@param command string
---@return string output
local function run_inline(session, definition, command)
  local has_shell = not session.restricted
  for _, tool in ipairs(session:tools()) do
    has_shell = has_shell or tool == "shell_exec"
  end
  local result = has_shell and session:call("shell_exec", { command = command })
    or { output = "", error = "this session has no shell" }
  local has_answered = ANSWERS_WITH_1[command:match("([%w]+)[^|]*$")] and (result.error or ""):find("status 1$")
  if not result.success and not has_answered then
    local said = selkie.text.clip(result.output, 2000)
    error(("%s: `%s` failed: %s\n%s"):format(findings.short(definition.path), command, result.error, said), 0)
  end
  return selkie.text.clip(result.output:match("^(.*%S)") or "", MAX_OUTPUT)
end

---@param session selkie.Session
---@param definition selkie.Definition
---@param arguments string
---@return string
function M.fill(session, definition, arguments)
  local text, has_used_arguments = definition.body or "", false
  add_turn_rules(session, definition)
  if text:find("[$!]") then
    text, has_used_arguments = require("selkie.invocation.template").fill(text, {
      arguments = arguments,
      names = definition.fields.arguments and require("selkie.claude.tools").split(definition.fields.arguments) or {},
      variables = variables_of(session, definition),
      run = function(command)
        return run_inline(session, definition, command)
      end,
    })
  end
  return (has_used_arguments or arguments == "") and text or text .. "\n\nARGUMENTS: " .. arguments
end

---Runs it as the task of a sub-agent, which sees nothing of the conversation.
---@param session selkie.Session
---@param definition selkie.Definition
---@param arguments string
---@return string answer
function M.run_forked(session, definition, arguments)
  local running = 0
  for _ in pairs(forks) do
    running = running + 1
  end
  if forks[session.name] or running >= MAX_FORKS then
    error(("%s runs in a sub-agent, and no more can be started here; do the work yourself"):format(definition.name), 0)
  end
  local agents, kind = require("selkie.agents"), definition.fields.agent
  local options = agents.options(type(kind) == "string" and agents.find(kind) or nil, session)
  -- Claude Code's own Explore and Plan agents only read.
  if (kind == "Explore" or kind == "Plan") and not options.system then
    options.tools = agents.tools_of({ tools = "Read Grep Glob" }, session)
  end
  options.mode = options.mode or session:mode()
  local child <close> = selkie.session(options)
  forks[child.name] = definition.name
  local _running <close> = setmetatable({}, {
    __close = function()
      forks[child.name] = nil
    end,
  })
  local folder = ("The files that this task names are in %s.\n\n"):format(definition.path:match("^(.*)/"))
  return child:ask(folder .. M.fill(child, definition, arguments)).text
end

---@param skill selkie.Skill As `selkie.skills.get` gives it.
---@param body string
---@return selkie.Definition
local function as_definition(skill, body)
  local definition = { name = skill.name, path = skill.path, fields = skill.fields, body = body }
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
    return "A sub-agent has carried this skill out, and answers:\n\n" .. M.run_forked(session, definition, arguments)
  end
  return M.fill(session, definition, arguments)
end

return M
