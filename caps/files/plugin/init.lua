local selkie = require("selkie")

local IMAGES = { png = true, jpg = true, jpeg = true, gif = true, webp = true }
---Room that a page leaves for the note that says how to go on.
local NOTE_BYTES = 200
local MAX_DIFFED = 256 * 1024

local tools = {}

---@param number number?
---@return integer?
local function positive(number)
  return number and math.floor(math.min(math.max(number, 1), 1e15))
end

---@param args { path: string, offset: integer?, limit: integer?, column: integer? }
---@param call selkie.Call
function tools.read_file(args, call)
  if IMAGES[(args.path:match("%.(%a+)$") or ""):lower()] then
    return { output = "The image " .. args.path, images = { selkie.fs.image(args.path) } }
  end
  local page = selkie.fs.page(args.path, {
    line = positive(args.offset) or 1,
    column = args.column,
    lines = positive(args.limit),
    bytes = call.limit - NOTE_BYTES,
  })
  if not page.next then
    return page.text
  elseif call.whole and not args.limit then
    error(("%s is larger than the limit of %d MiB; give offset and limit"):format(args.path, call.limit >> 20), 0)
  elseif page.next.column > 1 then
    return ("%s\n[The line goes on: read again with offset=%d and column=%d.]"):format(
      page.text,
      page.next.line,
      page.next.column
    )
  end
  return ("%s[There is more: read again with offset=%d.]"):format(page.text, page.next.line)
end

---@param args { path: string, content: string }
---@return string diff
local function preview_write(args)
  local old = selkie.fs.stat(args.path)
  if #args.content > MAX_DIFFED or old and old.size > MAX_DIFFED then
    return ("%d bytes in place of %d"):format(#args.content, old and old.size or 0)
  end
  return selkie.text.diff(old and selkie.fs.read(args.path) or "", args.content)
end

---@param args { path: string, content: string }
function tools.write_file(args)
  local diff = preview_write(args)
  selkie.fs.write(args.path, args.content)
  return { output = ("Wrote %d bytes to %s."):format(#args.content, args.path), diff = diff }
end

---@param args { path: string, old: string, new: string, all: boolean? }
function tools.edit_file(args)
  local edited = selkie.fs.edit(args.path, args.old, args.new, { all = args.all })
  return {
    output = ("Edited %s%s."):format(args.path, edited.count > 1 and (" in %d places"):format(edited.count) or ""),
    diff = edited.diff,
  }
end

---As many lines as fit, and how many did not.
---@generic T
---@param found { items: T[], total: integer }
---@param line fun(item: T): string
---@param call selkie.Call
---@return string
local function listing(found, line, call)
  local lines, room = {}, call.limit
  for index, item in ipairs(found.items) do
    lines[index] = line(item)
    room = room - #lines[index] - 1
    if room < NOTE_BYTES then
      lines[index] = nil
      break
    end
  end
  if #lines < found.total and call.whole then
    error(("%d matches are too many to list; narrow the search"):format(found.total), 0)
  elseif #lines < found.total then
    lines[#lines + 1] = ("[%d more are left out; narrow the search.]"):format(found.total - #lines)
  end
  return found.total > 0 and table.concat(lines, "\n")
    or "No matches. Secrets, binary files and what git ignores are left out; give path to look in an ignored folder."
end

---@param args { pattern: string, path: string? }
---@param call selkie.Call
function tools.find_files(args, call)
  return listing(selkie.fs.find(args.pattern, { path = args.path, limit = call.limit // 50 }), tostring, call)
end

---@param args { pattern: string, path: string?, glob: string? }
---@param call selkie.Call
function tools.grep(args, call)
  local found = selkie.fs.grep(args.pattern, {
    path = args.path,
    glob = args.glob,
    limit = call.limit // 200,
    width = call.whole and call.limit or nil,
  })
  return listing(found, function(match)
    return ("%s:%d:%s"):format(match.path, match.line, match.text)
  end, call)
end

local M = require("selkie.plugin")(tools)

function M.preview(tool, args)
  if tool == "write_file" then
    return args.path .. "\n" .. preview_write(args)
  elseif tool == "edit_file" then
    return args.path .. "\n" .. selkie.fs.edit(args.path, args.old, args.new, { all = args.all, dry_run = true }).diff
  end
  return args.path
end

return M
