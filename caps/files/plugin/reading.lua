-- read_file: text in pages, pictures, PDFs and folders.

local missing = require("missing")
local seen = require("seen")
local selkie = require("selkie")

local M = {}

local IMAGES = { png = true, jpg = true, jpeg = true, gif = true, webp = true }
---Room that a page leaves for the note that says how to go on.
local NOTE_BYTES = 200
local MAX_PDF = 100 << 20

---@alias files.ReadArgs { path: string, offset: integer?, limit: integer?, column: integer? }

---@param number number?
---@return integer?
local function positive(number)
  return number and math.floor(math.min(math.max(number, 1), 1e15))
end

---Here `offset` and `limit` count pages.
---@param args files.ReadArgs
---@param call selkie.Call
---@return string
local function read_pdf(args, call)
  local pages, first = selkie.text.pdf(selkie.fs.read(args.path)), positive(args.offset) or 1
  if first > #pages then
    error(("%s has only %d pages; in a PDF, offset and limit count pages"):format(args.path, #pages), 0)
  end
  local parts, room = {}, call.limit - NOTE_BYTES
  for number = first, math.min(#pages, first + (positive(args.limit) or #pages) - 1) do
    local text = pages[number]:find("%S") and pages[number]:gsub("^\n+", "") or "[No text. It may be a scan.]"
    room = room - #text - 30
    if room < 0 and #parts > 0 and not call.whole then
      break
    end
    parts[#parts + 1] = ("[Page %d of %d]\n%s"):format(number, #pages, text)
  end
  if first + #parts <= #pages then
    parts[#parts + 1] = ("[There is more: read again with offset=%d.]"):format(first + #parts)
  end
  return table.concat(parts, "\n\n")
end

---@param args files.ReadArgs
---@param call selkie.Call
---@param file selkie.Stat?
---@return string
local function read_text(args, call, file)
  local from = { line = positive(args.offset) or 1, column = positive(args.column) or 1 }
  local page = selkie.fs.page(args.path, {
    line = from.line,
    column = from.column,
    lines = positive(args.limit),
    bytes = call.limit - NOTE_BYTES,
  })
  if page.next and call.whole and not args.limit then
    error(("%s is larger than the limit of %d MiB; give offset and limit"):format(args.path, call.limit >> 20), 0)
  end
  seen.note_page(call, args.path, file, from, page.next)
  if not page.next then
    return page.text
  elseif page.next.column > 1 then
    local note = "%s\n[The line goes on: read again with offset=%d and column=%d.]"
    return note:format(page.text, page.next.line, page.next.column)
  end
  return ("%s[There is more: read again with offset=%d.]"):format(page.text, page.next.line)
end

---@param args files.ReadArgs
---@param call selkie.Call
function M.read_file(args, call)
  local file, ending = missing.stat(args.path), (args.path:match("%.(%a+)$") or ""):lower()
  if not file then
    -- Reading it gives the system's error.
    return read_text(args, call, nil)
  elseif file.kind == "folder" and not call.whole then
    return ("%s is a folder. It holds:\n%s"):format(args.path, require("searching").outline(args.path))
  elseif IMAGES[ending] then
    return { output = "The image " .. args.path, images = { selkie.fs.image(args.path) } }
  elseif ending == "pdf" and file.size > MAX_PDF then
    error(("%s is larger than the limit of %d MiB for a PDF"):format(args.path, MAX_PDF >> 20), 0)
  elseif ending == "pdf" then
    return read_pdf(args, call)
  end
  return read_text(args, call, file)
end

return M
