-- Runs one command hook of Claude Code's, and reads its exit status and output.

local selkie = require("selkie")
local strings = require("selkie.strings")

local M = {}

---The exit status with which a hook objects.
local BLOCKING = 2
local TIMEOUT = 600
local SHORT_TIMEOUTS = { UserPromptSubmit = 30, SessionEnd = 1.5 }
---For these events, what a hook prints is for the model.
local PRINTS_CONTEXT = { UserPromptSubmit = true, SessionStart = true }

---@class selkie.claude.HookSource
---@field name string
---@field base string The folder in which a rule's `/path` starts.
---@field is_added table<string, boolean> The hooks that are there already. One that is given twice runs once.
---@field project string? The project's folder, if the hook is a project's.
---@field public package selkie.Package?

---@class selkie.claude.Hook
---@field source selkie.claude.HookSource
---@field matcher string?
---@field written table As the settings have it.

---What the hooks of one event have said.
---@class selkie.claude.Verdict
---@field block string?
---@field ask string?
---@field allow boolean?
---@field stop string?
---@field input table?
---@field context string[]

---@param value any
---@return string?
local function as_text(value)
  if type(value) ~= "string" or not value:find("%S") then
    return nil
  end
  return strings.trim(value)
end

---@param hook selkie.claude.Hook
---@return string[] argv
---@return table<string, string> env
local function command_of(hook)
  local env = require("selkie.invocation").folder_variables(hook.source.package, hook.source.project)
  -- Trust leaves Python's caches out, so none beside a script may be used.
  env.PYTHONPYCACHEPREFIX, env.CLAUDE_ENV_FILE = selkie.folders.data .. "/hook-cache", "/dev/null"
  if env.CLAUDE_PLUGIN_DATA and not selkie.fs.stat(env.CLAUDE_PLUGIN_DATA) then
    selkie.fs.lock(env.CLAUDE_PLUGIN_DATA .. "/.lock"):release()
  end
  if type(hook.written.args) ~= "table" then
    return { selkie.process.which("bash") or "sh", "-c", hook.written.command }, env
  end
  local argv = { hook.written.command, table.unpack(hook.written.args) }
  for index, word in ipairs(argv) do
    argv[index] = tostring(word):gsub("%${([%w_]+)}", env)
  end
  return argv, env
end

---@param answer table
---@param verdict selkie.claude.Verdict
local function read_answer(answer, verdict)
  local specific = type(answer.hookSpecificOutput) == "table" and answer.hookSpecificOutput or {}
  local decision = as_text(specific.permissionDecision) or answer.decision
  local reason = as_text(specific.permissionDecisionReason) or as_text(answer.reason) or "a hook says so"
  if decision == "deny" or decision == "block" then
    verdict.block = verdict.block or reason
  elseif decision == "ask" then
    verdict.ask = verdict.ask or reason
  elseif decision == "allow" or decision == "approve" then
    verdict.allow = true
  end
  if answer.continue == false then
    verdict.stop = as_text(answer.stopReason) or "a hook has stopped the turn"
  end
  verdict.input = type(specific.updatedInput) == "table" and specific.updatedInput or verdict.input
  verdict.context[#verdict.context + 1] = as_text(specific.additionalContext)
  if as_text(answer.systemMessage) then
    selkie.log.warn(answer.systemMessage)
  end
end

---Adds what the hook says to `verdict`. A hook that fails in any other way than by objecting is only reported.
---@param hook selkie.claude.Hook
---@param input table What it reads on standard input.
---@param verdict selkie.claude.Verdict
function M.run(hook, input, verdict)
  local event, argv, env = input.hook_event_name, command_of(hook)
  local timeout = tonumber(hook.written.timeout) or SHORT_TIMEOUTS[event] or TIMEOUT
  local options = { stdin = selkie.json.encode(input) .. "\n", env = env, timeout = timeout, cwd = hook.source.project }
  local has_run, result = pcall(selkie.process.run, argv, options)
  if has_run and result.status == BLOCKING and not result.timed_out then
    verdict.block = verdict.block or as_text(result.stderr) or "a hook says so"
  elseif has_run and result.success then
    local is_json, answer = pcall(selkie.json.decode, result.stdout)
    if is_json and type(answer) == "table" and answer[1] == nil then
      read_answer(answer, verdict)
    elseif PRINTS_CONTEXT[event] then
      verdict.context[#verdict.context + 1] = as_text(result.stdout)
    end
  else
    local cause = not has_run and tostring(result)
      or result.timed_out and ("it took more than %s s"):format(timeout)
      or ("exit status %d: %s"):format(result.status, selkie.text.clip(as_text(result.stderr) or "no message", 500))
    local failure = ("a %s hook of %s failed: %s"):format(event, hook.source.name, cause)
    if hook.written.onFailure == "block" then
      verdict.block = verdict.block or failure
    else
      selkie.log.warn(failure)
    end
  end
end

return M
