-- Facts as the items of a Markdown list that a person can edit. All else in the file is left as it is.

local selkie = require("selkie")

---@class memory.Note
---@field text string
---@field scope string
---@field first integer Where its item begins in the file.
---@field last integer Where it ends.

local folder, root = selkie.folders.config .. "/memory", selkie.folders.project[1]

local M = {}

---A project's notes are kept outside it, so that a cloned repository cannot bring its own.
M.paths = {
  user = folder .. "/user.md",
  project = ("%s/%s-%s.md"):format(folder, root:match("[^/]*$"), selkie.text.digest(root):sub(1, 8)),
}

---@param scope string
---@return memory.Note[] notes, string content
function M.read(scope)
  local content = selkie.fs.stat(M.paths[scope]) and selkie.fs.text(M.paths[scope]) or ""
  content = (content == "" or content:sub(-1) == "\n") and content or content .. "\n"
  local notes, first = {}, 1
  while first <= #content do
    local last = content:find("\n", first, true) --[[@as integer]]
    local line, previous = content:sub(first, last - 1), notes[#notes]
    if line:byte(-1) == 32 or line:find("\194\160", 1, true) then
      line = line:gsub("\194\160", " "):gsub(" +$", "")
    end
    local item = line:match("^[-*+] +(.*)")
    if not item and previous and previous.last == first - 1 and line:find("^%s+%S") then
      previous.text, previous.last = previous.text .. " " .. line:match("%S.*"), last
    elseif item or line:find("^%s*[^#%s]") then
      notes[#notes + 1] = { text = item or line, scope = scope, first = first, last = last }
    end
    first = last + 1
  end
  return notes, content
end

---It comes from the text, so it holds however the file is rearranged.
---@param note { text: string, scope: string }
---@return string
function M.id(note)
  return note.scope:sub(1, 1) .. selkie.text.digest(note.text):sub(1, 8)
end

---Replaces the note of that id, or with no such note adds one. Without text it only removes.
---@param scope string
---@param id string
---@param text string?
---@return boolean found
function M.put(scope, id, text)
  local _lock <close> = selkie.fs.lock(folder .. "/.lock")
  local notes, content = M.read(scope)
  local first, last, found = #content + 1, #content, false
  for _, note in ipairs(notes) do
    if M.id(note) == id then
      first, last, found = note.first, note.last, true
    end
  end
  if found or text and id == M.id({ text = text, scope = scope }) then
    selkie.fs.write(
      M.paths[scope],
      content:sub(1, first - 1) .. (text and "- " .. text .. "\n" or "") .. content:sub(last + 1)
    )
  end
  return found
end

return M
