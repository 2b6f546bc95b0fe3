-- Claude Code's hook events, on Selkie's hooks.

local findings = require("selkie.findings")
local permissions = require("selkie.claude.permissions")
local selkie = require("selkie")
local tools = require("selkie.claude.tools")

local M = {}

---A Stop hook that always objects would never let the turn end.
local MAX_CONTINUATIONS = 8
local MODES = { auto = "acceptEdits", ask = "default", plan = "plan" }

---@param matcher string?
---@param names string[]?
---@return boolean
local function matches(matcher, names)
  if not names or not matcher or matcher == "" or matcher == "*" then
    return true
  end
  local regex = matcher:find("^[%w_|, -]+$") and ("^(%s)$"):format(matcher:gsub("%s*[,|]%s*", "|")) or matcher
  for _, name in ipairs(names) do
    if selkie.text.matches(name, regex) then
      return true
    end
  end
  return false
end

---Whether a call fits a hook's `if`, which is a permission rule. Where that cannot be told, the hook runs.
---@param hook selkie.claude.Hook
---@param call table
---@return boolean
local function meets_condition(hook, call)
  local name, spec = permissions.parse(hook.written["if"])
  if not name or name:find("[^%w_|*-]") then
    return true
  elseif not matches(name:gsub("%*", ".*"), tools.their_names(call.name)) then
    return false
  elseif spec and #call.effects.commands > 0 then
    local wanted = permissions.wildcard((spec:gsub("[: ]%*$", "*"))):gsub(" ", "( -.*)? ", 1)
    return selkie.text.matches(table.concat(call.effects.commands, "\n"), [[(^|[\s;&|(`/'"])]] .. wanted)
  end
  local is_understood, found = pcall(permissions.translate, hook.written["if"], hook.source.base, false)
  local glob, path = is_understood and found[1] and found[1].path, call.effects.writes[1] or call.effects.reads[1]
  return not (glob and path) or selkie.fs.matches(path, glob)
end

---Runs the hooks that match, in their order.
---@param hooks selkie.claude.Hook[]
---@param event table Selkie's.
---@param input table The event's own fields, by Claude Code's names.
---@param names string[]? What matchers are compared with.
---@return selkie.claude.Verdict
local function consult(hooks, event, input, names)
  local session, verdict = event.session, { context = {} }
  input.session_id, input.cwd = session and session.name or "", selkie.folders.workspace
  input.permission_mode = MODES[session and session:mode() or selkie.mode()]
  -- Selkie's log has another format, which a hook would misread.
  input.transcript_path = "/dev/null"
  for _, hook in ipairs(hooks) do
    if matches(hook.matcher, names) and (not event.effects or meets_condition(hook, event)) then
      local run = require("selkie.claude.hook_commands").run
      if hook.written.async == true then
        selkie.spawn(run, hook, input, { context = {} })
      else
        run(hook, input, verdict)
      end
    end
  end
  if session and #verdict.context > 0 then
    session:tell(table.concat(verdict.context, "\n"))
  end
  if verdict.stop then
    selkie.log.warn(verdict.stop)
    if session then
      session:cancel()
    end
  end
  return verdict
end

---@alias selkie.claude.Consult fun(input: table, names: string[]?): selkie.claude.Verdict

---@param event table
---@param input table
---@return table input
---@return string[] names
local function about_call(event, input)
  local names = tools.their_names(event.name)
  input.tool_name, input.tool_use_id = names[1], event.id
  input.tool_input = tools.their_input(event.name, event.args)
  return input, names
end

---@param event table
---@param verdict selkie.claude.Verdict
---@return table?
local function with_objection(event, verdict)
  return verdict.block and { output = ("%s\n[A hook says: %s]"):format(event.output or "", verdict.block) } or nil
end

---@param is_for_sub_agents boolean
---@return fun(event: table, run: selkie.claude.Consult): table?
local function on_stop(is_for_sub_agents)
  ---How often in a row hooks have sent each session back to work.
  local continuations = {}
  return function(event, run)
    local name = event.session.name
    if (event.session.parent ~= nil) ~= is_for_sub_agents then
      return nil
    end
    local count = continuations[name] or 0
    local verdict = run({ stop_hook_active = count > 0, last_assistant_message = event.text })
    local goes_on = verdict.block and count < MAX_CONTINUATIONS
    continuations[name] = goes_on and count + 1 or nil
    return goes_on and { continue = verdict.block } or nil
  end
end

---For each of Claude Code's events, the hook of Selkie's that it runs in, and what it does there.
---@type table<string, { on: string, handle: fun(event: table, run: selkie.claude.Consult): table? }>
local EVENTS = {
  PreToolUse = {
    on = "tool_call",
    handle = function(event, run)
      local verdict = run(about_call(event, {}))
      local args = verdict.input and tools.our_arguments(event.name, verdict.input)
      return { block = verdict.block or verdict.stop, ask = verdict.ask, allow = verdict.allow, args = args }
    end,
  },
  PostToolUse = {
    on = "tool_result",
    handle = function(event, run)
      if event.success then
        local response = { success = true, stdout = event.output, stderr = "", interrupted = false }
        response.filePath = event.effects.writes[1] and selkie.fs.resolve(event.effects.writes[1])
        return with_objection(event, run(about_call(event, { tool_response = response })))
      end
    end,
  },
  PostToolUseFailure = {
    on = "tool_result",
    handle = function(event, run)
      if not event.success then
        return with_objection(event, run(about_call(event, { error = event.error })))
      end
    end,
  },
  UserPromptSubmit = {
    on = "user_input",
    handle = function(event, run)
      return not event.session.parent and { block = run({ prompt = event.text }).block } or nil
    end,
  },
  Stop = { on = "turn_end", handle = on_stop(false) },
  SubagentStop = { on = "turn_end", handle = on_stop(true) },
  SessionStart = {
    on = "session_start",
    handle = function(event, run)
      local source = event.resumed and "resume" or "startup"
      if not event.session.parent then
        run({ source = source }, { source })
      end
    end,
  },
  SessionEnd = {
    on = "session_end",
    handle = function(event, run)
      if not event.session.parent then
        run({ reason = "other" }, { "other" })
      end
    end,
  },
  PreCompact = {
    on = "compaction",
    handle = function(event, run)
      local trigger = event.focus and "manual" or "auto"
      return { block = run({ trigger = trigger, custom_instructions = event.focus or "" }, { trigger }).block }
    end,
  },
}

---@param value any
---@return any[]
local function as_list(value)
  return type(value) == "table" and (value[1] ~= nil or next(value) == nil) and value or { value }
end

---@param event string
---@param matcher string?
---@param written table
---@return string
local function key_of(event, matcher, written)
  return selkie.json.encode({ event, matcher or "", written.command, written.args or "", written["if"] or "" })
end

---The hooks of one event that can run. The others are reported.
---@param name string
---@param groups any
---@param source selkie.claude.HookSource
---@return selkie.claude.Hook[]
local function runnable(name, groups, source)
  local hooks = {}
  for _, group in ipairs(as_list(groups)) do
    group = type(group) == "table" and group or { hooks = { group } }
    local matcher = type(group.matcher) == "string" and group.matcher or nil
    if not pcall(matches, matcher, { "" }) then
      findings.problem(("%s: the matcher %s is no regex, so its hooks run for everything"):format(source.name, matcher))
      matcher = nil
    end
    for _, written in ipairs(as_list(group.hooks or group)) do
      local kind = type(written) == "table" and written.type or "command"
      if kind ~= "command" then
        findings.unused(("%s: a %s hook of type %s; only command hooks run"):format(source.name, name, kind))
      elseif type(written) ~= "table" or type(written.command) ~= "string" then
        findings.problem(("%s: a %s hook has no command"):format(source.name, name))
      elseif name == "SessionStart" and not matches(matcher, { "startup", "resume" }) then
        findings.unused(
          ("%s: a SessionStart hook for %s; it runs only on startup and resume"):format(source.name, matcher)
        )
      elseif not source.is_added[key_of(name, matcher, written)] then
        source.is_added[key_of(name, matcher, written)] = true
        hooks[#hooks + 1] = { source = source, matcher = matcher, written = written }
      end
    end
  end
  return hooks
end

---@param events table The `hooks` of a settings file.
---@param source selkie.claude.HookSource
---@param keep fun(off: fun())
---@return integer added
function M.add(events, source, keep)
  local count = 0
  for name, groups in pairs(events) do
    local known = EVENTS[name]
    local hooks = known and runnable(name, groups, source) or {}
    if #hooks > 0 then
      keep(selkie.on(known.on, function(event)
        return known.handle(event, function(input, names)
          input.hook_event_name = name
          return consult(hooks, event, input, names)
        end)
      end))
    elseif not known and name ~= "description" then
      findings.unused(("%s: the hooks for %s; Selkie has no such event"):format(source.name, name))
    end
    count = count + #hooks
  end
  return count
end

return M
