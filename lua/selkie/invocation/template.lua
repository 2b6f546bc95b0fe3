-- Fills in the body of a skill or a command: arguments, variables, and the output of inline commands.
-- What has been filled in is never read again, so an argument cannot bring a command of its own.

local M = {}

local HAS_PROGRAM = { awk = true, gawk = true, mawk = true, sed = true, perl = true, ruby = true }
---Where a shell reads its text a second time or by other rules, no quoting is sure to hold.
local UNQUOTABLE =
  { "<<", "`", "#", "%(%(", "%[%[", "%$[%['{]", "%f[%w]eval%f[%W]", "%f[%w]case%f[%W]", "%f[%w]let ", "sh +%-%a*c" }

---@class selkie.Filling
---@field arguments string As they were typed.
---@field names string[] The names of the first arguments.
---@field variables table<string, string>
---@field takes_arguments boolean? Whether the file says so. If not, a `$1` in its code is that code's own.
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
  local number, default, after_default = text:match("^%${(%d):%-([%w_./-]*)}()", at)
  if number and takes_numbers then
    return values.words[tonumber(number) - values.first + 1] or default, nil, after_default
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

---Marks the bytes of quoted programs, as in `awk '{ print $1 }'`, whose `$1` is their own.
---@param text string
---@return fun(at: integer): boolean
local function program_finder(text)
  local spans, next_span = {}, 1
  for name, after in text:gmatch("%f[%w](%a+) ()") do
    local options = HAS_PROGRAM[name] and text:match("^[^'\n|]*", after)
    -- In prose, an apostrophe follows a letter.
    options = options and not (" " .. options):find("%s%w[%w,.]*$") and options
    -- A quoted separator, as in `awk -F',' '...'`, comes before the program.
    local programs = options
      and (text:match("^'[^']?[^']?' +'[^']*'", after + #options) or text:match("^'[^']*'", after + #options))
    spans[#spans + 1] = programs and { after + #options, after + #options + #programs } or nil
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
---@param takes_numbers boolean
---@return string
local function substitute(text, values, is_command, takes_numbers)
  local parts, copied, at, quotes = {}, 1, 1, { false }
  local is_in_program = program_finder(text)
  local cannot_quote = is_command
    and require("selkie.patterns").has_any(text:gsub("%${[%w_]+}", ""):gsub("%${%d:%-[%w_./-]*}", ""), UNQUOTABLE)
  while true do
    at = text:find(is_command and "[$\\'\"()]" or "[$\\]", at) or 0
    if at == 0 then
      return table.concat(parts) .. text:sub(copied)
    end
    local mark, value, words, after = text:sub(at, at), nil, nil, nil
    if mark == "$" then
      value, words, after = placeholder(text, at, values, takes_numbers and not is_in_program(at))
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

---Fills in prose, and runs each !`command` at the start of a word.
---@param text string
---@param values selkie.Values
---@param takes_numbers boolean
---@return string
local function fill_prose(text, values, takes_numbers)
  local parts, from = {}, 1
  for first, command, after in text:gmatch("%f[^%s%z]()!`([^`\n]+)`()") do
    parts[#parts + 1] = substitute(text:sub(from, first - 1), values, false, takes_numbers)
    parts[#parts + 1], from = values.filling.run(substitute(command, values, true, takes_numbers)), after
  end
  return table.concat(parts) .. substitute(text:sub(from), values, false, takes_numbers)
end

---@param code string With its fences.
---@param values selkie.Values
---@return string
local function fill_code(code, values)
  local takes_numbers = values.filling.takes_arguments == true
  local script, rest = code:match("^%s*```!%s*\n(.-)\n[ \t]*```(%s*)$")
  if script then
    local without_comments = ("\n" .. script):gsub("\n[ \t]*#[^\n]*", "")
    return values.filling.run(substitute(without_comments:sub(2), values, true, true)) .. rest
  elseif code:find("^[^\n]*\n%s*!`[^`\n]+`%s*\n%s*[`~]+%s*$") then
    return fill_prose(code, values, takes_numbers)
  end
  -- Among other lines of code, an inline command is an example.
  return substitute(code, values, false, takes_numbers)
end

---Arguments split at spaces. Quotes around whole words keep them together; apostrophes and backslashes stay.
---@param arguments string
---@param most integer? The last of so many takes all the rest, as it was typed.
---@return string[]
function M.words(arguments, most)
  local words, at = {}, 1
  while arguments:find("%S", at) do
    local _, word, after = arguments:match("^%s*(['\"])(.-)%1%f[%s%z]()", at)
    if not word then
      word, after = arguments:match("^%s*(%S+)()", at)
    end
    if #words + 1 == most and arguments:find("%S", after) then
      word, after = arguments:match("^%s*(.*)()", at)
    end
    words[#words + 1], at = word, after
  end
  return words
end

---The number for the first argument in a body's prose, if it has one. Claude Code once counted from `$1`, and now
---counts from `$0`.
---@param body string
---@return integer?
function M.first_number(body)
  local first
  for _, block in ipairs(require("selkie.instructions.markdown").blocks(body)) do
    local text = block.is_code and not block.text:find("^%s*```!") and "" or block.text
    local is_in_program = program_finder(text)
    for place, digit in text:gmatch("()%$([01])%f[%W]") do
      local at = math.tointeger(place) or 1
      if not is_in_program(at) and not text:find("^[.,]%d", at + 2) and text:sub(at - 1, at - 1) ~= "\\" then
        first = math.min(first or 1, math.tointeger(tonumber(digit)) or 1)
      end
    end
  end
  return first
end

---@param body string
---@param filling selkie.Filling
---@return string text
---@return boolean has_used_arguments
function M.fill(body, filling)
  local first, parts = M.first_number(body), {}
  local values = { filling = filling, words = M.words(filling.arguments), first = first or 1, used = false }
  for index, block in ipairs(require("selkie.instructions.markdown").blocks(body)) do
    parts[index] = block.is_code and fill_code(block.text, values)
      or fill_prose(block.text, values, first ~= nil or filling.takes_arguments == true)
  end
  return table.concat(parts), values.used
end

return M
