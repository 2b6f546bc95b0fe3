-- Follows the events: prints what has happened, and gives the rows for what is still going on.

local calls = require("selkie.ui.calls")
local format = require("selkie.ui.format")
local lists = require("selkie.lists")
local scrollback = require("selkie.ui.scrollback")
local selkie = require("selkie")

local SPINNER = { "⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏" }
local MAX_AGENT_ROWS = 4

---The reasoning of the latest reply, and the part of it that has not been printed.
local reasoning = { is_shown = false, is_going_on = false, unprinted = {} }
---@type { label: string, done: integer, total: integer }?
local progress
---@type number?
local retry_at
---What each other session did last, and how many calls it has made.
---@type table<string, { calls: integer, latest: string }>
local agents = {}

local M = {}

---@param is_complete boolean Whether the last line is to be printed too.
local function print_reasoning(is_complete)
  local text = table.concat(reasoning.unprinted)
  local lines, rest = text:match("^(.*)\n(.*)$")
  if is_complete then
    lines, rest = text:match("^(.-)%s*$"), ""
  end
  if lines and lines:find("%S") then
    scrollback.print("reasoning", { text = lines, style = "reasoning" })
  end
  reasoning.unprinted = { rest or text }
end

local function end_reasoning()
  if reasoning.is_going_on and reasoning.is_shown then
    print_reasoning(true)
  end
  reasoning.is_going_on = false
end

---Ends the display of a reply, however it has ended.
function M.end_reply()
  end_reasoning()
  scrollback.end_reply()
  progress, retry_at = nil, nil
end

function M.toggle_reasoning()
  reasoning.is_shown = not reasoning.is_shown
  scrollback.note(reasoning.is_shown and "Reasoning is shown." or "Reasoning is hidden.")
  if reasoning.is_shown then
    print_reasoning(not reasoning.is_going_on)
  end
end

---What is done with the events of the REPL's own session.
---@type table<string, fun(event: table)>
local own = {}

function own.reasoning(event)
  if not reasoning.is_going_on then
    reasoning.is_going_on, reasoning.unprinted = true, {}
  end
  table.insert(reasoning.unprinted, event.text)
  if reasoning.is_shown and event.text:find("\n") then
    print_reasoning(false)
  end
end

function own.text(event)
  end_reasoning()
  scrollback.reply(event.text)
end

own.reply = M.end_reply

function own.delivered(event)
  scrollback.message(event.text)
end

function own.compacted(event)
  scrollback.note(
    ("Compacted from %s to about %s tokens."):format(format.tokens(event.before), format.tokens(event.after))
  )
end

function own.turn_end(event)
  local usage = event.usage
  if usage.input_tokens == 0 then
    return
  end
  scrollback.note(
    ("%s in (%d%% cached) · %s out%s"):format(
      format.tokens(usage.input_tokens),
      usage.cached_tokens * 100 // math.max(usage.input_tokens, 1),
      format.tokens(usage.output_tokens),
      usage.cost and " · " .. format.cost(usage.cost) or ""
    )
  )
end

---What is done with the events of any session.
---@type table<string, fun(event: table, is_own: boolean)>
local any = { tool_progress = calls.progress, tool_end = calls.finish }

function any.tool_start(event, is_own)
  calls.start(event, event.parent ~= nil or not is_own)
  if not is_own and event.session then
    local count = agents[event.session] and agents[event.session].calls or 0
    agents[event.session] = { calls = count + 1, latest = event.name .. " " .. format.gist(event.args) }
  end
end

function any.progress(event, is_own)
  if is_own or not event.session then
    progress = event.done < event.total and event or nil
  end
end

function any.retry(event, is_own)
  if is_own then
    M.end_reply()
    retry_at = selkie.time.now() + event.delay
  end
  scrollback.problem("warning", "warning", ("%s; retry %d in %.1f s"):format(event.reason, event.attempt, event.delay))
end

function any.log(event)
  if event.level == "warn" then
    scrollback.problem("warning", "warning", event.message)
  elseif event.level == "error" then
    scrollback.problem("error", "error", event.message)
  elseif event.level == "info" or os.getenv("SELKIE_DEBUG") then
    scrollback.note(event.message)
  end
end

---@param event table
---@param session selkie.Session
function M.handle(event, session)
  local is_own = event.session == session.name
  local handler = any[event.type] or is_own and own[event.type]
  if handler then
    handler(event, is_own)
  end
end

---@return string
local function label()
  local wait = retry_at and retry_at - selkie.time.now() or 0
  if wait > 0 then
    return ("trying again in %d s"):format(math.ceil(wait))
  elseif progress then
    return ("%s %d%%"):format(progress.label, progress.done * 100 // progress.total)
  end
  return reasoning.is_going_on and "thinking" or "working"
end

---@param working table<string, string> The titles of the other sessions that are in a turn.
---@return selkie.Text[]
local function agent_rows(working)
  local names, rows = lists.sorted_keys(working), {}
  for name in pairs(agents) do
    if not working[name] then
      agents[name] = nil
    end
  end
  for index = 1, math.min(#names, MAX_AGENT_ROWS) do
    local agent = agents[names[index]]
    local doing = agent and (" · %s · %s"):format(format.plural(agent.calls, "call"), agent.latest) or ""
    rows[index] = {
      { text = "◇ ", style = "accent" },
      format.one_line(working[names[index]], 32),
      { text = doing, style = "muted", cut = true },
    }
  end
  return rows
end

---@param seconds number? How long the REPL has been busy, if it is.
---@param working table<string, string>
---@return selkie.Text[]
function M.rows(seconds, working)
  ---@type selkie.Text[]
  local rows = { "" }
  if reasoning.is_going_on and reasoning.is_shown then
    table.insert(rows, 1, { text = table.concat(reasoning.unprinted):sub(-2000), style = "reasoning" })
  end
  for _, more in ipairs({ calls.rows(), agent_rows(working) }) do
    table.move(more, 1, #more, #rows + 1, rows)
  end
  if seconds or progress then
    local frame = SPINNER[math.floor(selkie.time.now() * 10) % #SPINNER + 1]
    local hint = reasoning.is_going_on and not reasoning.is_shown and " · Ctrl-T shows it" or ""
    local rest = seconds and (" · %s · Esc stops%s"):format(format.duration(seconds), hint) or ""
    rows[#rows + 1] =
      { { text = frame .. " ", style = "accent" }, label(), { text = rest, style = "muted", cut = true } }
  end
  return rows
end

---Whether the rows change by themselves.
---@return boolean
function M.is_moving()
  return progress ~= nil
end

return M
