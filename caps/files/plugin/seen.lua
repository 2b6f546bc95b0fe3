-- Which files a model has seen as they are now. It may replace only those.

local selkie = require("selkie")

local M = {}

---@alias files.Position { line: integer, column: integer }

---@class files.Sight
---@field version string That of the file when it was seen.
---@field unread files.Position? Where the part that has not been read begins.
---@field call string? The call whose result shows it. The model's Lua needs none.
---@field is_own boolean? Whether that call wrote the file.

---By session, and then by real path.
---@type table<table, table<string, files.Sight>>
local sights = setmetatable({}, { __mode = "k" })
local NO_SESSION = {}

---@param call selkie.Call
---@return table<string, files.Sight>
local function sights_of(call)
  local key = call.session or NO_SESSION
  sights[key] = sights[key] or {}
  return sights[key]
end

---@param file selkie.Stat?
---@return string
local function version(file)
  return file and ("%d %a"):format(file.size, file.modified) or ""
end

---@param call selkie.Call
---@return string?
local function id_in_history(call)
  return call.session and not call.whole and call.id or nil
end

---@param a files.Position
---@param b files.Position
---@return boolean
local function is_before(a, b)
  return a.line < b.line or a.line == b.line and a.column < b.column
end

---Pages count as long as they leave no gap.
---@param call selkie.Call
---@param path string
---@param file selkie.Stat? As it was just before the page was read.
---@param from files.Position
---@param next files.Position?
function M.note_page(call, path, file, from, next)
  if call.caller ~= "model" then
    return
  end
  local all, real = sights_of(call), selkie.fs.resolve(path)
  local is_first = from.line == 1 and from.column == 1
  local known = all[real] and all[real].version == version(file) and all[real] or nil
  if known and known.unread and not is_first then
    if not is_before(known.unread, from) and not (next and is_before(next, known.unread)) then
      known.unread = next
    end
  elseif is_first and not (next and known and not known.unread) then
    all[real] = { version = version(file), unread = next, call = id_in_history(call) }
  end
end

---@param call selkie.Call
---@param path string
function M.note_written(call, path)
  if call.caller == "model" then
    local sight = { version = version(selkie.fs.stat(path)), call = id_in_history(call), is_own = true }
    sights_of(call)[selkie.fs.resolve(path)] = sight
  end
end

---A model that knew the file before its edit knows it afterwards.
---@param call selkie.Call
---@param path string
---@param before selkie.Stat?
function M.note_edited(call, path, before)
  local sight = sights_of(call)[selkie.fs.resolve(path)]
  if sight and sight.version == version(before) then
    sight.version = version(selkie.fs.stat(path))
  end
end

---The model has read a result only once it has replied to it, and has lost it after a compaction or a rewind.
---@param history selkie.Message[]
---@param sight files.Sight
---@return boolean
local function is_in_context(history, sight)
  local has_result = false
  for _, message in ipairs(history) do
    has_result = has_result or message.call_id == sight.call
    if has_result and (sight.is_own or message.role == "assistant") then
      return true
    end
  end
  return false
end

---Whether a call that names the file gave just this text. That covers `cat`, and a session that was resumed or forked.
---@param history selkie.Message[]
---@param path string
---@param content string
---@return boolean
local function was_shown(history, path, content)
  local name, calls = path:match("[^/]*$"), {}
  for _, message in ipairs(history) do
    for _, call in ipairs(message.calls or {}) do
      calls[call.id] = call
    end
    local call = message.text == content and calls[message.call_id]
    if call and selkie.json.encode(call.args):find(name, 1, true) then
      if is_in_context(history, { version = "", call = call.id }) then
        return true
      end
    end
  end
  return false
end

---Raises unless the caller may replace the file.
---@param call selkie.Call
---@param path string
---@param file selkie.Stat
---@param content string? That of a small file.
function M.check(call, path, file, content)
  if call.caller ~= "model" or content and not content:find("%S") then
    return
  end
  local sight, history = sights_of(call)[selkie.fs.resolve(path)], call.session and call.session:history() or {}
  local is_current = sight and sight.version == version(file)
  if is_current and not sight.unread and (not sight.call or is_in_context(history, sight)) then
    return
  elseif content and was_shown(history, path, content) then
    return
  end
  local problem = "exists, and you have not read it"
  if is_current and sight.unread then
    problem = ("has lines that you have not read, from line %d on"):format(sight.unread.line)
  elseif sight and not is_current then
    problem = "has changed since you read it"
  end
  local advice = "Read it with read_file first. To add lines at its end, set append; to change a part, use edit_file"
  error(("%s %s, so it was not replaced. %s"):format(path, problem, advice), 0)
end

return M
