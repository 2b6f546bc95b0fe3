-- write_file and edit_file.

local missing = require("missing")
local seen = require("seen")
local selkie = require("selkie")

local M = {}

local MAX_DIFFED = 256 * 1024
---More than one result can show.
local HEAD_BYTES = 64 * 1024
local UNREADABLE = utf8.char(0xFFFD)
local UTF8_MARK = "\239\187\191"
---The formats of `string.pack` for UTF-16, by byte-order mark.
local UTF16 = { ["\255\254"] = "<I2", ["\254\255"] = ">I2" }

---@alias files.WriteArgs { path: string, content: string, append: boolean? }
---@alias files.EditArgs { path: string, old: string?, new: string?, all: boolean?, edits: selkie.Replacement[]? }

---@param text string
---@param format string
---@return string
local function as_utf16(text, format)
  local units = {}
  for _, code in utf8.codes(text) do
    if code < 0x10000 then
      units[#units + 1] = format:pack(code)
    else
      units[#units + 1] = format:pack(0xD7C0 + (code >> 10)) .. format:pack(0xDC00 + (code & 0x3FF))
    end
  end
  return table.concat(units)
end

---Whether read_file shows U+FFFD in place of some of the file's bytes.
---@param path string
---@param is_utf16 boolean
---@return boolean
local function is_shown_damaged(path, is_utf16)
  if is_utf16 then
    return selkie.fs.text(path):find(UNREADABLE, 1, true) ~= nil
  end
  return not utf8.len(selkie.fs.read(path))
end

---The bytes to write over a file. read_file shows neither a byte-order mark nor an encoding, so the file keeps its own.
---@param args files.WriteArgs
---@param start string The file's first bytes.
---@param call selkie.Call
---@return string
local function encoded_as_before(args, start, call)
  local text, utf16, is_model = args.content, UTF16[start:sub(1, 2)], call.caller == "model"
  if (is_model or text:find(UNREADABLE, 1, true)) and is_shown_damaged(args.path, utf16 ~= nil) then
    error(args.path .. " is not in UTF-8, so replacing it would damage it. edit_file keeps its other bytes", 0)
  end
  -- Models write LF, whatever they have read.
  local old_text = utf16 and selkie.fs.page(args.path).text or start
  local has_only_crlf = old_text:find("\r\n", 1, true) and not old_text:find("[^\r]\n")
  if is_model and has_only_crlf and not text:find("\r", 1, true) then
    text = text:gsub("\n", "\r\n")
  end
  if text:sub(1, 3) == UTF8_MARK then
    return text
  elseif utf16 then
    return start:sub(1, 2) .. as_utf16(text, utf16)
  end
  return start:sub(1, 3) == UTF8_MARK and UTF8_MARK .. text or text
end

---@param args files.WriteArgs
---@param file selkie.Stat?
---@return string
local function write_diff(args, file)
  if #args.content > MAX_DIFFED or file and file.size > MAX_DIFFED then
    return ("%d bytes in place of %d"):format(#args.content, file and file.size or 0)
  end
  return selkie.text.diff(file and selkie.fs.text(args.path) or "", (args.content:gsub("\r\n", "\n")))
end

---@param args files.WriteArgs
---@param call selkie.Call
function M.write_file(args, call)
  local file = selkie.fs.stat(args.path)
  if file and args.append then
    local diff = selkie.fs.append(args.path, args.content).diff
    seen.note_edited(call, args.path, file)
    return { output = ("Added to the end of %s."):format(args.path), diff = diff }
  end
  local diff, bytes = write_diff(args, file), args.content
  -- The diff may have waited. From here to the write, no other task comes between.
  file = selkie.fs.stat(args.path)
  if file then
    local start = selkie.fs.head(args.path, HEAD_BYTES)
    seen.check(call, args.path, file, #start == file.size and start or nil)
    bytes = encoded_as_before(args, start, call)
  end
  selkie.fs.write(args.path, bytes)
  seen.note_written(call, args.path)
  return { output = ("Wrote %d bytes to %s."):format(#bytes, args.path), diff = diff }
end

---@param args files.EditArgs
---@return selkie.Replacement[]
local function replacements(args)
  local list, has_one = args.edits or {}, (args.old or "") ~= "" or (args.new or "") ~= ""
  local says_it_twice = #list == 1 and list[1].old == args.old and list[1].new == args.new
  if #list > 0 and has_one and not says_it_twice then
    error("give either old and new, or edits; nothing was changed", 0)
  elseif #list > 0 and not has_one then
    return list
  elseif not (args.old and args.new) then
    error("give both old and new; nothing was changed", 0)
  end
  return { { old = args.old, new = args.new, all = args.all or says_it_twice and list[1].all or nil } }
end

---@param args files.EditArgs
---@param call selkie.Call
function M.edit_file(args, call)
  local before = missing.stat(args.path)
  local edited = selkie.fs.edit_many(args.path, replacements(args))
  seen.note_edited(call, args.path, before)
  local output = ("Edited %s%s."):format(args.path, edited.count > 1 and (" in %d places"):format(edited.count) or "")
  if edited.loose then
    output = output .. " old differed from the file in white space, so new was indented as the file is."
  elseif edited.diff == "" then
    output = ("%s is as it was, because old and new are the same."):format(args.path)
  elseif args.all and args.old and not call.whole then
    local lead = require("leads").after_renaming(args.old, args.path)
    output = lead and output .. " " .. lead or output
  end
  return { output = output, diff = edited.diff }
end

---@param tool string
---@param args table
---@return string
function M.preview(tool, args)
  local file, dry_run = selkie.fs.stat(args.path or "."), { dry_run = true }
  if tool == "write_file" and file and args.append then
    return args.path .. "\n" .. selkie.fs.append(args.path, args.content, dry_run).diff
  elseif tool == "write_file" then
    return args.path .. "\n" .. write_diff(args, file)
  elseif tool == "edit_file" then
    return args.path .. "\n" .. selkie.fs.edit_many(args.path, replacements(args), dry_run).diff
  end
  return args.path
end

return M
