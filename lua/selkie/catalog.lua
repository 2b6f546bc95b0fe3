-- The skill catalog: a line for each skill, within a budget. Past it descriptions shrink. Then only the skills that
-- most likely matter keep theirs, and at last names go too.

local lists = require("selkie.lists")
local selkie = require("selkie")

local BUDGET = 24000
local HEADING = "Skills hold instructions and tools for special tasks. If one of these fits, call activate_skill first."
---A description cut shorter than this tells too little to be worth its bytes.
local SHORTEST = 40
local LIKELY_BYTES = 300
local HINT = "Skills that may help:\n%s\nIf one fits, call activate_skill with its name and wait for its instructions."
local MAX_HINTED = 3
local HINT_BYTES = 200

local M = {}

---@param text string
---@return string
local function escape(text)
  return text:find("<", 1, true) and (text:gsub("<", "&lt;")) or text
end

---@param skill selkie.Skill
---@param length integer? The most bytes of its description.
---@return string
function M.line(skill, length)
  local description = skill.description
  if length and #description > length then
    description = length == 0 and "" or description:sub(1, utf8.offset(description, 0, length - 2) - 1) .. "…"
  end
  return escape("- " .. skill.name .. (description == "" and "" or ": " .. description))
end

---The length to which descriptions must be cut to fit `room`. Short ones leave their share to the others.
---@param skills selkie.Skill[]
---@param room integer
---@return integer?
local function fair_length(skills, room)
  local lengths, least = {}, 0
  for index, skill in ipairs(skills) do
    lengths[index] = #skill.description
    room, least = room - #skill.name - #"- : \n", least + math.min(lengths[index], SHORTEST)
    if room < least then
      return 0
    end
  end
  table.sort(lengths)
  for index, length in ipairs(lengths) do
    local share = room // (#lengths - index + 1)
    if length > share then
      return share >= SHORTEST and share or 0
    end
    room = room - length
  end
  return nil
end

---Without those that only the user may activate.
---@param skills selkie.Skill[]
---@return selkie.Skill[]
function M.for_model(skills)
  local offered = {}
  for _, skill in ipairs(skills) do
    if not skill.user_only then
      offered[#offered + 1] = skill
    end
  end
  return offered
end

---Parts skills into those that most likely matter, which are the recently used and then the project's, and the rest.
---@param skills selkie.Skill[]
---@param room integer The most bytes for the lines of the first.
---@return string[] lines
---@return selkie.Skill[] rest
local function describe_likely(skills, room)
  local by_name, likely, lines, rest = {}, {}, {}, {}
  for _, skill in ipairs(skills) do
    by_name[skill.name] = skill
  end
  for _, name in ipairs(require("selkie.recent").list()) do
    likely[#likely + 1] = by_name[name]
  end
  for _, skill in ipairs(skills) do
    if skill.project then
      likely[#likely + 1] = skill
    end
  end
  local length = math.max(SHORTEST * 2, math.min(LIKELY_BYTES, room // math.max(#likely, 1) - SHORTEST))
  for _, skill in ipairs(likely) do
    local line = M.line(skill, length)
    if by_name[skill.name] and #line < room then
      lines[#lines + 1], room, by_name[skill.name] = line, room - #line - 1, nil
    end
  end
  for _, skill in ipairs(skills) do
    rest[#rest + 1] = by_name[skill.name]
  end
  return lines, rest
end

---@param budget integer
---@return string
local function render(budget)
  local lines, others, room = { HEADING }, {}, budget - #HEADING - 80
  -- The built-in skills keep their descriptions, unless the budget is tiny.
  for _, skill in ipairs(M.for_model(selkie.skills.list())) do
    if skill.builtin and budget > 4000 then
      lines[#lines + 1] = M.line(skill)
      room = room - #lines[#lines] - 1
    else
      others[#others + 1] = skill
    end
  end
  local length = fair_length(others, room)
  if length and length < LIKELY_BYTES then
    local described
    described, others = describe_likely(others, room // 2)
    for _, line in ipairs(described) do
      lines[#lines + 1], room = line, room - #line - 1
    end
    length = fair_length(others, room) or LIKELY_BYTES
  end
  for index, skill in ipairs(others) do
    local line = M.line(skill, length)
    room = room - #line - 1
    if room < 0 then
      lines[#lines + 1] = ("%d more skills are not listed; search_skills finds them."):format(#others - index + 1)
      return table.concat(lines, "\n")
    end
    lines[#lines + 1] = line
  end
  if length then
    lines[#lines + 1] = "search_skills gives whole descriptions."
  end
  return table.concat(lines, "\n")
end

local cache = {}

---@param window integer? The model's context window in tokens. The catalog takes at most an eighth of it.
---@return string
function M.render(window)
  local budget, generation = math.min(BUDGET, (window or BUDGET * 2) // 2), selkie.skills.generation()
  if cache.budget ~= budget or cache.generation ~= generation then
    cache = { budget = budget, generation = generation, text = render(budget) }
  end
  return cache.text
end

---The skills that a message may call for: first those that it triggers, and then those that share its words.
---@param message string
---@param active string[]
---@return string?
function M.hint(message, active)
  local is_named, lines = lists.set(active), {}
  for _, skills in ipairs({ selkie.skills.triggered(message), selkie.skills.fitting(message) }) do
    for _, skill in ipairs(skills) do
      if not is_named[skill.name] and not skill.user_only and #lines < MAX_HINTED then
        is_named[skill.name], lines[#lines + 1] = true, M.line(skill, HINT_BYTES)
      end
    end
  end
  return #lines > 0 and HINT:format(table.concat(lines, "\n")) or nil
end

---@param catalog string
---@return table<string, string> descriptions By name, less any mark of shortening.
local function entries(catalog)
  local found = {}
  for line in catalog:gmatch("\n%- ([^\n]*)") do
    local name, description = line:match("^(.-): (.*)$")
    found[name or line] = (description or ""):gsub("…$", "")
  end
  return found
end

---What to tell a model that was given the `old` catalog.
---@param old string
---@param new string
---@return string
function M.news(old, new)
  local before, now, lines = entries(old), entries(new), {}
  for _, skill in ipairs(M.for_model(selkie.skills.list())) do
    local name = escape(skill.name)
    local was = before[name]
    if now[name] and (not was or escape(skill.description):sub(1, #was) ~= was or #now[name] > #was + SHORTEST) then
      local is_shortened = #now[name] + 3 < #skill.description
      local length = is_shortened and math.max(#now[name], SHORTEST) or nil
      lines[#lines + 1] = M.line(skill, length)
    end
    before[name] = nil
  end
  local gone = lists.sorted_keys(before)
  if #lines > 0 then
    table.insert(lines, 1, "New or changed skills:")
  end
  if #gone > 0 then
    lines[#lines + 1] = "Skills that are gone: " .. table.concat(gone, ", ")
  end
  lines[#lines + 1] = new:match("\n(%d+ more skills[^\n]*)$")
  return table.concat(lines, "\n")
end

return M
