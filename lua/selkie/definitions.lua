-- Finds the Markdown files that define commands and sub-agents. Only the ones that are needed get read.

local places = require("selkie.places")
local selkie = require("selkie")
local strings = require("selkie.strings")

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

---The folders to look in: the user's, those of packages, and then the project's.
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
  return table.move(projects, 1, #projects, #users + 1, users)
end

---@param path string
---@param folder string
---@param kind "commands"|"agents"
---@return string
local function name_of(path, folder, kind)
  local name = (path == folder and path:match("^.*/(.*)") or path:sub(#folder + 2)):sub(1, -#".md" - 1)
  return ((kind == "agents" and name:match("^.*/(.*)") or name):gsub("/", ":"):gsub("[%s%c]", "-"))
end

---@param definition selkie.Definition
---@return string
function M.source_of(definition)
  return definition.package and definition.package.name or definition.owner
end

---Gives a definition its name. Of two with one name, the later gets its source in front, unless it is a trusted
---project's.
---@param definition selkie.Definition
---@param by_name table<string, selkie.Definition>
local function claim_name(definition, by_name)
  local holder, loser = by_name[definition.name], definition
  if holder and holder.owner ~= "project" and definition.owner == "project" and selkie.fs.trusted(definition.path) then
    by_name[definition.name], loser = definition, holder
  end
  while by_name[loser.name] do
    loser.name = M.source_of(loser) .. ":" .. loser.name
  end
  by_name[loser.name] = loser
end

---All definitions of a kind, named by their paths.
---@param kind "commands"|"agents"
---@return selkie.Definition[]
function M.list(kind)
  local searched, paths, definitions, by_name = folders(kind), {}, {}, {}
  for index, folder in ipairs(searched) do
    paths[index] = folder.path
  end
  for index, files in ipairs(places.markdown_files(paths)) do
    local folder = searched[index]
    for _, path in ipairs(files) do
      if path:sub(-#"/README.md") ~= "/README.md" then
        local name = name_of(path, folder.path, kind)
        definitions[#definitions + 1] = { name = name, path = path, owner = folder.owner, package = folder.package }
        claim_name(definitions[#definitions], by_name)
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
    if definition.name == name or M.source_of(definition) .. ":" .. definition.name == name then
      return definition
    end
    if definition.name:sub(-#name - 1) == ":" .. name then
      near[#near + 1] = definition
    end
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
  definition.fields, definition.body = fields, strings.trim(body)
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
