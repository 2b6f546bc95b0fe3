-- Small pieces of wording that the built-in display shares. Your own renderers may use them too.

local M = {}

---@param count integer
---@param noun string
---@return string
function M.plural(count, noun)
  return ("%d %s%s"):format(count, noun, count == 1 and "" or "s")
end

---@param count integer
---@return string
function M.tokens(count)
  if count >= 999500 then
    return ("%.3gM"):format(count / 1e6)
  end
  return count < 1000 and tostring(count) or (count < 100000 and "%.1fk" or "%.0fk"):format(count / 1e3)
end

---@param dollars number
---@return string
function M.cost(dollars)
  return (dollars < 0.1 and "$%.4f" or "$%.2f"):format(dollars)
end

---@param seconds number
---@return string
function M.duration(seconds)
  local whole = math.floor(seconds)
  return whole < 60 and whole .. "s" or ("%dm %02ds"):format(whole // 60, whole % 60)
end

---@param seconds number
---@return string
function M.age(seconds)
  for _, unit in ipairs({ { 86400, "day" }, { 3600, "hour" }, { 60, "minute" } }) do
    if seconds >= unit[1] then
      return M.plural(math.floor(seconds / unit[1]), unit[2]) .. " ago"
    end
  end
  return "just now"
end

---The start of a text, in one line.
---@param text string
---@param most? integer Characters; 200.
---@return string
function M.one_line(text, most)
  most = most or 200
  local line = text:sub(1, most * 8):gsub("%s+", " "):match("^ ?(.-) ?$")
  local cut = not line:find("^[\128-\191]") and utf8.offset(line, most + 1)
  return cut and cut <= #line and line:sub(1, utf8.offset(line, most) - 1) .. "…" or line
end

---@param text string
---@return string[]
function M.lines(text)
  local lines, start = {}, 1
  while start <= #text do
    local stop = text:find("\n", start, true) or #text + 1
    lines[#lines + 1], start = text:sub(start, stop - 1), stop + 1
  end
  return lines
end

---A line of a command's output as a terminal would leave it: without colours, and after its last carriage return.
---@param line string
---@return string
function M.settled(line)
  return (line:gsub("\27%[[%d;?]*[A-Za-z]", ""):gsub("\r+$", ""):gsub("^.*\r", ""))
end

---How many bytes two texts share at their start, and at their end. Neither count splits a character.
---@param old string
---@param new string
---@return integer, integer
local function shared_ends(old, new)
  local most, start, finish = math.min(#old, #new), 0, 0
  while start < most and old:byte(start + 1) == new:byte(start + 1) do
    start = start + 1
  end
  while start > 0 and old:find("^[\128-\191]", start + 1) do
    start = start - 1
  end
  while finish < most - start and old:byte(-finish - 1) == new:byte(-finish - 1) do
    finish = finish + 1
  end
  while finish > 0 and old:find("^[\128-\191]", -finish) do
    finish = finish - 1
  end
  return start, finish
end

---Each line of a diff, indented and in its colour. Where one line has replaced another, the part that differs stands out.
---@param lines string[]
---@return selkie.Text[]
function M.diff(lines)
  local styles, rows = { ["+"] = "added", ["-"] = "removed", ["@"] = "muted" }, {}
  ---@param index integer
  ---@return string
  local function sign(index)
    return (lines[index] or ""):sub(1, 1)
  end
  for index, line in ipairs(lines) do
    local style, first = styles[sign(index)], sign(index) == "-" and index or index - 1
    rows[index] = { text = "  " .. line, style = style }
    local is_pair = sign(first) == "-" and sign(first + 1) == "+" and sign(first - 1) ~= "-" and sign(first + 2) ~= "+"
    if is_pair and not lines[first]:find("^%-%-%- ") then
      local start, finish = shared_ends(lines[first]:sub(2), lines[first + 1]:sub(2))
      rows[index] = {
        { text = "  " .. line:sub(1, start + 1), style = style },
        { text = line:sub(start + 2, #line - finish), style = style .. "_part" },
        { text = line:sub(#line - finish + 1), style = style },
      }
    end
  end
  return rows
end

---An error's message, without the place in Selkie's own files that raised it.
---@param reason any
---@return string
function M.without_place(reason)
  return (tostring(reason):gsub("^selkie/[%w/]+%.lua:%d+: ", ""))
end

---A stored message as the user typed it, without the files that `@` attached.
---@param words string
---@return string
function M.as_typed(words)
  return (words:gsub("\n\n<file path=.*", ""))
end

---A call's arguments in a few words.
---@param args table
---@return string
function M.gist(args)
  for _, name in ipairs({ "command", "pattern", "query", "url", "path", "name", "task", "question", "code" }) do
    if type(args[name]) == "string" then
      return M.one_line(args[name], 300)
    end
  end
  local json = require("selkie").json.encode(args)
  return json == "{}" and "" or M.one_line(json, 300)
end

return M
