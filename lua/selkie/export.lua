-- A conversation as Markdown, or as one HTML file that runs nothing and loads nothing.

local format = require("selkie.ui.format")
local selkie = require("selkie")

local PAGE = [[
<!doctype html>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width">
<title>%s</title>
<style>
  :root { color-scheme: light dark }
  body { font: 16px/1.5 system-ui, sans-serif; max-width: 50rem; margin: 2rem auto; padding: 0 1rem }
  pre { background: #8882; padding: .75rem; overflow-x: auto }
  table { border-collapse: collapse }
  td, th { border: 1px solid #8886; padding: .25rem .5rem }
  summary { cursor: pointer; font-family: monospace }
  .user { border-left: 3px solid #09a; padding-left: 1rem; margin-top: 2rem; white-space: pre-wrap; font-weight: 600 }
</style>
%s
]]

local M = {}

---@class selkie.ExportedPart
---@field kind "user"|"reply"|"call"
---@field text string
---@field heading? string

---Selkie's own notes to the model are left out.
---@param messages selkie.Message[]
---@return selkie.ExportedPart[]
local function parts_of(messages)
  local parts, calls = {}, {}
  for _, message in ipairs(messages) do
    if message.words then
      parts[#parts + 1] = { kind = "user", text = message.words }
    elseif message.role == "assistant" and message.text:find("%S") then
      parts[#parts + 1] = { kind = "reply", text = message.text }
    elseif message.role == "tool" and calls[message.call_id] then
      local call = calls[message.call_id]
      local heading = ("%s %s %s"):format(message.success and "●" or "✗", call.name, format.gist(call.args))
      parts[#parts + 1] =
        { kind = "call", heading = heading, text = selkie.json.encode(call.args) .. "\n\n" .. message.text }
    end
    for _, call in ipairs(message.calls or {}) do
      calls[call.id] = call
    end
  end
  return parts
end

---@param text string
---@return string
local function fenced(text)
  local fence = "```"
  for run in text:gmatch("`+") do
    fence = #run >= #fence and run .. "`" or fence
  end
  return ("%s\n%s\n%s"):format(fence, (text:gsub("\n$", "")), fence)
end

---@param messages selkie.Message[]
---@return string
function M.markdown(messages)
  local blocks = {}
  for index, part in ipairs(parts_of(messages)) do
    if part.kind == "call" then
      blocks[index] = fenced(part.heading .. "\n" .. part.text)
    else
      blocks[index] = ("## %s\n\n%s"):format(part.kind == "user" and "User" or "Selkie", part.text)
    end
  end
  return table.concat(blocks, "\n\n") .. "\n"
end

---@param text string
---@return string
local function escaped(text)
  return (text:gsub("[&<>]", { ["&"] = "&amp;", ["<"] = "&lt;", [">"] = "&gt;" }))
end

---@param messages selkie.Message[]
---@param title string
---@return string
function M.html(messages, title)
  local blocks = {}
  for index, part in ipairs(parts_of(messages)) do
    if part.kind == "call" then
      blocks[index] = ("<details><summary>%s</summary><pre>%s</pre></details>"):format(
        escaped(part.heading),
        escaped(part.text)
      )
    else
      blocks[index] = part.kind == "user" and '<p class="user">' .. escaped(part.text) .. "</p>"
        or selkie.text.html(part.text)
    end
  end
  return PAGE:format(escaped(title), table.concat(blocks, "\n"))
end

return M
