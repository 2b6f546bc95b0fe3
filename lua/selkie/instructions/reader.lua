-- Reads instruction files and what they import, and gives no text twice.

local findings = require("selkie.findings")
local markdown = require("selkie.instructions.markdown")
local places = require("selkie.places")
local selkie = require("selkie")

local MAX_HOPS = 4
local MAX_IMPORT_BYTES = 256 * 1024
---A shorter paragraph, such as a heading, may well stand in two files with two meanings.
local SHORTEST_REPEAT = 80

---@class selkie.Reader
---@field sections { path: string, text: string }[]
---@field private seen table<string, boolean> Real paths, whole texts and paragraphs.
local Reader = {}
Reader.__index = Reader

---@param text string
---@return string
local function trimmed(text)
  return text:match("^%s*(.*%S)") or ""
end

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
  local whole, kept, fresh = trimmed(text), {}, {}
  if self.seen[whole] then
    return ""
  end
  for _, block in ipairs(markdown.blocks(text)) do
    local paragraph = trimmed(block.text)
    local is_comment = paragraph:find("^<!%-%-") and paragraph:find("-->", 1, true) == #paragraph - 2
    if not is_comment and not (self.seen[paragraph] and #paragraph >= SHORTEST_REPEAT and not block.is_code) then
      kept[#kept + 1], fresh[#fresh + 1] = block.text, paragraph
    end
  end
  for _, paragraph in ipairs(fresh) do
    self.seen[paragraph] = #paragraph >= SHORTEST_REPEAT or nil
  end
  self.seen[whole] = true
  return trimmed(table.concat(kept))
end

---Why a file may not be imported, if it may not.
---@param real string
---@param may_leave_project boolean
---@return string?
local function refusal(real, may_leave_project)
  local is_inside = places.is_below(real, selkie.folders.project[1]) and not real:find("/%.git/")
  if selkie.fs.guarded(real) then
    return "it is a secret, or a rule guards it"
  elseif not is_inside and not may_leave_project then
    return "it is outside the project; `selkie trust` allows that"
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
    local real = selkie.fs.resolve(named:find("^[/~]") and named or folder .. "/" .. named)
    if (selkie.fs.stat(real) or {}).kind == "file" and not self.seen[real] then
      local why_not = refusal(real, places.may_grant(from.path, from.owner))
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
