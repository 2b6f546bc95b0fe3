local notes = require("notes")
local selkie = require("selkie")

local RESULTS = 10
local SEARCHED_SESSIONS = 200

local tools = {}

---@param text string
---@return string
local function one_line(text)
  local line = text:gsub("%s+", " "):match("^ ?(.-) ?$")
  return line ~= "" and line or error("text is empty", 0)
end

---@param scope string?
---@return memory.Note[]
local function all(scope)
  local found = scope ~= "user" and notes.read("project") or {}
  local own = scope ~= "project" and notes.read("user") or {}
  return table.move(own, 1, #own, #found + 1, found)
end

---@generic T: { text: string }
---@param query string
---@param items T[]
---@param rank fun(query: string, texts: string[], limit: integer): integer[]
---@return T[]
local function best(query, items, rank)
  local texts, found = {}, {}
  for index, item in ipairs(items) do
    texts[index] = item.text
  end
  for place, index in ipairs(rank(query, texts, RESULTS)) do
    found[place] = items[index]
  end
  return found
end

---@param found memory.Note[]
---@return string
local function show(found)
  local lines = {}
  for index, note in ipairs(found) do
    lines[index] = ("%s (%s) %s"):format(notes.id(note), note.scope, note.text)
  end
  return #lines > 0 and table.concat(lines, "\n") or "Nothing was found."
end

---@param id string
---@param text string?
local function replace(id, text)
  if not notes.put(id:find("^p") and "project" or "user", id, text) then
    error(("there is no fact %q; search for its id"):format(id), 0)
  end
end

---@param args { text: string, scope: string? }
function tools.memory_save(args)
  local note = { text = one_line(args.text), scope = args.scope or "user" }
  notes.put(note.scope, notes.id(note), note.text)
  return ("Saved as %s in %s."):format(notes.id(note), notes.paths[note.scope])
end

---@param args { query: string }
function tools.memory_search(args)
  return show(best(args.query, all(), selkie.text.search))
end

---@param args { scope: string? }
function tools.memory_list(args)
  return show(all(args.scope))
end

---@param args { id: string, text: string }
function tools.memory_update(args)
  replace(args.id, one_line(args.text))
  return "Updated."
end

---@param args { id: string }
function tools.memory_forget(args)
  replace(args.id)
  return "Forgotten."
end

---@param args { query: string }
---@param call selkie.Call
function tools.session_search(args, call)
  local said, searched = {}, 0
  for _, stored in ipairs(selkie.sessions.list()) do
    local here = (stored.workspace .. "/"):find(selkie.folders.project[1] .. "/", 1, true) == 1
    if here and searched < SEARCHED_SESSIONS and stored.name ~= (call.session and call.session.name) then
      searched = searched + 1
      for _, message in ipairs(selkie.sessions.history(stored.name)) do
        said[#said + 1] = message.role ~= "tool" and { text = message.text, role = message.role, stored = stored }
          or nil
      end
    end
  end
  local lines = {}
  for index, found in ipairs(best(args.query, said, selkie.text.rank)) do
    lines[index] = ("[%s, %s, %s] %s"):format(
      found.stored.name,
      found.stored.updated:sub(1, 10),
      found.role,
      selkie.text.clip(found.text, 800)
    )
  end
  return #lines > 0 and table.concat(lines, "\n\n") or "Nothing was found."
end

return require("selkie.plugin")(tools)
