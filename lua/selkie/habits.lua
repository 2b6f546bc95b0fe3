-- The names and forms that models bring from other agents, and what each means here. A model's call comes through
-- this file when it does not fit a tool as it stands. What has two readings is refused, never guessed.

local selkie = require("selkie")

local M = {}

local PATH = "file_path file file_name target_file absolute_path"
local FOLDER = "dir directory folder dir_path relative_workspace_path"

---@class selkie.Habit
---@field names string Other names of the tool.
---@field arguments table<string, string> Other names of each argument. It may also list arguments that the tool takes
---without declaring them, or that `convert` takes away.
---@field convert? fun(args: table) Takes the arguments that need more than a new name.

---@type table<string, string>
local EDIT = {
  old = "old_string old_str old_text search find",
  new = "new_string new_str new_text replace replacement",
  all = "replace_all",
}

---Arguments that only tell a display why the call is made.
local REMARKS = { description = true, explanation = true, justification = true }

---Names are compared without case, `_` or `-`, so that `oldText` is `old_text`. A flag such as `-l` is exact.
---@param name string
---@return string
local function plain(name)
  return name:find("^%-") and name or (name:lower():gsub("[_%-]", ""))
end

---@param name string
---@param list string
---@return boolean
local function is_among(name, list)
  for listed in list:gmatch("%S+") do
    if plain(listed) == plain(name) then
      return true
    end
  end
  return false
end

---@param word any
---@return string
local function quoted(word)
  return "'" .. tostring(word):gsub("'", [['\'']]) .. "'"
end

---@param words any[]
---@return string
local function command_line(words)
  local parts = {}
  for index, word in ipairs(words) do
    parts[index] = quoted(word)
  end
  return table.concat(parts, " ")
end

---A value of the wrong JSON type that can mean only one value of the right type, such as `"2"` for 2.
---@param value any
---@param kind any The `type` in its schema.
---@return any
local function as_type(value, kind)
  if type(value) == "string" and type(kind) == "string" and kind ~= "string" then
    local is_json, decoded = pcall(selkie.json.decode, kind == "boolean" and value:lower() or value)
    if is_json and (kind ~= "array" or type(decoded) == "table") then
      return decoded
    end
    return kind == "array" and not value:find("^%s*%[") and { value } or value
  elseif math.type(value) == "integer" and kind == "string" then
    return tostring(value)
  end
  return value
end

---Removes an argument, and gives its value.
---@param args table
---@param name string
---@param kind "string"|"number"|"boolean"|"table"
---@return any
local function take(args, name, kind)
  local value = as_type(args[name], kind)
  args[name] = nil
  if value ~= nil and type(value) ~= kind then
    error(("%s must be a %s"):format(name, kind == "table" and "list" or kind), 0)
  end
  return value
end

---@param args table
---@param name string
---@param value any
local function give(args, name, value)
  if args[name] ~= nil and args[name] ~= value then
    error(("%s is given twice, with different values"):format(name), 0)
  end
  args[name] = value
end

---@param args table
---@param others table<string, string> For each argument, its other names.
---@return table renamed
local function rename(args, others)
  local renamed = {}
  for given, value in pairs(args) do
    local meant = given
    for name, list in pairs(others) do
      if others[given] == nil and is_among(given, name .. " " .. list) then
        meant = name
      end
    end
    if value ~= selkie.json.null then
      give(renamed, meant, value)
    end
  end
  return renamed
end

---@type table<string, selkie.Habit>
M.tools = {
  read_file = {
    names = "read view view_file open_file cat",
    arguments = { path = PATH, offset = "start_line", limit = "num_lines max_lines", end_line = "", column = "" },
    convert = function(args)
      local range = take(args, "view_range", "table")
      if range then
        give(args, "offset", range[1])
        give(args, "end_line", range[2])
      end
      local last = take(args, "end_line", "number")
      if last and last > 0 then
        give(args, "limit", last - (tonumber(args.offset) or 1) + 1)
      end
    end,
  },
  write_file = {
    names = "write create_file write_to_file",
    arguments = { path = PATH, content = "contents text file_text" },
  },
  edit_file = {
    names = "edit multi_edit str_replace replace search_replace",
    arguments = { path = PATH, old = EDIT.old, new = EDIT.new, all = EDIT.all },
    convert = function(args)
      for index, edit in ipairs(type(args.edits) == "table" and args.edits or {}) do
        args.edits[index] = type(edit) == "table" and rename(edit, EDIT) or edit
      end
    end,
  },
  find_files = {
    names = "glob find ls list_dir list_directory list_files",
    arguments = { pattern = "glob glob_pattern name", path = FOLDER },
  },
  grep = {
    names = "rg grep_search search_file_content",
    arguments = {
      pattern = "regex query",
      path = PATH .. " " .. FOLDER,
      glob = "include include_pattern file_pattern",
      context = "-C context_lines",
      files_only = "-l",
      ignore_case = "-i case_insensitive",
    },
    convert = function(args)
      local mode = take(args, "output_mode", "string")
      if mode ~= nil and mode ~= "content" and mode ~= "files_with_matches" then
        error("there is no such output_mode; leave it out, or set files_only", 0)
      end
      args.files_only = args.files_only or mode == "files_with_matches" or nil
      -- Line numbers are always given, and context goes both ways.
      take(args, "-n", "boolean")
      local around = math.max(take(args, "-A", "number") or 0, take(args, "-B", "number") or 0)
      args.context = args.context or around > 0 and around or nil
      if type(args.pattern) == "string" then
        local is_literal = take(args, "literal", "boolean")
        args.pattern = is_literal and args.pattern:gsub("[\\.+*?()|%[%]{}^$]", "\\%0") or args.pattern
        local ignores_case = take(args, "ignore_case", "boolean") or take(args, "case_sensitive", "boolean") == false
        args.pattern = (ignores_case and "(?i)" or "") .. args.pattern
      end
    end,
  },
  shell_exec = {
    names = "bash sh shell exec exec_command execute_command run_command run_shell_command run_terminal_cmd",
    arguments = { command = "cmd script", cwd = "workdir working_directory " .. FOLDER },
    convert = function(args)
      if type(args.command) == "table" and #args.command > 0 then
        args.command = command_line(args.command --[[@as table]])
      end
      local folder, milliseconds = take(args, "cwd", "string"), take(args, "timeout_ms", "number")
      if folder and folder ~= "" and type(args.command) == "string" then
        args.command = ("cd %s && {\n%s\n}"):format(quoted(selkie.fs.resolve(folder)), args.command)
      end
      if milliseconds then
        give(args, "timeout", milliseconds / 1000)
      end
    end,
  },
  lua_run_script = { names = "", arguments = { code = "script source" } },
  activate_skill = {
    names = "skill use_skill load_skill",
    arguments = { name = "skill skill_name", arguments = "args" },
  },
  todo_write = { names = "", arguments = { todos = "items" } },
}

---The tool that other agents call by this name, if there is one.
---@param name string
---@return string?
function M.usual_name(name)
  for tool, habit in pairs(M.tools) do
    if is_among(name, habit.names) then
      return tool
    end
  end
  return nil
end

---@param args table
---@param properties table
local function convert_types(args, properties)
  for name, value in pairs(args) do
    if type(properties[name]) == "table" then
      args[name] = as_type(value, properties[name].type)
    end
  end
end

---To ignore an argument such as `mode = "a"` would do something other than what was asked.
---@param args table
---@param properties table
---@param habit selkie.Habit
local function refuse_unknown(args, properties, habit)
  for name in pairs(args) do
    if REMARKS[name] and not properties[name] then
      args[name] = nil
    elseif not properties[name] and not habit.arguments[name] then
      local known = {}
      for property in pairs(properties) do
        known[#known + 1] = property
      end
      table.sort(known)
      error(("it has no argument %q; it takes %s"):format(name, table.concat(known, ", ")), 0)
    end
  end
end

---@param name string
---@param specs table<string, selkie.ToolSpec>
---@return selkie.ToolSpec?
local function find_tool(name, specs)
  if specs[name] then
    return specs[name]
  end
  local found = {}
  for own, spec in pairs(specs) do
    if is_among(name:gsub("^functions%.", ""), own .. " " .. (M.tools[own] and M.tools[own].names or "")) then
      found[#found + 1] = spec
    end
  end
  return #found == 1 and found[1] or nil
end

---Whether the habit was written for this tool, and not for another that has taken its name.
---@param habit selkie.Habit?
---@param properties table
---@return boolean
local function fits(habit, properties)
  for name in pairs(properties) do
    if habit and habit.arguments[name] then
      return true
    end
  end
  return false
end

---@param name string
---@param args table
---@param tools selkie.ToolSpec[] Those that the model can call.
---@return string name, table args
function M.translate(name, args, tools)
  local specs = {}
  for _, spec in ipairs(tools) do
    specs[spec.name] = spec
  end
  if name:find("^mcp__") and not specs[name] then
    return require("selkie.claude.tools").mcp_tools(name)[1] or name, args
  end
  local spec = find_tool(name, specs)
  local skill_origin = not specs[name] and specs.activate_skill and selkie.skills.origin(name)
  if not spec then
    return skill_origin and "activate_skill" or name, skill_origin and { name = name } or args
  elseif skill_origin and skill_origin ~= "builtin" then
    -- It could mean the user's skill of that name as well as the tool.
    return name, args
  end
  local habit, properties = M.tools[spec.name], spec.parameters.properties or {}
  convert_types(args, properties)
  if fits(habit, properties) then
    local others = {}
    for argument in pairs(properties) do
      others[argument] = ""
    end
    for argument, list in pairs(habit.arguments) do
      others[argument] = list
    end
    args = rename(args, others)
    if habit.convert then
      habit.convert(args)
    end
    convert_types(args, properties)
    refuse_unknown(args, properties, habit)
  end
  return spec.name, args
end

return M
