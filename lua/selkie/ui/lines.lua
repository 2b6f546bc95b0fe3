-- Where a line goes once it is sent: to the REPL, into the running turn, or into a queue.

local draft = require("selkie.ui.draft")
local format = require("selkie.ui.format")
local scrollback = require("selkie.ui.scrollback")
local selkie = require("selkie")
local strings = require("selkie.strings")
local terminal = require("selkie.ui.terminal")

local MAX_ROWS = 5

---The lines that wait until the REPL is free, as they were typed.
---@type string[]
local pending = {}
---@type number?
local busy_since = selkie.time.now()

local M = {}

---@return number? seconds How long the REPL has been busy, if it is.
function M.busy_for()
  return busy_since and selkie.time.now() - busy_since
end

---@param line string
local function submit(line)
  if line ~= "" then
    scrollback.message(line)
  end
  busy_since = selkie.time.now()
  terminal.set_busy(true)
  terminal.changed()
  terminal.submit(draft.unfold(line))
end

---@param line string
---@return boolean
local function runs_at_once(line)
  local command = selkie.commands()[line:match("^/(%S*)")]
  return command ~= nil and command.at_once == true
end

---@param line string
---@param session selkie.Session
local function run_beside_turn(line, session)
  scrollback.message(line)
  local result = require("selkie.repl").run(draft.unfold(line), session)
  if result.text then
    scrollback.print("note", result.text)
  end
  if result.ask then
    terminal.add_waiting(session, result.ask, true)
  end
end

---@param line string
---@param session selkie.Session
---@param steers boolean
function M.send(line, session, steers)
  line = strings.trim(line)
  local is_message = not line:find("^[/=!]")
  if line == "" then
    return
  end
  draft.note_typing(busy_since ~= nil)
  local is_in_turn = terminal.working()[session.name] ~= nil
  if not busy_since and #pending == 0 then
    submit(line)
  elseif is_in_turn and runs_at_once(line) then
    run_beside_turn(line, session)
  elseif is_in_turn and is_message and #pending == 0 then
    terminal.add_waiting(session, draft.unfold(line), steers)
  else
    pending[#pending + 1] = line
  end
end

---Starts on what waits, if the REPL is free. A command may open a picker, so it waits for a pause in the typing too.
---@param session selkie.Session
function M.go_on(session)
  if busy_since or terminal.working()[session.name] then
    return
  elseif #session:waiting() > 0 then
    submit("")
  elseif #pending > 0 and not (draft.is_being_typed() and terminal.input() ~= "") then
    submit(table.remove(pending, 1))
  end
end

---@return boolean
function M.has_pending()
  return #pending > 0
end

---@param session selkie.Session
function M.ready(session)
  busy_since = nil
  terminal.set_busy(false)
  M.go_on(session)
end

---All that waits, as one text for the input line.
---@param session selkie.Session
---@return string
function M.take_back(session)
  local texts = {}
  for index, message in ipairs(session:take_back()) do
    texts[index] = draft.fold_if_long(message.text)
  end
  for _, line in ipairs(pending) do
    -- Among other lines a command would become a part of a message.
    if line:find("^[/=!]") and #texts + #pending > 1 then
      scrollback.note("Not run: " .. line)
    else
      texts[#texts + 1] = line
    end
  end
  pending = {}
  return table.concat(texts, "\n")
end

---@param session selkie.Session
---@return selkie.Text[]
function M.rows(session)
  local all, rows = session:waiting(), {}
  for _, line in ipairs(pending) do
    all[#all + 1] = { kind = "queue", text = line }
  end
  for index = 1, math.min(#all, MAX_ROWS) do
    local label = all[index].kind == "steer" and "  steering: " or "  queued: "
    rows[index] = { { text = label, style = "muted" }, { text = format.one_line(all[index].text), cut = true } }
  end
  if #all > 0 then
    local more = #all > MAX_ROWS and ("and %d more · "):format(#all - MAX_ROWS) or ""
    rows[#rows + 1] = { text = ("  %s↑ takes %s back"):format(more, #all == 1 and "it" or "them"), style = "muted" }
  end
  return rows
end

return M
