-- The REPL's display. Rust gives `handle` each event, key and notice, and calls `draw` after them.

local activity = require("selkie.ui.activity")
local completion = require("selkie.ui.completion")
local dialog = require("selkie.ui.dialog")
local draft = require("selkie.ui.draft")
local editor = require("selkie.ui.editor")
local format = require("selkie.ui.format")
local lines = require("selkie.ui.lines")
local parts = require("selkie.ui.parts")
local repl = require("selkie.repl")
local scrollback = require("selkie.ui.scrollback")
local selkie = require("selkie")
local standard_streams = require("selkie.ui.standard_streams")
local terminal = require("selkie.ui.terminal")

---Seconds between draws while something moves, and while only jobs run. Otherwise there are none.
local SPINNER_PACE = 0.1
local JOBS_PACE = 0.5
local MAX_STATUS_ROWS = 3

---@type string?
local branch
---The ids of the jobs that were running at the last draw.
---@type table<string, boolean>
local jobs = {}
---Whether the line's next change comes from the history. Suggestions would then take the keys that browse it.
local is_recalling = false
local is_searching = false

local M = {}

local function look_up_branch()
  selkie.spawn(function()
    local is_known, git = pcall(selkie.fs.git)
    branch = is_known and git and git.branch or nil
    terminal.changed()
  end)
end

function M.follow()
  require("selkie.ui.replay").print_end(editor.session)
end

function M.start()
  terminal.is_open = true
  standard_streams.share()
  parts.load_defaults()
  parts.refresh(dialog.KEYS)
  scrollback.note(repl.greeting("", editor.session))
  M.follow()
end

function M.close()
  activity.end_reply()
  local has_draft, typed = pcall(draft.take)
  local unsent = (lines.take_back(editor.session) .. "\n" .. (has_draft and typed or "")):match("^\n?(.-)\n?$")
  if unsent ~= "" then
    scrollback.print("note", { { text = "Not sent: ", style = "muted" }, draft.unfold(unsent) })
  end
  terminal.is_open = false
end

---@type table<string, fun(item: table): boolean?>
local handlers = {}

function handlers.key(item)
  if is_searching and (item.name == "escape" or item.name == "ctrl-g") then
    -- Any order ends a search in the history and keeps what it has found. The line editor's Ctrl-G gives that up.
    is_searching = false
    return item.name == "escape" and terminal.input() ~= nil
  end
  is_searching = false
  local was_taken = dialog.press(item.name)
  if was_taken == nil then
    was_taken = completion.press(item.name, editor.session) or parts.press(item.name, editor)
  end
  is_recalling = not was_taken and item.name ~= "tab"
  return was_taken
end

function handlers.paste(item)
  editor:insert(draft.fold_if_long(item.text))
end

function handlers.change(item)
  is_searching = item.is_search
  dialog.typed(item.text)
  draft.drop_opened_label(item.text, item.cursor)
  if is_recalling or item.is_search or dialog.current() then
    completion.close()
  else
    completion.follow(item.text, item.cursor, editor.session)
  end
  is_recalling = false
end

function handlers.output(item)
  if item.text ~= "" then
    scrollback.print("note", (item.text:gsub("\n$", "")))
  end
end

function handlers.diff(item)
  for _, row in ipairs(format.diff(format.lines(item.text))) do
    scrollback.print("note", row)
  end
end

function handlers.draft(item)
  dialog.put_back(draft.fold_if_long(item.text))
end

function handlers.error(item)
  activity.end_reply()
  scrollback.problem("error", "error", item.message)
  editor:take_back()
end

function handlers.interrupted()
  activity.end_reply()
  scrollback.note("interrupted")
  editor:take_back()
end

function handlers.ready()
  activity.end_reply()
  look_up_branch()
  lines.ready(editor.session)
end

---@param item table
---@return boolean? was_taken False leaves a key to the line editor.
function M.handle(item)
  parts.refresh(dialog.KEYS)
  if handlers[item.type] then
    return handlers[item.type](item)
  end
  activity.handle(item, editor.session)
end

---@param asked table
---@return string? answer
function M.ask(asked)
  return require("selkie.ui.questions").ask(asked, function()
    if not asked.for_sub_agent then
      editor:stop()
    end
  end)
end

---Tells of the jobs that have ended.
---@return integer running
local function watch_jobs()
  local were_running, count = jobs, 0
  jobs = {}
  -- There is no job before its module has been loaded.
  for _, job in ipairs(package.loaded["selkie.jobs"] and selkie.jobs.list() or {}) do
    if job.running then
      jobs[job.id], count = true, count + 1
    elseif were_running[job.id] then
      selkie.ui.notify({ text = require("selkie.jobs").line(job), style = "muted" })
    end
  end
  return count
end

---@param agents table<string, string>
---@param running_jobs integer
---@return selkie.UiState
local function state_now(agents, running_jobs)
  local session, count = editor.session, 0
  for _ in pairs(agents) do
    count = count + 1
  end
  return {
    session = session,
    model = session:model(),
    effort = session:effort(),
    mode = session:mode(),
    usage = session:usage(),
    branch = branch,
    running = lines.busy_for() ~= nil,
    jobs = running_jobs,
    agents = count,
    width = (terminal.size()),
  }
end

---@return number? seconds Until it wants to draw again, if nothing happens.
function M.draw()
  parts.refresh(dialog.KEYS)
  lines.go_on(editor.session)
  local agents, seconds = terminal.working(), lines.busy_for()
  agents[editor.session.name] = nil
  local state = state_now(agents, watch_jobs())
  local is_unsettled, open = dialog.settle_focus(), dialog.current()
  local frame = {
    above = { "" },
    prompt = parts.draw({ "prompt" }, terminal.rows, state) or "> ",
    below = {},
    shows_reply = not open,
  }

  if not open then
    frame.above, frame.below = activity.rows(seconds, agents), completion.rows()
    local waiting = lines.rows(editor.session)
    table.move(waiting, 1, #waiting, #frame.above + 1, frame.above)
    frame.above[#frame.above + 1] = #frame.above > 1 and "" or nil
  elseif not open.has_focus then
    frame.above =
      { "", { text = "  A question waits until you have finished typing. Tab answers it now.", style = "warning" } }
  else
    frame.above, frame.prompt, frame.below = open.above or { "" }, open.prompt, open.below and open.below() or {}
  end
  if #frame.below == 0 then
    local status = parts.draw({ "status" }, terminal.rows, state)
    frame.below[1] = status ~= "" and status or nil
    frame.most_below = MAX_STATUS_ROWS
  end
  terminal.draw(frame)

  if is_unsettled or not open and (seconds or lines.has_pending() or state.agents > 0 or activity.is_moving()) then
    return SPINNER_PACE
  end
  return state.jobs > 0 and JOBS_PACE or nil
end

---Rust calls each of the functions above through this.
---@param name string
---@param session selkie.Session
---@param ... any
---@return any
function M.call(name, session, ...)
  editor.session = session
  return M[name](...)
end

return M
