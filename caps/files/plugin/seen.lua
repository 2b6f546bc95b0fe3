-- Which files a model has seen as they are now. It may replace only those.

local selkie = require("selkie")

local M = {}

---@alias files.Position { line: number, column: number }

---A stretch of a file that the model was shown, or that it wrote.
---@class files.Stretch
---@field from files.Position
---@field to files.Position
---@field call string? The call whose result is in the history. A call by the model's Lua has none.
---@field is_written boolean?

---@class files.Sight
---@field version string The file's size and time when the stretches were seen.
---@field stretches files.Stretch[]

local START = { line = 1, column = 1 }
local END = { line = math.huge, column = 1 }
local NO_SESSION = {}
local ADVICE = "To change a part, use edit_file. To add lines at its end, set append. For a new file, choose another "
  .. "name. To replace all of it, read it with read_file first"

---By session, and then by real path.
---@type table<table, table<string, files.Sight>>
local sights = setmetatable({}, { __mode = "k" })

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
---@param path string
---@param file selkie.Stat?
---@param stretch files.Stretch
local function note(call, path, file, stretch)
  if call.caller ~= "model" then
    return
  end
  local all, real = sights_of(call), selkie.fs.resolve(path)
  if not all[real] or all[real].version ~= version(file) then
    all[real] = { version = version(file), stretches = {} }
  end
  if call.session and not call.whole then
    stretch.call = call.id
  end
  table.insert(all[real].stretches, stretch)
end

---@param call selkie.Call
---@param path string
---@param file selkie.Stat? As it was just before the page was read.
---@param from files.Position
---@param to files.Position? Where the next page starts, if there is one.
function M.note_page(call, path, file, from, to)
  note(call, path, file, { from = from, to = to or END })
end

---@param call selkie.Call
---@param path string
function M.note_written(call, path)
  note(call, path, selkie.fs.stat(path), { from = START, to = END, is_written = true })
end

---A model that knew the whole file before its edit knows it afterwards.
---@param call selkie.Call
---@param path string
---@param before selkie.Stat?
function M.note_edited(call, path, before)
  local sight = sights_of(call)[selkie.fs.resolve(path)]
  if sight and sight.version == version(before) then
    sight.version = version(selkie.fs.stat(path))
  end
end

---The calls whose results are in the context, and whether the model has replied since and so has read them.
---A compaction or a rewind takes results out of the context.
---@param history selkie.Message[]
---@return table<string, "read"|"unread">
local function results_in(history)
  local results, state = {}, "unread"
  for index = #history, 1, -1 do
    if history[index].role == "assistant" then
      state = "read"
    elseif history[index].call_id then
      results[history[index].call_id] = state
    end
  end
  return results
end

---@param a files.Position
---@param b files.Position
---@return boolean
local function is_before(a, b)
  return a.line < b.line or a.line == b.line and a.column < b.column
end

---How far from its start the model knows the file, without a gap.
---@param stretches files.Stretch[]
---@param results table<string, "read"|"unread">
---@return files.Position
local function known_up_to(stretches, results)
  table.sort(stretches, function(a, b)
    return is_before(a.from, b.from)
  end)
  local reached = START
  for _, stretch in ipairs(stretches) do
    local result = results[stretch.call]
    local is_known = not stretch.call or result == "read" or result == "unread" and stretch.is_written
    if is_known and not is_before(reached, stretch.from) and is_before(reached, stretch.to) then
      reached = stretch.to
    end
  end
  return reached
end

---Whether a call that names the file gave just this text. That covers `cat`, and a session that was resumed or forked.
---@param history selkie.Message[]
---@param results table<string, "read"|"unread">
---@param path string
---@param content string
---@return boolean
local function was_shown(history, results, path, content)
  local name, calls = path:match("[^/]*$"), {}
  for _, message in ipairs(history) do
    for _, call in ipairs(message.calls or {}) do
      calls[call.id] = call
    end
    local call = results[message.call_id] == "read" and message.text == content and calls[message.call_id]
    if call and selkie.json.encode(call.args):find(name, 1, true) then
      return true
    end
  end
  return false
end

---Raises unless the caller may replace the file.
---@param call selkie.Call
---@param path string
---@param file selkie.Stat
---@param content string? The file's content, if it is small.
function M.check(call, path, file, content)
  if call.caller ~= "model" or content and not content:find("%S") then
    return
  end
  local sight, history = sights_of(call)[selkie.fs.resolve(path)], call.session and call.session:history() or {}
  local is_current, results = sight and sight.version == version(file), results_in(history)
  local reached = is_current and known_up_to(sight.stretches, results) or START
  if reached == END or content and was_shown(history, results, path, content) then
    return
  end
  local problem = "exists, and you have not read it"
  if reached ~= START then
    problem = ("has lines that you have not read, from line %d on"):format(reached.line)
  elseif sight and not is_current then
    problem = "has changed since you read it"
  end
  error(("%s %s, so it was not replaced. %s"):format(path, problem, ADVICE), 0)
end

return M
