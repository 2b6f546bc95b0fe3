-- Shell commands and the model's Lua as tools run them: how they start, and how their end is told.

local selkie = require("selkie")

local M = {}

---Bytes that show what a command was doing when its output is too long to hand over.
local EXCERPT = 30000

---@type string?
local shell

---What a sandboxed command prints when it has hit a wall.
local REFUSALS =
  { "permission denied", "not permitted", "read%-only", "not resolve", "name resolution", "network", "connect" }

local WAYS_OUT = {
  read = 'It ran in a read-only sandbox without network. If that stopped it, call again with access "write" '
    .. '(changes the workspace) or "full" (no sandbox); the user is then asked.',
  write = "It ran in a sandbox that can change only the workspace, without network. If that stopped it, call again "
    .. 'with access "full"; the user is then asked.',
}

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
---@param whole boolean? Whether output that was cut is a failure.
---@return selkie.ToolResult
function M.result(ended, timeout, sandbox, whole)
  if whole and ended.cut then
    local reason = "it ended with status %d, but printed more than can be kept; have it write to a file"
    return { success = false, output = selkie.text.clip(ended.stdout, EXCERPT), error = reason:format(ended.status) }
  end
  local output, hint = ended.stdout, ""
  if sandbox and WAYS_OUT[sandbox] then
    local said = output:sub(-4000):lower()
    for index, refusal in ipairs(REFUSALS) do
      -- A command that succeeded counts only with the plainest signs, which a pipeline's early part may have shown.
      if (index <= 2 or not ended.success) and said:find(refusal) then
        hint = WAYS_OUT[sandbox]
      end
    end
  end
  if ended.success then
    return { success = true, output = (hint == "" or whole) and output or ("%s\n[%s]"):format(output, hint) }
  end
  local reason = ended.timed_out and ("timed out after %g s"):format(timeout) or "exit status " .. ended.status
  return { success = false, output = output, error = hint == "" and reason or reason .. ". " .. hint }
end

return M
