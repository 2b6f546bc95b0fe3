-- Shell commands and the model's Lua as tools run them: how they start, and how their end is told.

local selkie = require("selkie")

local M = {}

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

---Built-ins of bash that agree with the programs of their names, unless they are given an option.
local TWINS = { echo = true, ["false"] = true, ["true"] = true }
---The rest of its own words. A system may have a different program of such a name.
local BASH_ONLY = " alias bg bind break builtin caller case cd command compgen complete compopt continue coproc "
  .. "declare dirs disown do done elif else enable esac eval exec exit export fc fg fi for function getopts hash help "
  .. "history if in jobs kill let local logout mapfile popd printf pushd pwd read readarray readonly return select "
  .. "set shift shopt source suspend test then time times trap type typeset ulimit umask unalias unset "
  .. "until wait while "

---The words of a command that only runs one of the system's programs. Starting bash would double its time.
---@param command string
---@return string[]?
local function plain_words(command)
  local name = not command:find("[^A-Za-z0-9 _./:=,+@-]") and command:match("^ *(%w+)%f[ \0]")
  if not name or BASH_ONLY:find(" " .. name .. " ", 1, true) or TWINS[name] and command:find(" %-") then
    return nil
  end
  local words, program = {}, selkie.process.which(name)
  for word in command:gmatch("[^ ]+") do
    words[#words + 1] = word
  end
  return (program == "/usr/bin/" .. name or program == "/bin/" .. name) and words or nil
end

---The argument list and options that run `command` on the terms that the gate gave `call`.
---@param command string
---@param call selkie.Call
---@param limit integer
---@return string[], selkie.RunOptions
function M.shell(command, call, limit)
  shell = shell or selkie.fs.stat("/bin/bash") and "/bin/bash" or selkie.process.which("bash") or "/bin/sh"
  local env = { GIT_EDITOR = "false", EDITOR = "false", VISUAL = "false", PAGER = "cat", GIT_TERMINAL_PROMPT = "0" }
  -- Outside the sandbox the user's own environment reaches bash, and may define functions.
  local argv = WAYS_OUT[call.sandbox] and plain_words(command) or { shell, "-c", "--", command }
  return argv, { sandbox = call.sandbox, merge = true, limit = limit, env = env }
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
---@return selkie.ToolResult
function M.result(ended, timeout, sandbox)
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
    return { success = true, output = hint == "" and output or ("%s\n[%s]"):format(output, hint) }
  end
  local reason = ended.timed_out and ("timed out after %g s"):format(timeout) or "exit status " .. ended.status
  return { success = false, output = output, error = hint == "" and reason or reason .. ". " .. hint }
end

return M
