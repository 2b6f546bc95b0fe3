-- Works out what a write or an edit would make of a file, without making it.

local selkie = require("selkie")

local MAX_DIFFED = 256 * 1024
---Bytes shown on each side of an edit in a file too large to compare whole.
local AROUND = 200

local M = {}

---@param args { path: string, content: string }
---@return string diff
function M.write(args)
  local old = selkie.fs.stat(args.path)
  if #args.content > MAX_DIFFED or old and old.size > MAX_DIFFED then
    return ("%d bytes in place of %d"):format(#args.content, old and old.size or 0)
  end
  return selkie.text.diff(old and selkie.fs.read(args.path) or "", args.content)
end

---@param text string
---@param ending string
---@return string
local function with_endings(text, ending)
  return (text:gsub("\r?\n", ending))
end

---Where `old` is, with either line ending: the model writes LF, whatever the file has.
---@param content string
---@param old string
---@return { from: integer, to: integer }[] places In order. Overlapping ones too, since those make an edit ambiguous.
local function occurrences(content, old)
  local places, seen = {}, {}
  for form in pairs({ [old] = true, [with_endings(old, "\r\n")] = true, [with_endings(old, "\n")] = true }) do
    local from, to = content:find(form, 1, true)
    while from do
      -- A match may begin in the middle of a line ending.
      local start = from > 1 and content:find("^\r\n", from - 1) or from
      places[#places + 1], seen[start] = not seen[start] and { from = start, to = to } or nil, true
      from, to = content:find(form, from + 1, true)
    end
  end
  table.sort(places, function(a, b)
    return a.from < b.from
  end)
  return places
end

---@param content string
---@param places { from: integer, to: integer }[]
---@param new string Gets the ending of the line that each place is on.
---@return string[] parts What is kept and what is put in, by turns.
local function replaced(content, places, new)
  local forms = { [true] = with_endings(new, "\r\n"), [false] = with_endings(new, "\n") }
  local parts, rest, line_end, is_crlf = {}, 1, 0, false
  for _, place in ipairs(places) do
    if place.from > line_end then
      line_end = content:find("\n", place.from, true) or #content + 1
      local ending = line_end <= #content and line_end or content:find("\n", 1, true)
      is_crlf = ending ~= nil and ending > 1 and content:byte(ending - 1) == 13
    end
    if place.from >= rest then
      table.insert(parts, content:sub(rest, place.from - 1))
      table.insert(parts, forms[is_crlf])
      rest = place.to + 1
    end
  end
  table.insert(parts, content:sub(rest))
  return parts
end

---Works on bytes, so whatever the edit does not touch stays as it is, in any encoding.
---@param args { path: string, old: string, new: string, all: boolean? }
---@return string diff, string content, integer count
function M.edit(args)
  local content = selkie.fs.read(args.path)
  if args.old == "" then
    error("old is empty; write_file makes a new file", 0)
  elseif content:find("^\255\254") or content:find("^\254\255") then
    error(args.path .. " is in UTF-16, which edit_file would damage; nothing was changed", 0)
  end
  local places = occurrences(content, args.old)
  if #places == 0 then
    error(
      ("old was not found in %s; nothing was changed. Read the file and copy the text exactly"):format(args.path),
      0
    )
  elseif #places > 1 and not args.all then
    error(
      ("old occurs %d times in %s; nothing was changed. Give more of the text around it, or set all"):format(
        #places,
        args.path
      ),
      0
    )
  elseif args.new:find("[\128-\255]") and not utf8.len(content) then
    error(args.path .. " is not in UTF-8, so only ASCII can be written into it; nothing was changed", 0)
  end
  local parts = replaced(content, places, args.new)
  local edited, count = table.concat(parts), #parts // 2
  if #content <= MAX_DIFFED then
    return selkie.text.diff(content, edited), edited, count
  end
  local before, old, after = parts[1]:sub(-AROUND), content:sub(places[1].from, places[1].to), parts[3]:sub(1, AROUND)
  local diff = selkie.text.diff(before .. old .. after, before .. parts[2] .. after):gsub("@@.-@@", "@@ ... @@")
  return diff, edited, count
end

return M
