-- Fills in the body of a skill or a command: arguments, variables, and the output of inline commands.
-- What has been filled in is never read again, so an argument cannot bring a command of its own.

local selkie = require("selkie")

local M = {}

---@class selkie.Filling
---@field arguments string As they were typed.
---@field names string[] The names of the first arguments.
---@field variables table<string, string>
---@field run fun(command: string): string

---@class selkie.Values
---@field filling selkie.Filling
---@field words string[]
---@field first integer The number that stands for the first word.
---@field used boolean Whether the body has a place for arguments.

---What the placeholder at `at` stands for, as a text and as words, and where it ends.
---@param text string
---@param at integer The place of a `$`.
---@param values selkie.Values
---@param takes_numbers boolean
---@return string? value
---@return string[]? words
---@return integer? after
local function placeholder(text, at, values, takes_numbers)
  local variable, after = text:match("^%${([%w_]+)}()", at)
  if variable and values.filling.variables[variable] then
    return values.filling.variables[variable], nil, after
  end
  local index, after_index = text:match("^%$ARGUMENTS%[(%d%d?)%]()", at)
  local name, after_name = text:match("^%$([%w_]+)()", at)
  name, after_name = name or variable, after_name or after
  if index then
    return values.words[tonumber(index) + 1], nil, after_index
  elseif name == "ARGUMENTS" then
    return values.filling.arguments, values.words, after_name
  elseif name and name:find("^%d$") and takes_numbers and not text:find("^[.,]%d", after_name) then
    return values.words[tonumber(name) - values.first + 1], nil, after_name
  end
  for place, declared in ipairs(values.filling.names) do
    if declared == name then
      return values.words[place] or "", nil, after_name
    end
  end
  return nil, nil, nil
end

---A value as a shell takes it for mere text, inside the quotes that are open.
---@param value string
---@param words string[]?
---@param quote string?
---@return string
local function for_shell(value, words, quote)
  if quote == '"' then
    return (value:gsub('[$`"\\]', "\\%0"))
  elseif quote == "'" then
    return (value:gsub("'", [['\'']]))
  end
  local quoted = {}
  for index, word in ipairs(words or { value }) do
    quoted[index] = word:find("^[%w_./:@+-]+$") and word or "'" .. for_shell(word, nil, "'") .. "'"
  end
  return table.concat(quoted, " ")
end

---Follows the quotes of a command. `quotes` has one entry for each `$(` that is open, which starts without any.
---@param command string
---@param at integer
---@param quotes (string|false)[]
local function follow_quotes(command, at, quotes)
  local mark, quote = command:sub(at, at), quotes[#quotes]
  if mark == quote or not quote and (mark == "'" or mark == '"') then
    quotes[#quotes] = mark ~= quote and mark
  elseif mark == "(" and (not quote or quote == '"' and command:sub(at - 1, at - 1) == "$") then
    quotes[#quotes + 1] = false
  elseif mark == ")" and not quote and #quotes > 1 then
    quotes[#quotes] = nil
  end
end

---Marks the bytes of programs such as `'{ print $1 }'`, whose `$1` is their own.
---@param text string
---@return fun(at: integer): boolean
local function program_finder(text)
  local spans, next_span = {}, 1
  for first, program, last in text:gmatch("%f[%S]()('[^']*')()") do
    spans[#spans + 1] = program:find("^[^\n]*{") and program:find("}") and { first, last } or nil
  end
  return function(at)
    while spans[next_span] and spans[next_span][2] <= at do
      next_span = next_span + 1
    end
    return spans[next_span] ~= nil and spans[next_span][1] < at
  end
end

---@param text string
---@param values selkie.Values
---@param is_command boolean
---@return string
local function substitute(text, values, is_command)
  local parts, copied, at, quotes = {}, 1, 1, { false }
  local is_in_program = program_finder(text)
  -- In a here-document or in backquotes, no quoting is sure to hold.
  local cannot_quote = is_command and (text:find("<<", 1, true) or text:find("`", 1, true))
  while true do
    at = text:find(is_command and "[$\\'\"()]" or "[$\\]", at) or 0
    if at == 0 then
      return table.concat(parts) .. text:sub(copied)
    end
    local mark, value, words, after = text:sub(at, at), nil, nil, nil
    if mark == "$" then
      value, words, after = placeholder(text, at, values, not is_in_program(at))
    end
    if value and after then
      if cannot_quote and value:find("[^%w_./:@+ -]") then
        error(("%q cannot be put safely into the command %s"):format(value, text), 0)
      end
      values.used = values.used or not text:find("^%${CLAUDE_", at)
      parts[#parts + 1] = text:sub(copied, at - 1)
        .. (is_command and for_shell(value, words, quotes[#quotes] or nil) or value)
      copied, at = after, after
    elseif mark == "\\" and not is_command and (text:find("^%$%d", at + 1) or text:find("^%$ARGUMENTS", at + 1)) then
      parts[#parts + 1] = text:sub(copied, at - 1)
      copied, at = at + 1, at + 2
    elseif mark == "\\" then
      at = at + (is_command and quotes[#quotes] ~= "'" and 2 or 1)
    else
      follow_quotes(text, at, quotes)
      at = at + 1
    end
  end
end

---The next inline command: !`command` at the start of a word, or a fence that opens with ```!.
---@param text string
---@param from integer
---@return integer? first
---@return integer last
---@return string command
local function next_command(text, from)
  local first = text:find("!", from, true)
  while first do
    local command, after = text:match("^!`([^`\n]+)`()", first)
    if command and (first == 1 or text:find("^%s", first - 1)) then
      return first, after - 1, command
    end
    if first > 3 and text:sub(first - 3, first) == "```!" then
      command, after = text:match("^![ \t]*\n(.-)\n[ \t]*```()", first)
      if command then
        return first - 3, after - 1, command
      end
    end
    first = text:find("!", first + 1, true)
  end
  return nil, #text, ""
end

---Arguments as a shell would split them, or at spaces if a quote is left open, as an apostrophe leaves it.
---@param arguments string
---@return string[]
function M.words(arguments)
  local words = selkie.text.words((arguments:gsub("%f[%S]#", "\\#")))
  if not words then
    words = {}
    for word in arguments:gmatch("%S+") do
      words[#words + 1] = word
    end
  end
  return words
end

---@param body string
---@param filling selkie.Filling
---@return string text
---@return boolean has_used_arguments
function M.fill(body, filling)
  local words = M.words(filling.arguments)
  -- Claude Code once counted from $1 and now counts from $0. A body shows which it means.
  local counts_from_zero = body:gsub("%f[%S]'[^'\n]*'", ""):gsub("%$0[.,]%d", ""):find("%$0%f[%D]")
  local values = { filling = filling, words = words, first = counts_from_zero and 0 or 1, used = false }
  local parts, from = {}, 1
  repeat
    local first, last, command = next_command(body, from)
    parts[#parts + 1] = substitute(body:sub(from, (first or 0) - 1), values, false)
    parts[#parts + 1] = first and filling.run(substitute(command, values, true))
    from = last + 1
  until not first
  return table.concat(parts), values.used
end

return M
