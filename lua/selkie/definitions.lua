-- Finds the Markdown files that define commands and sub-agents. Only the ones that are needed get read.

local places = require("selkie.places")
local selkie = require("selkie")

local M = {}

---@class selkie.Definition
---@field name string
---@field path string
---@field owner "user"|"project"|"package"
---@field public package selkie.Package?
---@field is_skill boolean?
---@field fields table? Its frontmatter, once it has been read.
---@field body string?
---@field description string?

---The folders to look in, the winning one first. A project that is not trusted cannot take over a name of the user's.
---@param kind "commands"|"agents"
---@return { path: string, owner: string, package: selkie.Package? }[]
local function folders(kind)
  local all = { { folder = selkie.folders.config, owner = "user" } }
  for _, root in ipairs(selkie.folders.project) do
    all[#all + 1] = { folder = root .. "/.selkie", owner = "project" }
  end
  for _, place in ipairs(places.claude()) do
    all[#all + 1] = place
  end
  local users, projects = {}, {}
  for _, place in ipairs(all) do
    local path = place.folder .. "/" .. kind
    if selkie.fs.stat(path) then
      table.insert(place.owner == "user" and users or projects, { path = path, owner = place.owner })
    end
  end
  for _, package in ipairs(selkie.packages()) do
    for _, path in ipairs(package[kind]) do
      users[#users + 1] = { path = path, owner = "package", package = package }
    end
  end
  local ordered = {}
  for _, folder in ipairs(projects) do
    table.insert(#users > 0 and selkie.fs.trusted(folder.path) and ordered or users, folder)
  end
  return table.move(users, 1, #users, #ordered + 1, ordered)
end

---All definitions of a kind, named by their paths. One whose name is taken has its source in front.
---@param kind "commands"|"agents"
---@return selkie.Definition[]
function M.list(kind)
  local definitions, is_taken = {}, {}
  for _, folder in ipairs(folders(kind)) do
    for _, path in ipairs(places.markdown_files(folder.path)) do
      local name = (path == folder.path and path:match("[^/]*$") or path:sub(#folder.path + 2)):sub(1, -#".md" - 1)
      name = (kind == "agents" and name:match("[^/]*$") or name):gsub("/", ":"):gsub("[%s%c]", "-")
      while is_taken[name] do
        name = (folder.package and folder.package.name or folder.owner) .. ":" .. name
      end
      if name:match("[^:]*$") ~= "README" then
        is_taken[name] = true
        definitions[#definitions + 1] = { name = name, path = path, owner = folder.owner, package = folder.package }
      end
    end
  end
  return definitions
end

---By its name, by that with its source in front, or by the last part of its name if only one has that.
---@param kind "commands"|"agents"
---@param name string
---@return selkie.Definition?
function M.find(kind, name)
  local near = {}
  for _, definition in ipairs(M.list(kind)) do
    local source = definition.package and definition.package.name or definition.owner
    if definition.name == name or source .. ":" .. definition.name == name then
      return definition
    end
    near[#near + 1] = definition.name:match("[^:]*$") == name and definition or nil
  end
  return #near == 1 and near[1] or nil
end

---Fills in its fields, body and description. An error names the file and the line.
---@param definition selkie.Definition
---@return selkie.Definition
function M.read(definition)
  local fields, body, faults = places.read_markdown(definition.path, definition.owner)
  for _, fault in ipairs(faults) do
    -- Prose that is not valid YAML is taken as it stands, but a list that limits tools must not be misread.
    if fault.key == "tools" or fault.key:find("^disallowed") then
      error(("%s:%d: %s"):format(definition.path, fault.line, fault.message), 0)
    end
  end
  local description = type(fields.description) == "string" and fields.description or body:match("[^#%s][^\n]*") or ""
  definition.fields, definition.body = fields, body:match("^%s*(.*%S)") or ""
  definition.description = description:gsub("[%s%c]+", " "):gsub(" $", "")
  return definition
end

---All that can be read. The others are reported.
---@param definitions selkie.Definition[]
---@return selkie.Definition[]
function M.read_all(definitions)
  local readable = {}
  for _, definition in ipairs(definitions) do
    local ok, reason = pcall(M.read, definition)
    if ok then
      readable[#readable + 1] = definition
    else
      require("selkie.findings").problem(tostring(reason))
    end
  end
  return readable
end

return M
