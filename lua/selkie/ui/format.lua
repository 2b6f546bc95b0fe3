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

---Each line of a diff, indented and in its colour, after a newline.
---@param lines string[]
---@return selkie.Piece[]
function M.diff(lines)
  local styles, pieces = { ["+"] = "added", ["-"] = "removed", ["@"] = "muted" }, {}
  for index, line in ipairs(lines) do
    pieces[index] = { text = "\n  " .. line, style = styles[line:sub(1, 1)] }
  end
  return pieces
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
