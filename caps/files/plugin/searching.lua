-- find_files and grep.

local missing = require("missing")
local selkie = require("selkie")

local M = {}

---Room that a listing leaves for its notes.
local NOTE_BYTES = 400
local MAX_BINARY_NAMED = 3
local LEFT_OUT = "Secrets and untracked files that git ignores are left out; give path to look in an ignored folder."

---@alias files.GrepArgs { pattern: string, path: string?, glob: string?, context: integer?, files_only: boolean? }

---As many lines as fit, and how many matches did not.
---@param found selkie.Found
---@param line fun(item: any, index: integer): string
---@param call selkie.Call
---@return string[]
local function listing(found, line, call)
  local lines, room, matches = {}, call.limit, 0
  for index, item in ipairs(found.items) do
    local text = line(item, index)
    room = room - #text - 1
    if room < NOTE_BYTES then
      break
    end
    lines[index], matches = text, matches + (item.context and 0 or 1)
  end
  if matches < found.total and call.whole then
    error(("%d matches are too many to list; narrow the search"):format(found.total), 0)
  elseif matches < found.total then
    lines[#lines + 1] = ("[%d more are left out; narrow the search.]"):format(found.total - matches)
  end
  return lines
end

---@param path string?
---@return string
function M.outline(path)
  local tree = selkie.fs.tree({ path = path, tool = "find_files" })
  if tree.cut then
    table.insert(tree.items, "[There are more; find_files with a pattern finds them.]")
  end
  return #tree.items > 0 and table.concat(tree.items, "\n") or "Nothing. " .. LEFT_OUT
end

---@param args { pattern: string?, path: string? }
---@param call selkie.Call
function M.find_files(args, call)
  local path, pattern = args.path ~= "" and args.path or nil, args.pattern ~= "" and args.pattern or nil
  local place = missing.stat(path or ".")
  if not pattern and not call.whole and place and place.kind == "folder" then
    return M.outline(path)
  end
  local found = selkie.fs.find(pattern or "*", { path = path, limit = call.limit // 50 })
  if found.total == 0 then
    local lead = pattern and not call.whole and require("leads").after_find(pattern, path)
    return "No matches. " .. (lead or ("The pattern is a glob for file names; grep finds text. " .. LEFT_OUT))
  end
  return table.concat(listing(found, tostring, call), "\n")
end

---A `path` such as `src/*.rs` that names nothing is meant as the glob.
---@param args files.GrepArgs
---@return string? path, string? glob
local function where(args)
  local path, glob = args.path ~= "" and args.path or nil, args.glob ~= "" and args.glob or nil
  if not path or selkie.fs.stat(path) or not path:find("[*?{]") then
    return path, glob
  end
  local inside, real = selkie.folders.workspace .. "/", selkie.fs.resolve(path)
  if glob or real:sub(1, #inside) ~= inside then
    error("path must be a file or a folder; put the pattern for file names in glob", 0)
  end
  return nil, real:sub(#inside + 1)
end

---@param lines selkie.FoundLine[]
---@param args files.GrepArgs
---@return fun(line: selkie.FoundLine, index: integer): string
local function formatter(lines, args)
  return function(line, index)
    if args.files_only then
      return line.path
    end
    local before, mark = lines[index - 1], line.context and "-" or ":"
    local follows_gap = (args.context or 0) > 0 and before and (before.path ~= line.path or before.line < line.line - 1)
    return ("%s%s%s%d%s%s"):format(follows_gap and "--\n" or "", line.path, mark, line.line, mark, line.text)
  end
end

---@param args files.GrepArgs
---@param call selkie.Call
function M.grep(args, call)
  local path, glob = where(args)
  missing.stat(path or ".")
  local found = selkie.fs.grep(args.pattern, {
    path = path,
    glob = glob,
    limit = call.limit // 200,
    width = call.whole and call.limit or nil,
    context = not args.files_only and math.max(args.context or 0, 0) or nil,
    first_only = args.files_only,
  })
  local lines = listing(found, formatter(found.items, args), call)
  if found.binary and (not call.whole or #lines == 0) then
    local names = require("selkie.project").list(found.binary, MAX_BINARY_NAMED)
    lines[#lines + 1] = ("[Matches in binary data are not shown: %s]"):format(names)
  end
  if #lines == 0 then
    local lead = not call.whole and require("leads").after_grep(args.pattern, path, glob)
    return "No matches. " .. (lead or LEFT_OUT)
  end
  return table.concat(lines, "\n")
end

return M
