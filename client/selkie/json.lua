-- JSON for Lua 5.1 and later, with the conventions of Selkie's own `selkie.json`.

local M = {}

local MAX_DEPTH = 100
local ARRAY = {}
local ESCAPES = { ['"'] = '\\"', ["\\"] = "\\\\", ["\n"] = "\\n", ["\r"] = "\\r", ["\t"] = "\\t" }
local UNESCAPES = { b = "\b", f = "\f", n = "\n", r = "\r", t = "\t" }
local REPLACEMENT = "\239\191\189"
---The forms of a character of several bytes in UTF-8.
local SEQUENCES = {
  "^[\194-\223][\128-\191]",
  "^[\225-\236\238\239][\128-\191][\128-\191]",
  "^\224[\160-\191][\128-\191]",
  "^\237[\128-\159][\128-\191]",
  "^\240[\144-\191][\128-\191][\128-\191]",
  "^[\241-\243][\128-\191][\128-\191][\128-\191]",
  "^\244[\128-\143][\128-\191][\128-\191]",
}

M.null = setmetatable({}, { __name = "null" })

---Marks a table as an array, which matters if it is empty.
---@param items table?
---@return table
function M.array(items)
  return setmetatable(items or {}, ARRAY)
end

---A selection may end in the middle of a character, and JSON must be UTF-8.
---@param bytes string One byte over 127, and the continuation bytes after it.
---@return string
local function as_utf8(bytes)
  for _, sequence in ipairs(SEQUENCES) do
    local character = bytes:match(sequence)
    if character then
      return character .. (#character < #bytes and REPLACEMENT or "")
    end
  end
  return REPLACEMENT
end

---@param character string
---@return string
local function escape(character)
  return ESCAPES[character] or ("\\u%04x"):format(character:byte())
end

---@param number number
---@return string
local function encode_number(number)
  if number % 1 == 0 and math.abs(number) <= 2 ^ 53 then
    return ("%.0f"):format(number)
  end
  local short = ("%.15g"):format(number)
  -- The locale may have a decimal comma.
  return ((tonumber(short) == number and short or ("%.17g"):format(number)):gsub(",", "."))
end

---@param value any
---@param depth integer
---@return string
local function encode(value, depth)
  local kind = type(value)
  if value == nil or value == M.null then
    return "null"
  elseif kind == "string" then
    return '"' .. value:gsub('[%c"\\]', escape):gsub("[\128-\255][\128-\191]*", as_utf8) .. '"'
  elseif kind == "number" and value - value == 0 then
    return encode_number(value)
  elseif kind == "boolean" then
    return tostring(value)
  elseif kind ~= "table" then
    error(("%s cannot be made JSON"):format(kind == "number" and tostring(value) or "a " .. kind), 0)
  elseif depth > MAX_DEPTH then
    error(("a table is nested more than %d deep, or holds itself"):format(MAX_DEPTH), 0)
  end
  local parts, count = {}, 0
  for _ in pairs(value) do
    count = count + 1
  end
  if count == #value and (count > 0 or getmetatable(value) == ARRAY) then
    for index = 1, count do
      parts[index] = encode(value[index], depth + 1)
    end
    return "[" .. table.concat(parts, ",") .. "]"
  end
  for key, item in pairs(value) do
    parts[#parts + 1] = encode(tostring(key), depth) .. ":" .. encode(item, depth + 1)
  end
  -- A request that reads the same each time keeps the provider's cache.
  table.sort(parts)
  return "{" .. table.concat(parts, ",") .. "}"
end

---@param value any
---@return string
function M.encode(value)
  return encode(value, 1)
end

---@param code integer
---@return string
local function character_of(code)
  local tail, most = "", 127
  while code > most do
    tail = string.char(128 + code % 64) .. tail
    code, most = math.floor(code / 64), math.floor(63 / 2 ^ #tail)
  end
  return string.char((tail == "" and 0 or 256 - 2 * (most + 1)) + code) .. tail
end

---@param text string
---@param at integer Just after the opening quote.
---@return string value
---@return integer after
local function decode_string(text, at)
  local parts = {}
  while true do
    local stop = text:find('["\\]', at) or error("a string in the JSON has no end", 0)
    parts[#parts + 1] = text:sub(at, stop - 1)
    if text:sub(stop, stop) == '"' then
      return table.concat(parts), stop + 1
    end
    local high, low = text:match("^\\u([dD][89abAB]%x%x)\\u([dD][c-fC-F]%x%x)", stop)
    local code, letter = text:match("^\\u(%x%x%x%x)", stop), text:sub(stop + 1, stop + 1)
    if high then
      parts[#parts + 1] = character_of(0x10000 + (tonumber(high, 16) - 0xD800) * 0x400 + tonumber(low, 16) - 0xDC00)
    else
      parts[#parts + 1] = code and character_of(tonumber(code, 16)) or UNESCAPES[letter] or letter
    end
    at = stop + (high and 12 or code and 6 or 2)
  end
end

local WORDS = { ["true"] = true, ["false"] = false, null = M.null }

---@param text string
---@param at integer
---@return any value
---@return integer after
local function decode(text, at)
  local first, after = text:match("^%s*(.?)()", at)
  if first == '"' then
    return decode_string(text, after)
  elseif first ~= "{" and first ~= "[" then
    local word, after_word = text:match("^%s*([%w.+-]*)()", at)
    local value = tonumber(word) or WORDS[word]
    if value == nil then
      error(("not valid JSON at byte %d"):format(at), 0)
    end
    return value, after_word
  end
  local items, closing = first == "[" and M.array() or {}, first == "[" and "]" or "}"
  local mark, after_mark = text:match("^%s*(.?)()", after)
  while mark ~= closing do
    local key, item = #items + 1, nil
    if first == "{" then
      key, after = decode(text, after)
      after = text:match("^%s*:()", after) or error(("not valid JSON at byte %d"):format(after), 0)
    end
    item, after = decode(text, after)
    items[key] = item
    mark, after_mark = text:match("^%s*(.?)()", after)
    after = (mark == "," or mark == closing) and after_mark or error(("not valid JSON at byte %d"):format(after), 0)
  end
  return items, after_mark
end

---@param text string
---@return any
function M.decode(text)
  local value, after = decode(text, 1)
  if text:find("%S", after) then
    error(("not valid JSON at byte %d"):format(after), 0)
  end
  return value
end

---Takes the null fields out of a record, as Selkie does with its own.
---@param record table
---@return table
function M.without_nulls(record)
  for key, value in pairs(record) do
    if value == M.null then
      record[key] = nil
    end
  end
  return record
end

return M
