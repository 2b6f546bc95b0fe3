-- :SelkieAsk QUESTION asks about the selected lines, and streams the answer into a window. :SelkieStop stops it.
-- Put this folder on the runtime path, and `selkie` on the PATH.

-- selene: allow(undefined_variable)
local vim = vim

local checkout = vim.fn.fnamemodify(debug.getinfo(1, "S").source:sub(2), ":p:h:h:h:h")
package.path = checkout .. "/client/?.lua;" .. package.path
local selkie = require("selkie")

local POLL_MS = 10

local session, folder, answers, turn
local timer = vim.uv.new_timer()

local function open_window()
  if answers and not vim.api.nvim_buf_is_loaded(answers) then
    pcall(vim.api.nvim_buf_delete, answers, { force = true })
  end
  if not answers or not vim.api.nvim_buf_is_valid(answers) then
    answers = vim.api.nvim_create_buf(false, true)
    vim.api.nvim_buf_set_name(answers, "selkie://answers")
    vim.bo[answers].filetype = "markdown"
  end
  if vim.fn.bufwinid(answers) == -1 then
    vim.api.nvim_open_win(answers, false, { split = "right" })
  end
end

---Adds text to the end of the answers.
---@param text string
local function show(text)
  if vim.api.nvim_buf_is_loaded(answers) then
    vim.api.nvim_buf_set_text(answers, -1, -1, -1, -1, vim.split(text, "\n"))
    for _, window in ipairs(vim.fn.win_findbuf(answers)) do
      vim.api.nvim_win_set_cursor(window, { vim.api.nvim_buf_line_count(answers), 0 })
    end
  end
end

selkie.tool({
  name = "diagnostics",
  description = "List the errors and warnings that the editor shows in its open files.",
  effects = "read_only",
  run = function()
    local lines = {}
    for index, found in ipairs(vim.diagnostic.get()) do
      local path = vim.fn.fnamemodify(vim.api.nvim_buf_get_name(found.bufnr), ":.")
      lines[index] = ("%s:%d: %s: %s"):format(
        path,
        found.lnum + 1,
        vim.diagnostic.severity[found.severity],
        found.message
      )
    end
    return #lines > 0 and table.concat(lines, "\n") or "There are none."
  end,
})

selkie.setup({
  approve = function(question)
    local asked = ("%s\n\nAsked because %s."):format(question.preview, table.concat(question.reasons, "; "))
    return vim.fn.confirm(asked, "&Yes\n&No", 2) == 1
  end,
})

selkie.on("event", function(event)
  if event.type == "tool_start" then
    show(("\n> %s %s\n\n"):format(event.name, event.args.command or event.args.path or ""))
  elseif event.type == "delivered" then
    show(("\n\n## %s\n\n"):format(event.text:match("[^\n]*")))
  elseif event.type == "tool_end" then
    show(event.success and "" or "> It failed.\n\n")
    vim.cmd.checktime()
  elseif event.type == "log" and event.level ~= "debug" then
    vim.notify(event.message)
  end
end)

---Runs in a task, so each wait gives the editor back its turn.
---@param message string
local function ask(message)
  local ok, reason = pcall(function()
    if not (session and session.connection:is_open() and folder == vim.fn.getcwd()) then
      session, folder = nil, vim.fn.getcwd()
      selkie.setup({ workspace = folder })
      session = selkie.session()
    end
    session:ask(message, { on_text = show })
  end)
  show(ok and "\n\n" or ("\n\n**%s**\n\n"):format(reason))
end

local function poll()
  selkie.poll()
  if turn:done() then
    timer:stop()
  end
end

vim.api.nvim_create_user_command("SelkieAsk", function(command)
  local message = command.args
  if command.range > 0 then
    local lines = vim.api.nvim_buf_get_lines(0, command.line1 - 1, command.line2, false)
    local place = ("%s, lines %d to %d"):format(vim.fn.expand("%:."), command.line1, command.line2)
    message = ("%s\n\nFrom %s:\n```%s\n%s\n```"):format(message, place, vim.bo.filetype, table.concat(lines, "\n"))
  end
  open_window()
  if turn and not turn:done() then
    return assert(session, "Selkie is still starting"):steer(message)
  end
  show(("## %s\n\n"):format(command.args))
  turn = selkie.spawn(ask, message)
  timer:start(0, POLL_MS, vim.schedule_wrap(poll))
end, { nargs = "+", range = true })

vim.api.nvim_create_user_command("SelkieStop", function()
  if turn and not turn:done() then
    turn:cancel()
    show("\n\n**interrupted**\n\n")
  end
end, {})

vim.api.nvim_create_autocmd("VimLeavePre", { callback = selkie.close })
