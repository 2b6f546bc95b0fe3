-- Reads instruction files and what they import, and gives no text twice.

local findings = require("selkie.findings")
local markdown = require("selkie.instructions.markdown")
local places = require("selkie.places")
local selkie = require("selkie")
local strings = require("selkie.strings")

local MAX_HOPS = 4
local MAX_IMPORT_BYTES = 256 * 1024
---A shorter paragraph, such as a heading, may well stand in two files with two meanings.
local SHORTEST_REPEAT = 80

---@class selkie.Reader
---@field sections { path: string, text: string }[]
---@field private seen table<string, boolean> Real paths, whole texts and paragraphs.
local Reader = {}
Reader.__index = Reader
Reader.SHORTEST_REPEAT = SHORTEST_REPEAT

---@param path string
---@return string
function Reader.heading(path)
  return ("Instructions from %s:\n"):format(path)
end

---@param earlier selkie.Reader? What this one has read is not given again.
---@return selkie.Reader
function Reader.new(earlier)
  return setmetatable({ sections = {}, seen = setmetatable({}, { __index = earlier and earlier.seen }) }, Reader)
end

---@private
---@param text string
---@return string
function Reader:without_repeats(text)
  local whole, kept, fresh = strings.trim(text), {}, {}
  if self.seen[whole] then
    return ""
  end
  for _, block in ipairs(markdown.blocks(text)) do
    local paragraph = strings.trim(block.text)
    local is_comment = paragraph:find("^<!%-%-") and paragraph:find("-->", 1, true) == #paragraph - 2
    if not is_comment and not (self.seen[paragraph] and #paragraph >= SHORTEST_REPEAT and not block.is_code) then
      kept[#kept + 1], fresh[#fresh + 1] = block.text, paragraph
    end
  end
  for _, paragraph in ipairs(fresh) do
    self.seen[paragraph] = #paragraph >= SHORTEST_REPEAT or nil
  end
  self.seen[whole] = true
  return strings.trim(table.concat(kept))
end

---Whether a path, as it is written, stays in the project.
---@param path string
---@return boolean
local function is_written_inside(path)
  local steps
  path = path:gsub("/%.%f[/]", "")
  repeat
    path, steps = path:gsub("/[^/]+/%.%./", "/", 1)
  until steps == 0
  return places.is_in_project(path)
end

---Why a file may not be imported, if it may not.
---@param path string
---@param from { path: string, owner: string }
---@return string?
local function refusal(path, from)
  local real = selkie.fs.resolve(path)
  local leaves = not places.is_in_project(real)
  if selkie.fs.guarded(real) then
    return "it is a secret, or a rule guards it"
  elseif leaves and is_written_inside(path) then
    -- Trust covers the words of the import, and the model can change where a link leads.
    return "it is a link that leads out of the project; import the file by its real path"
  elseif leaves and not places.may_grant(from.path, from.owner) then
    return "it is outside the project. `selkie trust` allows that in a top-level instruction file or in .claude"
  elseif selkie.fs.stat(real).size > MAX_IMPORT_BYTES then
    return ("it is larger than %d KiB"):format(MAX_IMPORT_BYTES // 1024)
  end
  return nil
end

---Adds the files that a text names with `@`. A word that names no file, such as a person's handle, is left alone.
---@param text string
---@param from { path: string, owner: string } The file that holds the text.
---@param folder string Where relative paths start.
---@param hops integer?
function Reader:import(text, from, folder, hops)
  for _, named in ipairs((hops or 0) < MAX_HOPS and markdown.imports(text) or {}) do
    local path = named:find("^[/~]") and named or folder .. "/" .. named
    local real = selkie.fs.resolve(path)
    if (selkie.fs.stat(real) or {}).kind == "file" and not self.seen[real] then
      local why_not = refusal(path, from)
      local imported = not why_not and selkie.fs.text(real) or ""
      why_not = why_not or imported:find("\0", 1, true) and "it is not text"
      if why_not then
        findings.problem(("%s: @%s is left out, because %s"):format(findings.short(from.path), named, why_not))
      else
        local owner = places.is_below(real, selkie.folders.project[1]) and "project" or "user"
        self:add(real, owner, imported, (hops or 0) + 1)
      end
    end
  end
end

---@param path string
---@param owner string
---@param text string
---@param hops integer?
function Reader:add(path, owner, text, hops)
  local real = selkie.fs.resolve(path)
  if self.seen[real] then
    return
  end
  self.seen[real] = true
  local fresh = self:without_repeats(text)
  -- A file that only points to others has nothing to say itself.
  if fresh:gsub("@%S+", ""):find("%S") then
    self.sections[#self.sections + 1] = { path = path, text = fresh }
  end
  self:import(fresh, { path = path, owner = owner }, real:match("^(.*)/"), hops)
end

---Adds a file if it exists. One that cannot be read is reported.
---@param path string
---@param owner string
function Reader:add_file(path, owner)
  local ok, reason = pcall(function()
    if selkie.fs.stat(path) then
      self:add(path, owner, places.read(path, owner))
    end
  end)
  if not ok then
    findings.problem(tostring(reason))
  end
end

return Reader
