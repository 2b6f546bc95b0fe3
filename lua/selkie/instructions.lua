-- AGENTS.md, CLAUDE.md and .claude/rules: those that hold everywhere, and those for the files that are worked on.

local places = require("selkie.places")
local selkie = require("selkie")

local M = {}

---@alias selkie.PathRule { path: string, owner: string, body: string, globs: string[] }

---What holds everywhere, as it was last read.
---@type selkie.Reader?
local general
---The rules that hold only for some paths.
---@type selkie.PathRule[]
local path_rules = {}
---For each session, the folders and rules that have been looked at in this turn.
---@type table<selkie.Session, table<string, boolean>>
local visited = setmetatable({}, { __mode = "k" })
---For each session, what has been read for it in this turn.
---@type table<table, selkie.Reader>
local readers = setmetatable({}, { __mode = "k" })
local watches_compaction = false

---The instruction files that exist in a project's folder.
---@param folder string
---@return string[]
local function files_in(folder)
  local names = selkie.reads_claude_files() and { "AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md" }
  local paths = {}
  for _, name in ipairs(names or { "AGENTS.md" }) do
    local path = folder .. "/" .. name
    paths[#paths + 1] = selkie.fs.stat(path) and path or nil
  end
  return paths
end

---@param written any A list, or one string with commas outside braces.
---@return string[]
local function globs_of(written)
  local globs = {}
  for _, text in ipairs(type(written) == "table" and written or { written }) do
    local protected = (type(text) == "string" and text or ""):gsub("%b{}", function(braces)
      return (braces:gsub(",", "\0"))
    end)
    for glob in protected:gmatch("[^,%s\"'][^,\"']*") do
      globs[#globs + 1] = glob:gsub("%z", ","):gsub("%s+$", "")
    end
  end
  return globs
end

---@param reader selkie.Reader
---@param path string
---@param owner string
---@param conditional selkie.PathRule[] Gets the rule if it has `paths`.
local function add_rule(reader, path, owner, conditional)
  local fields, body = places.read_markdown(path, owner)
  local globs = globs_of(fields.paths)
  for _, glob in ipairs(globs) do
    if not pcall(selkie.fs.matches, path, glob) then
      require("selkie.findings").problem(("%s: %s is not a glob, so the rule holds everywhere"):format(path, glob))
      globs = {}
    end
  end
  if #globs > 0 then
    conditional[#conditional + 1] = { path = path, owner = owner, body = body, globs = globs }
  else
    reader:add(path, owner, body)
  end
end

---The files that hold everywhere, the most general first.
---@return { path: string, owner: string, is_rule: boolean? }[]
local function general_files()
  local files, claude = {}, places.claude()
  ---@param paths string[]
  ---@param owner string
  ---@param is_rule boolean?
  local function add(paths, owner, is_rule)
    for _, path in ipairs(paths) do
      files[#files + 1] = selkie.fs.stat(path) and { path = path, owner = owner, is_rule = is_rule } or nil
    end
  end
  add({ selkie.folders.config .. "/AGENTS.md", claude[1] and claude[1].folder .. "/CLAUDE.md" }, "user")
  for _, folder in ipairs(selkie.folders.project) do
    add(files_in(folder), "project")
  end
  for _, place in ipairs(claude) do
    local rules = place.folder .. "/rules"
    add(selkie.fs.stat(rules) and places.markdown_files({ rules })[1] or {}, place.owner, true)
  end
  return files
end

---Reads the files that hold everywhere.
---@return { path: string, text: string }[] sections
---@return selkie.PathRule[] path_rules
function M.read()
  local files, conditional = general_files(), {}
  local reader = #files > 0 and require("selkie.instructions.reader").new() or nil
  for _, file in ipairs(files) do
    ---@cast reader selkie.Reader
    if file.is_rule then
      local ok, reason = pcall(add_rule, reader, file.path, file.owner, conditional)
      if not ok then
        require("selkie.findings").problem(tostring(reason))
      end
    else
      reader:add_file(file.path, file.owner)
    end
  end
  general, path_rules = reader, conditional
  return reader and reader.sections or {}, conditional
end

---The text for the system prompt. It is asked for at the start of each turn.
---@param session selkie.Session
---@return string
function M.provide(session)
  visited[session] = nil
  local parts = {}
  for index, section in ipairs((M.read())) do
    parts[index] = require("selkie.instructions.reader").heading(section.path) .. section.text
  end
  return table.concat(parts, "\n\n")
end

---The history is what counts, since a session may have been resumed, rewound or compacted.
---@param session selkie.Session
---@param sections { path: string, text: string }[]
local function tell_untold(session, sections)
  if not watches_compaction then
    watches_compaction = true
    selkie.on("compaction", function(event)
      visited[event.session] = nil
    end)
  end
  local Reader, history = require("selkie.instructions.reader"), session:history()
  for _, section in ipairs(sections) do
    local note, is_told = Reader.heading(section.path) .. section.text, false
    for _, message in ipairs(history) do
      is_told = is_told
        or message.role == "user"
          and message.text:find(#section.text >= Reader.SHORTEST_REPEAT and section.text or note, 1, true) ~= nil
    end
    if not is_told then
      session:tell(note)
    end
  end
end

---Tells the model the instructions for a file that it works on: those of the folders above it, and the rules that
---name it.
---@param session selkie.Session
---@param path string
function M.visit(session, path)
  local real, root = selkie.fs.resolve(path), selkie.folders.project[1]
  local seen, files, rules = visited[session] or {}, {}, {}
  visited[session] = seen
  if not places.is_below(real, root) or real:find("/node_modules/", #root, true) then
    return
  end
  local folder = root
  for name in real:sub(#root + 2):gmatch("([^/]+)/") do
    folder = folder .. "/" .. name
    if not seen[folder] and not places.is_below(selkie.folders.workspace, folder) then
      seen[folder] = true
      local found = files_in(folder)
      table.move(found, 1, #found, #files + 1, files)
    end
  end
  for _, rule in ipairs(path_rules) do
    for _, glob in ipairs(rule.globs) do
      if not seen[rule.path] and selkie.fs.matches(real, glob) then
        seen[rule.path], rules[#rules + 1] = true, rule
      end
    end
  end
  if #files + #rules == 0 then
    return
  end
  local reader = readers[seen] or require("selkie.instructions.reader").new(general)
  readers[seen], reader.sections = reader, {}
  for _, file in ipairs(files) do
    if not selkie.fs.guarded(file) then
      reader:add_file(file, "project")
    end
  end
  for _, rule in ipairs(rules) do
    reader:add(rule.path, rule.owner, rule.body)
  end
  tell_untold(session, reader.sections)
end

return M
