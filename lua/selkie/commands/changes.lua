-- The commands for the mode, and for taking changes back.

local define = require("selkie.commands.define")
local format = require("selkie.ui.format")
local lists = require("selkie.lists")
local selkie = require("selkie")

local command, lines = define.command, define.lines

command("mode", "show or change the mode: /mode [auto | ask | plan]", function(name, session)
  return session:mode(name ~= "" and name or nil)
end, function()
  return { "auto", "ask", "plan" }
end).at_once =
  true

command("undo", "put back the last turn's files; again goes further back", function(text, session)
  assert(text == "", "/undo goes back one turn at a time; /rewind TURN files goes further")
  return session:undo().summary
end)

command("redo", "reverse the last undo or rewind", function(_, session)
  return session:redo().summary
end)

command("diff", "show what a turn changed: /diff [TURN]", function(turn, session)
  local diff =
    session:diff(turn ~= "" and assert(math.tointeger(turn), "use /diff [TURN]; /rewind lists the turns") or nil)
  return diff == "" and "There are no changes." or { diff = diff }
end)

---@param turn selkie.Turn
---@return selkie.PickItem
local function item_of(turn)
  local files = #turn.files > 0 and format.one_line(table.concat(turn.files, ", "), 100) or "no changes"
  return { label = ("%d. %s"):format(turn.number, format.one_line(turn.words, 100)), detail = files }
end

---@param session selkie.Session
---@return string? arguments As /rewind takes them.
local function pick_turn(session)
  local turns, items = session:turns(), {}
  for index, turn in ipairs(turns) do
    items[#turns + 1 - index] = item_of(turn)
  end
  local _, place = selkie.ui.pick(items, { title = "Go back to before" })
  if not place then
    return nil
  end
  local _, choice = selkie.ui.pick(
    { "the files and the conversation", "only the files", "only the conversation" },
    { title = "Take back" }
  )
  return choice and turns[#turns + 1 - place].number .. ({ "", " files", " history" })[choice]
end

command("rewind", "go back before a turn: /rewind [TURN [files | history]]", function(text, session)
  local turns = session:turns()
  if text == "" and (#turns == 0 or not define.can_pick()) then
    return lines(lists.map(turns, item_of), function(item)
      return ("%s [%s]"):format(item.label, item.detail)
    end, "There are no turns yet.")
  end
  local arguments = text ~= "" and text or pick_turn(session)
  if not arguments then
    return nil
  end
  local digits, only = arguments:match("^(%d+)%s*(%a*)$")
  assert(only == "" or only == "files" or only == "history", "use /rewind TURN [files | history]")
  local number = math.tointeger(digits) or 0
  local restored = session:rewind(number, { files = only ~= "history", history = only ~= "files" })
  local words = only ~= "files" and turns[number] and turns[number].words
  return { text = restored.summary, draft = words or nil }
end)
