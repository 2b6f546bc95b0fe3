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

---@param content string
---@param old string
---@return integer[] starts Overlapping ones too, since those make an edit ambiguous.
local function occurrences(content, old)
  local starts, start = {}, content:find(old, 1, true)
  while start do
    starts[#starts + 1] = start
    start = content:find(old, start + 1, true)
  end
  return starts
end

---@param text string
---@param ending string
---@return string
local function with_endings(text, ending)
  return (text:gsub("\r?\n", ending))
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
  -- The model writes LF, whatever the file has.
  local starts, old = {}, args.old
  for _, form in ipairs({ args.old, with_endings(args.old, "\r\n"), with_endings(args.old, "\n") }) do
    if #starts == 0 then
      old, starts = form, occurrences(content, form)
    end
  end
  local line_end = content:find("\n", starts[1], true) or content:find("\n", 1, true)
  local is_crlf = line_end and line_end > 1 and content:byte(line_end - 1) == 13
  local new = with_endings(args.new, is_crlf and "\r\n" or "\n")
  if is_crlf and old:find("^\n") then
    -- The match begins in the middle of a line ending.
    old = "\r" .. old
    starts = occurrences(content, old)
  end
  if #starts == 0 then
    error(
      ("old was not found in %s; nothing was changed. Read the file and copy the text exactly"):format(args.path),
      0
    )
  elseif #starts > 1 and not args.all then
    error(
      ("old occurs %d times in %s; nothing was changed. Give more of the text around it, or set all"):format(
        #starts,
        args.path
      ),
      0
    )
  elseif new:find("[\128-\255]") and not utf8.len(content) then
    error(args.path .. " is not in UTF-8, so only ASCII can be written into it; nothing was changed", 0)
  end
  local parts, from = {}, 1
  for _, start in ipairs(starts) do
    if start >= from then
      parts[#parts + 1], from = content:sub(from, start - 1), start + #old
    end
  end
  parts[#parts + 1] = content:sub(from)
  local edited = table.concat(parts, new)
  if #content <= MAX_DIFFED then
    return selkie.text.diff(content, edited), edited, #parts - 1
  end
  local before, after = parts[1]:sub(-AROUND), parts[2]:sub(1, AROUND)
  local diff = selkie.text.diff(before .. old .. after, before .. new .. after):gsub("@@.-@@", "@@ ... @@")
  return diff, edited, #parts - 1
end

return M
