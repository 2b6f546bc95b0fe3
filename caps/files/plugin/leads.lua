-- Where else to look, for a model whose call found nothing or covered only part of the project. A lead names files
-- and shows none of their text. It leaves out what rules keep from the tool that it points to.

local list = require("selkie.project").list
local selkie = require("selkie")

local M = {}

local MAX_NAMED = 5

---@param pattern string
---@param options selkie.GrepOptions
---@param other_than string? A path to leave out.
---@return string? names
local function files_with(pattern, options, other_than)
  options.first_only, options.tool = true, "grep"
  local is_valid, found = pcall(selkie.fs.grep, pattern, options)
  local paths, left_out = {}, other_than and selkie.fs.resolve(other_than)
  for _, line in ipairs(is_valid and found.items or {}) do
    if not left_out or selkie.fs.resolve(line.path) ~= left_out then
      paths[#paths + 1] = line.path
    end
  end
  return #paths > 0 and list(paths, MAX_NAMED) or nil
end

---@param pattern string
---@param options selkie.FindOptions
---@return string? names
local function files_named(pattern, options)
  options.tool = "find_files"
  local is_valid, found = pcall(selkie.fs.find, pattern, options)
  return is_valid and found.total > 0 and list(found.items, MAX_NAMED) or nil
end

---For a glob that matched no name. One without wildcards may be part of a name, or text.
---@param glob string
---@param path string?
---@return string?
function M.after_find(glob, path)
  if not glob:find("^[%w_.-]+$") then
    return nil
  end
  local named = files_named("*" .. glob .. "*", { path = path })
  if named then
    return ("These files have it in their names: %s."):format(named)
  end
  local holding = files_with((glob:gsub("%.", "\\.")), { path = path })
  return holding and ("That text occurs in %s. Call grep with the same pattern to see the lines."):format(holding)
end

---For a regex that matched no line.
---@param pattern string
---@param path string?
---@param glob string?
---@return string?
function M.after_grep(pattern, path, glob)
  local in_any_case = files_with(pattern, { path = path, glob = glob, ignore_case = true })
  if in_any_case then
    return ("With (?i) in front, it matches in %s."):format(in_any_case)
  end
  local name = pattern:gsub("\\%.", "."):match("^[%w_-]*%.[%w_.-]+")
  local named = name and files_named("*" .. name, { path = path })
  return named and ("grep looks inside files. These files have that name: %s."):format(named)
end

---For an edit that replaced a name throughout one file.
---@param name string
---@param path string
---@return string?
function M.after_renaming(name, path)
  local others = name:find("^[%a_][%w_][%w_]+$") and files_with("\\b" .. name .. "\\b", {}, path)
  return others and ("%s still occurs in %s. Edit those too, if the task covers them."):format(name, others) or nil
end

return M
