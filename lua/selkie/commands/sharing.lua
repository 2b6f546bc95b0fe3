-- The commands that take text out of the conversation, or bring it in.

local define = require("selkie.commands.define")
local format = require("selkie.ui.format")
local lists = require("selkie.lists")
local selkie = require("selkie")

local command = define.command

local terminal = require("selkie.ui.terminal")

local MAX_SHARED = 50000

---The program that writes this desktop's clipboard. Over SSH it would be the wrong machine's.
---@return string?
local function clipboard_command()
  if os.getenv("SSH_CONNECTION") then
    return nil
  elseif selkie.platform == "macos" then
    return "pbcopy"
  elseif os.getenv("WAYLAND_DISPLAY") and selkie.process.which("wl-copy") then
    return "wl-copy"
  end
  return os.getenv("DISPLAY") and selkie.process.which("xclip") and "xclip -selection clipboard" or nil
end

command("copy", "copy the last answer", function(_, session)
  local answers = lists.map(session:history(), function(message)
    return message.role == "assistant" and message.text:find("%S") and message.text or nil
  end)
  local answer, program = assert(answers[#answers], "there is no answer yet"), clipboard_command()
  -- These programs stay running to serve the clipboard, which `selkie.process` would not let them.
  local pipe = program and io.popen(program .. " >/dev/null 2>&1", "w")
  if pipe and pipe:write(answer) and pipe:close() then
    return "Copied."
  end
  assert(terminal.is_open, "there is no clipboard here")
  terminal.copy(answer)
  return "Sent to the terminal's clipboard."
end).at_once =
  true

command("export", "save the conversation: /export [FILE.md | FILE.html]", function(file, session)
  assert(#session:history() > 0, "there is nothing to export yet")
  local path, export = file ~= "" and file or session.name .. ".md", require("selkie.export")
  assert(not selkie.fs.stat(path), path .. " exists already; give another name")
  local messages = selkie.sessions.history(session.name)
  selkie.fs.write(
    path,
    path:lower():find("%.html?$") and export.html(messages, session.name) or export.markdown(messages)
  )
  return ("Wrote %s."):format(path)
end)

command("expand", "pick a tool call, and show all of its output or diff", function()
  assert(terminal.is_open, "this needs a terminal")
  local calls = require("selkie.ui.calls")
  local ended, items = calls.ended(), {}
  for index, call in ipairs(ended) do
    local size = #format.lines(call.result.diff or call.result.output)
    items[#ended + 1 - index] =
      { label = call.name .. " " .. format.gist(call.args), detail = format.plural(size, "line"), call = call }
  end
  local chosen = selkie.ui.pick(items, { title = "Expand" })
  if chosen then
    calls.expand(chosen.call)
  end
  return #items == 0 and "There has been no tool call yet." or nil
end).at_once =
  true

command("share", "put a command's output into your message: !!COMMAND", function(line)
  assert(line ~= "", "which command? !!COMMAND")
  local ended = selkie.process.run(
    { os.getenv("SHELL") or "/bin/sh", "-c", line },
    { merge = true, limit = MAX_SHARED }
  )
  local output = table.concat(lists.map(format.lines(ended.stdout), format.settled), "\n")
  local shared = ("I ran `%s`, which ended with status %d:\n<output>\n%s\n</output>"):format(line, ended.status, output)
  if not terminal.is_open then
    return { ask = shared }
  end
  return { text = output, draft = require("selkie.ui.draft").fold(shared, "output") .. " " }
end)
