-- The tool calls on the screen: those that are running, and those that have ended and can be expanded.

local format = require("selkie.ui.format")
local parts = require("selkie.ui.parts")
local scrollback = require("selkie.ui.scrollback")
local selkie = require("selkie")
local terminal = require("selkie.ui.terminal")

---What the model is told about output that was too long for it.
local NOTES_FOR_THE_MODEL = { "\n?%[The output is too long[^\n]*%]", "\n?%[The middle of this was not kept[^\n]*%]" }
local MAX_KEPT = 200
local MAX_LIVE_BYTES = 4000
local MAX_LIVE_CALLS = 6

---@class selkie.ui.Call
---@field id string
---@field name string
---@field args table
---@field session? string
---@field is_minor boolean Whether a tool or a sub-agent made it. It is then shown only if it changes a file.
---@field started number
---@field output string
---@field result? selkie.ShownResult
---@field is_expanded? boolean

---@type selkie.ui.Call[], selkie.ui.Call[]
local running, ended = {}, {}

local M = {}

---@param call selkie.ui.Call
---@return selkie.Text
local function render(call)
  local shown = {
    id = call.id,
    name = call.name,
    args = call.args,
    output = call.output,
    seconds = selkie.time.now() - call.started,
    width = (terminal.size()),
  }
  return parts.draw({ "render " .. call.name, "render *" }, terminal.rows, shown, call.result) or call.name
end

---@param event table
---@return selkie.ui.Call?, integer?
local function find(event)
  for index, call in ipairs(running) do
    if call.id == event.id and call.session == event.session then
      return call, index
    end
  end
end

---@param event table
---@param is_minor boolean
function M.start(event, is_minor)
  running[#running + 1] = {
    id = event.id,
    name = event.name,
    args = type(event.args) == "table" and event.args or {},
    session = event.session,
    is_minor = is_minor,
    started = selkie.time.now(),
    output = "",
  }
end

---@param event table
function M.progress(event)
  local call = find(event)
  if call then
    call.output = (call.output .. event.text):sub(-MAX_LIVE_BYTES)
  end
end

---An event has a failure's output and its reason in one text.
---@param event table
---@return selkie.ShownResult
local function result_of(event)
  for _, note in ipairs(NOTES_FOR_THE_MODEL) do
    event.output = event.output:gsub(note, "")
  end
  if event.success then
    return { success = true, output = event.output, diff = event.diff ~= "" and event.diff or nil }
  end
  local output, reason = ("\n" .. event.output):match("^(.*)\nError: (.*)$")
  return { success = false, output = output and output:sub(2) or "", error = reason or event.output }
end

---@param event table
function M.finish(event)
  local call, index = find(event)
  if not call then
    return
  end
  table.remove(running, index)
  call.result = result_of(event)
  if not call.is_minor or call.result.diff then
    local text = render(call)
    if text ~= "" then
      scrollback.print("tool", text)
    end
    ended[#ended + 1] = call
    if #ended > MAX_KEPT then
      table.remove(ended, 1)
    end
  end
end

---@return selkie.Text[]
function M.rows()
  local rows = {}
  for _, call in ipairs(running) do
    if not call.is_minor and #rows < MAX_LIVE_CALLS then
      rows[#rows + 1] = render(call)
    end
  end
  return rows
end

---@return selkie.ui.Call[]
function M.ended()
  return ended
end

---Prints all of a call's output or diff.
---@param call selkie.ui.Call
function M.expand(call)
  local result = assert(call.result)
  call.is_expanded = true
  scrollback.print(
    "note",
    { { text = "▾ ", style = "accent" }, { text = call.name, style = "tool" }, " ", format.gist(call.args) }
  )
  local lines = format.lines(result.diff or result.output)
  lines[#lines + 1] = result.error
  for index, row in ipairs(result.diff and format.diff(lines) or lines) do
    terminal.print(result.diff and row or "  " .. format.settled(lines[index]))
  end
end

---Each time it goes one call further back.
function M.expand_latest()
  for index = #ended, 1, -1 do
    local call = ended[index]
    local text = call.result.diff or call.result.output
    if not call.is_expanded and (text:find("\n.") or #text > terminal.size() // 2) then
      return M.expand(call)
    end
  end
  scrollback.note("There is nothing more to expand.")
end

return M
