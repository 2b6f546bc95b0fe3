-- Claude Code's names for tools and their arguments, and Selkie's.

local selkie = require("selkie")

local M = {}

---For each of Claude Code's tools, those that do its work here.
---@type table<string, string[]>
M.counterparts = {
  Agent = { "agent_spawn", "agent_send", "agent_await" },
  AskUserQuestion = { "ask_user" },
  Bash = { "shell_exec", "job_start" },
  Edit = { "edit_file" },
  Glob = { "find_files" },
  Grep = { "grep" },
  Read = { "read_file" },
  Skill = { "activate_skill" },
  TaskOutput = { "job_tail" },
  TaskStop = { "job_stop" },
  TodoWrite = { "todo_write" },
  WebFetch = { "web_fetch", "http_request" },
  WebSearch = { "web_search" },
  Write = { "write_file" },
}

local OLDER_NAMES =
  { Task = "Agent", MultiEdit = "Edit", LS = "Glob", BashOutput = "TaskOutput", KillShell = "TaskStop" }

---Claude Code's tools that have no counterpart, so that a rule for one has nothing to cover.
local ABSENT = " Cd CronCreate CronDelete CronList EnterPlanMode EnterWorktree ExitPlanMode ExitWorktree KillBash LSP"
  .. " ListMcpResourcesTool Monitor NotebookEdit NotebookRead PowerShell ReadMcpResourceTool SendMessage SlashCommand"
  .. " TaskCreate TaskGet TaskList TaskUpdate TodoRead ToolSearch "

---For each of our arguments that Claude Code names otherwise, that name.
local ARGUMENTS = {
  read_file = { path = "file_path" },
  write_file = { path = "file_path" },
  edit_file = { path = "file_path", old = "old_string", new = "new_string", all = "replace_all" },
  agent_spawn = { task = "prompt", agent = "subagent_type" },
  activate_skill = { name = "skill", arguments = "args" },
}

---Claude Code's present name for a tool, given that, an older one, or ours.
---@param name string
---@return string?
function M.usual_name(name)
  for usual, ours in pairs(M.counterparts) do
    if usual:lower() == name:lower() or ours[1] == name then
      return usual
    end
  end
  return OLDER_NAMES[name]
end

---@param name string
---@return boolean
function M.is_absent(name)
  return ABSENT:find(" " .. name .. " ", 1, true) ~= nil
end

---The names that Claude Code would give one of our tools, the present one first.
---@param tool string
---@return string[]
function M.their_names(tool)
  local server, own_name = require("selkie.mcp").owner_of(tool)
  if server then
    return { ("mcp__%s__%s"):format(server, own_name), tool }
  end
  local names = {}
  for usual, ours in pairs(M.counterparts) do
    if ours[1] == tool or ours[2] == tool and usual ~= "Agent" then
      names[1] = usual
    end
  end
  for older, usual in pairs(OLDER_NAMES) do
    names[#names + 1] = usual == names[1] and older or nil
  end
  names[#names + 1] = tool
  return names
end

---Our tools for `mcp__server` or `mcp__server__tool`. A name that ends in `*` stands for all that begin so.
---@param name string
---@return string[]
function M.mcp_tools(name)
  local mcp = require("selkie.mcp")
  local wanted, tool = name:match("^mcp__(.-)__(.*)$")
  wanted, tool = wanted or name:sub(#"mcp__" + 1), tool or "*"
  local tools = {}
  for _, server in ipairs(mcp.servers()) do
    local is_plugins = wanted:find("^plugin_") and wanted:sub(-#server.given_name - 1) == "_" .. server.given_name
    if wanted == "*" or wanted == server.given_name or is_plugins then
      local start = tool:match("^(.-)%*")
      tools[#tools + 1] = start and ("%s_%s*"):format(server.name, start) or server:tool_name(tool)
    end
  end
  return tools
end

---A list of tools as frontmatter writes it: a list, or one string with commas or spaces outside the brackets.
---@param written any
---@return string[]
function M.split(written)
  if type(written) == "table" then
    local entries = {}
    for _, item in ipairs(written) do
      local parts = M.split(item)
      table.move(parts, 1, #parts, #entries + 1, entries)
    end
    return entries
  end
  local text, entries, at = type(written) == "string" and written or "", {}, 1
  while text:find("[%w*]", at) do
    local name, after = text:match("([%w*][%w_*.:/-]*)()", at)
    local brackets = text:match("^%b()", after) or ""
    entries[#entries + 1], at = name .. brackets, after + #brackets
  end
  return entries
end

---A call's arguments as a hook of Claude Code's expects them.
---@param tool string
---@param args table
---@return table
function M.their_input(tool, args)
  local input, names = {}, ARGUMENTS[tool] or {}
  for name, value in pairs(args) do
    input[names[name] or name] = value
  end
  if names.path and type(args.path) == "string" then
    input.file_path = selkie.fs.resolve(args.path)
  end
  -- A hook that checks what is written looks only at these two.
  if tool == "edit_file" and type(args.edits) == "table" then
    local olds, news = { args.old }, { args.new }
    for _, edit in ipairs(args.edits) do
      olds[#olds + 1], news[#news + 1] = edit.old, edit.new
    end
    input.old_string, input.new_string = table.concat(olds, "\n"), table.concat(news, "\n")
  end
  return input
end

---@param tool string
---@param input table
---@return table args
function M.our_arguments(tool, input)
  local args = {}
  for name, value in pairs(input) do
    args[name] = value
  end
  for ours, theirs in pairs(ARGUMENTS[tool] or {}) do
    args[ours], args[theirs] = input[theirs], nil
  end
  if tool == "edit_file" and args.edits then
    args.old, args.new = nil, nil
  end
  return args
end

return M
