-- Shell commands and the model's Lua as tools run them: how they start, and how their end is told.

local selkie = require("selkie")
local stops = require("selkie.stops")

local M = {}

---Bytes that show what a command was doing when its output is too long to hand over.
local EXCERPT = 30000
---What does not fit a model's result goes into a file that it can page through, up to this many bytes.
local KEPT_FOR_MODEL = 8 << 20

---@type string?
local shell

---How many bytes of a process's output to keep for the caller.
---@param call selkie.Call
---@return integer
function M.kept(call)
  return call.whole and call.limit * 3 // 5 or KEPT_FOR_MODEL
end

---The argument list and options that run `command` on the terms that the gate gave `call`.
---@param command string
---@param call selkie.Call
---@param limit integer
---@return string[], selkie.RunOptions
function M.shell(command, call, limit)
  shell = shell or selkie.fs.stat("/bin/bash") and "/bin/bash" or selkie.process.which("bash") or "/bin/sh"
  local env = { GIT_EDITOR = "false", EDITOR = "false", VISUAL = "false", PAGER = "cat", GIT_TERMINAL_PROMPT = "0" }
  return { shell, "-c", "--", command }, { sandbox = call.sandbox, merge = true, limit = limit, env = env }
end

---The model's code, from `code` or the file at `path`, started in a confined child.
---@param args { code: string?, path: string?, args: table? }
---@param limit integer
---@return selkie.Process
function M.lua(args, limit)
  if (args.code == nil) == (args.path == nil) then
    error("give either code or path", 0)
  end
  local code = args.code or selkie.fs.text(args.path):gsub("^#", "--")
  return selkie.process.lua(code, { name = args.path, args = args.args, limit = limit })
end

---@param ended selkie.Ended
---@param timeout number
---@param sandbox string?
---@param call selkie.Call? With it, a script gets the output as it is, and a model is told of each secret only once.
---@return selkie.ToolResult
function M.result(ended, timeout, sandbox, call)
  local whole = call and call.whole
  if whole and ended.cut then
    local reason = "it ended with status %d, but printed more than can be kept; have it write to a file"
    return { success = false, output = selkie.text.clip(ended.stdout, EXCERPT), error = reason:format(ended.status) }
  end
  -- A pipeline succeeds even if its first part was stopped, so a model is told then too.
  local output, stopped = ended.stdout, stops.explain(ended, sandbox, call and call.session)
  if ended.cut then
    output = ("%s\n[The middle of this was not kept. To keep it all, write it to a file.]"):format(output)
  end
  if ended.success then
    return { success = true, output = (stopped == "" or whole) and output or ("%s\n[%s]"):format(output, stopped) }
  end
  local reason = ended.timed_out and ("timed out after %g s"):format(timeout) or "exit status " .. ended.status
  -- Many systems have python3 and pip3, but no python or pip.
  local missing = ended.status == 127 and output:sub(-200):match("([%w_-]+): command not found\n$")
  if missing and selkie.process.which(missing .. "3") then
    reason = ("%s. There is no %s, but there is %s3: call again with that"):format(reason, missing, missing)
  end
  return { success = false, output = output, error = stopped == "" and reason or reason .. ". " .. stopped }
end

return M
