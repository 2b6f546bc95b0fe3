-- The `editor` that a key's action gets. `selkie.Editor` in lua/types describes it.

local activity = require("selkie.ui.activity")
local calls = require("selkie.ui.calls")
local completion = require("selkie.ui.completion")
local dialog = require("selkie.ui.dialog")
local draft = require("selkie.ui.draft")
local format = require("selkie.ui.format")
local lines = require("selkie.ui.lines")
local selkie = require("selkie")
local terminal = require("selkie.ui.terminal")

---The view sets its `session`.
---@class selkie.Editor
local editor = {}

---@param method string
---@param text any
---@return string
local function checked(method, text)
  if type(text) ~= "string" then
    error(("bad argument 'text' to editor:%s: expected a string, got %s"):format(method, type(text)), 3)
  end
  return text
end

function editor.text()
  return terminal.input()
end

function editor.set(_, text, cursor)
  completion.close()
  draft.set(checked("set", text), cursor and math.max(0, cursor))
end

function editor.insert(_, text)
  completion.close()
  terminal.insert(checked("insert", text))
end

---@param steers boolean
local function send_line(steers)
  draft.check_labels((terminal.input()))
  local line = draft.take()
  completion.forget()
  local has_gone, reason = pcall(lines.send, line, editor.session, steers)
  if not has_gone then
    draft.put_back(line)
    error(format.without_place(reason), 0)
  end
end

function editor.send()
  send_line(true)
end

function editor.queue()
  send_line(false)
end

function editor.run(_, line)
  lines.send(line, editor.session, true)
end

function editor.discard()
  draft.take()
  completion.close()
end

function editor.take_back()
  local text = lines.take_back(editor.session)
  if text ~= "" then
    dialog.put_back(text)
  end
  return text ~= ""
end

function editor.stop()
  if terminal.working()[editor.session.name] then
    editor.session:cancel()
  elseif lines.busy_for() then
    terminal.interrupt()
  else
    return false
  end
  return true
end

function editor.complete()
  return completion.accept(editor.session)
end

function editor.open(_, text, name)
  local path = ("%s/cache/%d-%s"):format(selkie.folders.data, math.random(1 << 40), name or "text.txt")
  selkie.fs.write(path, draft.unfold(text))
  local _ <close> = setmetatable({}, {
    __close = function()
      os.remove(path)
    end,
  })
  local is_saved = terminal.run({ "/bin/sh", "-c", '${VISUAL:-${EDITOR:-vi}} "$1"', "sh", path })
  return is_saved and selkie.fs.text(path) or nil
end

editor.is_vi = terminal.is_vi
editor.expand = calls.expand_latest
editor.toggle_reasoning = activity.toggle_reasoning
editor.clear_screen = terminal.clear

return editor
