local selkie = require("selkie")

local IMAGES = { png = true, jpg = true, jpeg = true, gif = true, webp = true }
---Room that a page leaves for the note that says how to go on.
local NOTE_BYTES = 200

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
function tools.write_file(args)
  local diff = require("change").write(args)
  selkie.fs.write(args.path, args.content)
  return { output = ("Wrote %d bytes to %s."):format(#args.content, args.path), diff = diff }
end

---@param args { path: string, old: string, new: string, all: boolean? }
function tools.edit_file(args)
  local diff, content, count = require("change").edit(args)
  selkie.fs.write(args.path, content)
  return {
    output = ("Edited %s%s."):format(args.path, count > 1 and (" in %d places"):format(count) or ""),
    diff = diff,
  }
end

---As many lines as fit, and how many did not.
---@generic T
---@param found { items: T[], total: integer }
---@param line fun(item: T): string
---@param room integer
---@return string
local function listing(found, line, room)
  local lines = {}
  for index, item in ipairs(found.items) do
    lines[index] = line(item)
    room = room - #lines[index] - 1
    if room < NOTE_BYTES then
      lines[index] = nil
      break
    end
  end
  if #lines < found.total then
    lines[#lines + 1] = ("[%d more are left out; narrow the search.]"):format(found.total - #lines)
  end
  return found.total > 0 and table.concat(lines, "\n")
    or "No matches. Secrets, binary files and what git ignores are left out; give path to look in an ignored folder."
end

---@param args { pattern: string, path: string? }
---@param call selkie.Call
function tools.find_files(args, call)
  return listing(selkie.fs.find(args.pattern, { path = args.path, limit = call.limit // 50 }), tostring, call.limit)
end

---@param args { pattern: string, path: string?, glob: string? }
---@param call selkie.Call
function tools.grep(args, call)
  local found = selkie.fs.grep(args.pattern, { path = args.path, glob = args.glob, limit = call.limit // 200 })
  return listing(found, function(match)
    return ("%s:%d:%s"):format(match.path, match.line, match.text)
  end, call.limit)
end

local M = require("selkie.plugin")(tools)

function M.preview(tool, args)
  local change = require("change")[tool:match("^(%a+)_file$") or ""]
  return change and args.path .. "\n" .. change(args) or args.path
end

return M
