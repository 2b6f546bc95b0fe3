-- Shows where a resumed conversation had got to.

local calls = require("selkie.ui.calls")
local format = require("selkie.ui.format")
local scrollback = require("selkie.ui.scrollback")

local REPLAYED_TURNS = 2
local MAX_REPLAYED = 24

local M = {}

---Prints the end of a conversation as it was shown when it happened.
---@param session selkie.Session
function M.print_end(session)
  local history, first, turns = session:history(), nil, 0
  for index = #history, math.max(1, #history - MAX_REPLAYED + 1), -1 do
    first, turns = index, turns + (history[index].words and 1 or 0)
    if turns == REPLAYED_TURNS then
      break
    end
  end
  if first and first > 1 then
    scrollback.note(("… %s; /export has them all"):format(format.plural(first - 1, "earlier message")))
  end
  for index = first or 1, #history do
    local message = history[index]
    if message.words then
      scrollback.message(format.as_typed(message.words))
    elseif message.role == "assistant" then
      scrollback.reply(message.text)
      scrollback.end_reply()
      for _, call in ipairs(message.calls) do
        local is_bridged = call.name == "call_tool" and type(call.args.name) == "string"
        calls.start(is_bridged and { id = call.id, name = call.args.name, args = call.args.arguments } or call, false)
      end
    elseif message.role == "tool" then
      calls.finish({ id = message.call_id, success = message.success, output = message.text })
    end
  end
end

return M
