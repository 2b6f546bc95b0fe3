-- Turns a permission rule of Claude Code's, such as `Bash(git push *)`, into rules of Selkie's.

local selkie = require("selkie")
local tools = require("selkie.claude.tools")

local M = {}

local ACTIONS = { allow = "allow", ask = "ask", deny = "block" }
local PATH_TOOLS = { Read = "reads", Glob = "reads", Grep = "reads", Edit = "writes", Write = "writes" }
---A rule that is only one of these names is meant for more than the one tool.
local GUARDED_BY_NAME = { Read = { "read_file", "grep" }, Edit = { "edit_file", "write_file" } }

---A rule without its action.
---@alias selkie.claude.Match table<string, string>

---A regex for a text in which `*` stands for anything.
---@param text string
---@return string
function M.wildcard(text)
  return (text:gsub("[\\.+?()|%[%]{}^$]", "\\%0"):gsub("%*+", ".*"))
end

---@param names string[]
---@param pattern string?
---@return selkie.claude.Match[]
local function for_tools(names, pattern)
  local matches = {}
  for index, name in ipairs(names) do
    matches[index] = { tool = name, pattern = pattern }
  end
  return matches
end

---The shell's parser does not count these as commands.
local DECLARATIONS = { declare = true, export = true, readonly = true, typeset = true, unset = true }

---A regex for the words of the commands that a deny or ask rule covers. It also finds the program under its full path,
---and behind options such as git's `-C`.
---@param fixed string
---@return string
local function guarding(fixed)
  local program, rest = fixed:match("^(%S*)(.*)$")
  return [[(?s)^(\S*/)?]] .. M.wildcard(program) .. (rest == "" and "" or "( -.*)?") .. M.wildcard(rest)
end

---@param written string
---@param allows boolean
---@return selkie.claude.Match[]
local function for_command(written, allows)
  local spec = written:gsub(":%*", " *")
  local words = selkie.text.words(spec)
  if not words or #words == 0 then
    error("its quotes do not match", 0)
  elseif spec:gsub("%b''", ""):gsub('%b""', ""):find("[|;&<>`]") or spec:find("$(", 1, true) then
    error("rules are matched against one command at a time, without pipes or redirections", 0)
  elseif words[1]:find("^[%w_]+[:=]") then
    error("it does not begin with a program's name", 0)
  end
  local is_open_ended = words[#words] == "*"
  local fixed = table.concat(words, " ", 1, #words - (is_open_ended and 1 or 0))
  local is_prefix = is_open_ended and not fixed:find("*", 1, true) and not spec:find("['\"]")
  local command, ending = words[1]:find("[*%s]") and "*" or words[1], is_open_ended and "( .*)?$" or "$"
  if allows then
    return {
      is_prefix and { command = fixed } or { command = command, pattern = "(?s-i)^" .. M.wildcard(fixed) .. ending },
    }
  elseif DECLARATIONS[command] then
    return for_tools(tools.counterparts.Bash, [[(^\w+|[;&|(\n])\s*]] .. M.wildcard(fixed) .. [[\b]])
  end
  local matches = { is_prefix and { command = fixed } or { command = command, pattern = guarding(fixed) .. ending } }
  -- `dd if=:*` and `npm run deploy:*` are meant for words that go on, as `deploy:prod` does.
  if written:find(":%*$") and #words > 2 then
    matches[2] = { command = command, pattern = guarding(fixed) .. (fixed:find("%w$") and "[:=]" or "") }
  end
  return matches
end

---@param text string
---@return string
local function literal(text)
  return (text:gsub("[*?%[%]{}\\]", "\\%0"))
end

---@param spec string
---@param base string
---@param allows boolean
---@return string glob
local function to_glob(spec, base, allows)
  if spec == "." or spec == "./" then
    return "./**"
  elseif spec:find("^//") then
    spec = spec:sub(2)
  elseif spec:find("^/") then
    spec = literal(base) .. spec
  elseif not allows and spec:find("^%./[^/]+$") then
    -- A bare name holds at any depth, and a guard loses nothing by that.
    spec = spec:sub(3)
  elseif allows and spec:find("^[^~.]") then
    spec = (spec:find("/.") and "./" or "./**/") .. spec
  end
  -- A rule for a folder covers all that is in it, and the folder's own listing.
  local folder = spec:match("^(.*[^/.~])/%*%*$") or spec:match("^(.*[^/.~])/%*%*/%*$")
  return folder and folder .. "/" or spec
end

---@param tool string Claude Code's name.
---@param spec string?
---@param base string
---@param allows boolean
---@return selkie.claude.Match[]
local function for_known_tool(tool, spec, base, allows)
  local use = PATH_TOOLS[tool]
  if use and allows then
    local path = spec and to_glob(spec, base, true) or use == "reads" and "/**" or "./**"
    -- A glob that is not absolute would also match the whole of a path outside the project.
    local root = require("selkie.places").is_below(selkie.folders.workspace, base) and base or selkie.folders.workspace
    path = path:find("^%./") and literal(root) .. path:sub(2) or path
    return {
      { tool = (tool == "Glob" or tool == "Grep") and tools.counterparts[tool][1] or nil, path = path, only = use },
    }
  elseif use and spec then
    return { { path = to_glob(spec, base, false), only = use == "writes" and use or nil } }
  elseif tool == "Bash" and not spec and allows then
    return { { tool = "shell_exec", access = "write" }, { tool = "job_start", access = "write" } }
  elseif not spec then
    return for_tools(GUARDED_BY_NAME[tool] or tools.counterparts[tool])
  elseif tool == "Bash" then
    return for_command(spec, allows)
  elseif tool == "WebFetch" and spec:find("^domain:%*?[%w.:-]*$") and spec ~= "domain:" then
    return { { tool = allows and "web_fetch" or nil, host = spec:sub(#"domain:" + 1) } }
  elseif (tool == "Agent" or tool == "Skill") and spec:gsub(":%*$", ""):find("^[%w_.* -]+$") then
    local name = M.wildcard((spec:gsub("[: ]%*$", ""))):gsub("%.%*", '[^"]*')
    local pattern = ('"%s":"([^"]*:)?%s"'):format(tool == "Agent" and "agent" or "name", name)
    return for_tools({ tools.counterparts[tool][1] }, pattern)
  end
  error("Selkie cannot tell what it covers", 0)
end

---@param written any
---@return string? tool
---@return string? spec
function M.parse(written)
  if type(written) ~= "string" then
    return nil, nil
  end
  local tool, spec = written:match("^%s*([^%s()]+)%s*%(%s*(.-)%s*%)%s*$")
  return tool or written:match("^%s*([^%s()]+)%s*$"), spec ~= "*" and spec ~= "" and spec or nil
end

---@param written any
---@param base string
---@param allows boolean
---@return selkie.claude.Match[] matches
---@return string? why_none
function M.translate(written, base, allows)
  local name, spec = M.parse(written)
  if not name then
    error("it is not of the form Tool or Tool(what)", 0)
  end
  local tool = tools.usual_name(name)
  if tool and PATH_TOOLS[tool] and spec and spec:find("^!") then
    return {}, "Selkie makes no exceptions to a rule, so the stricter rule holds"
  elseif tool then
    return for_known_tool(tool, spec, base, allows)
  elseif tools.is_absent(name) then
    return {}, "Selkie has no such tool"
  elseif name:find("^mcp__") and not spec then
    local found = for_tools(tools.mcp_tools(name))
    return found, #found == 0 and "there is no such MCP server here" or nil
  elseif name == "*" and not spec and not allows then
    return { { tool = "*" } }
  end
  error("Selkie does not know this tool", 0)
end

---What a rule that is not understood might be meant to cover.
---@param written any
---@return selkie.claude.Match[]
local function might_cover(written)
  local name, spec = (type(written) == "string" and written or ""):match("^%s*([%w_-]*)[%s(:]*(.-)[%s)]*$")
  if name:find("^mcp__") then
    return for_tools(tools.mcp_tools(name))
  end
  local usual_names = {}
  for usual in pairs(tools.counterparts) do
    usual_names[#usual_names + 1] = usual
  end
  local tool = tools.usual_name(name) or name ~= "" and selkie.text.closest(name, usual_names)
  local program = tool == "Bash" and (spec:match("^([%w_./-]+)[ *|]") or spec:match("^([%w_./-]+):%*"))
  if program then
    return { { command = program } }
  elseif tool == "Bash" and not spec:find("^[%w_]+:") and spec:find("[^%s*]") then
    return for_tools(tools.counterparts.Bash, (M.wildcard((spec:gsub(":%*", "*"))):gsub("%s+", "\\s*")))
  elseif tool and not PATH_TOOLS[tool] then
    return for_tools(tools.counterparts[tool])
  elseif not tool and name ~= "" and (spec == "" or spec == "*") then
    -- It may be one of the user's own tools, or the name of a folder.
    return { { tool = name }, { path = name } }
  end
  -- It may name a file, which any tool could reach. If it has brackets in odd places, it may be anything.
  local names_file = type(written) == "string" and (name ~= "" or not written:find("[()]"))
  local word = ""
  for candidate in (not names_file and "" or (tool or written:find("%(")) and spec or written):gmatch("[%w_-]+") do
    word = #candidate > #word and candidate or word
  end
  return word == "" and { { tool = "*" } } or { { tool = "*", pattern = word }, { path = "*" .. word .. "*" } }
end

---Gives Selkie's rules for one of Claude Code's to `add`. A deny or ask rule that is not understood asks about all
---that it might cover.
---@param kind "allow"|"ask"|"deny"
---@param written any
---@param base string The folder in which `/path` starts.
---@param add fun(rule: selkie.Rule)
---@return integer added
---@return string? trouble
function M.apply(kind, written, base, add)
  ---@param matches selkie.claude.Match[]
  ---@param action string
  ---@return integer
  local function add_all(matches, action)
    for _, match in ipairs(matches) do
      match.action = action
      add(match --[[@as selkie.Rule]])
    end
    return #matches
  end
  local why_none
  local ok, outcome = pcall(function()
    local matches
    matches, why_none = M.translate(written, base, kind == "allow")
    return add_all(matches, ACTIONS[kind])
  end)
  if ok then
    return outcome, why_none
  end
  local trouble = tostring(outcome):gsub("^.-to [%w.:]+rule: ", "")
  return kind == "allow" and 0 or add_all(might_cover(written), "ask"), trouble
end

return M
