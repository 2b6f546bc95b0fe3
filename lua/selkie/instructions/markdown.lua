-- What instruction files need from Markdown: its blocks, and the `@path` imports outside code.

local M = {}

---@class selkie.Block
---@field text string With the blank lines after it.
---@field is_code boolean

---Paragraphs and fenced code. Joined, they are the text again.
---@param text string
---@return selkie.Block[]
function M.blocks(text)
  local blocks, lines, is_code, is_in_comment = {}, {}, false, false
  ---@type string?
  local fence
  local function finish()
    if #lines > 0 then
      blocks[#blocks + 1] = { text = table.concat(lines), is_code = is_code }
    end
    lines, is_code = {}, false
  end
  for line in text:gmatch("[^\n]*\n?") do
    local marks = line:match("^%s*(```+)[^`]*$") or line:match("^%s*(~~~+)")
    local follows_text = not is_code and #lines > 0 and lines[#lines]:find("%S")
    local starts_paragraph = not follows_text and line:find("%S")
    if fence then
      local closes_fence = marks and marks:find(fence, 1, true)
      if closes_fence then
        fence = nil
      end
    elseif is_in_comment then
      is_in_comment = not line:find("-->", 1, true)
    elseif marks or starts_paragraph then
      finish()
      fence, is_code = marks, marks ~= nil
      is_in_comment = line:find("^%s*<!%-%-") ~= nil and not line:find("-->", 1, true)
    end
    lines[#lines + 1] = line
  end
  finish()
  return blocks
end

---The paths after `@` in a text, outside code.
---@param text string
---@return string[]
function M.imports(text)
  local paths = {}
  for _, block in ipairs(text:find("@", 1, true) and M.blocks(text) or {}) do
    local may_import = not block.is_code and block.text:find("@", 1, true)
    local prose = not may_import and "" or " " .. block.text:gsub("`[^`\n]*`", " "):gsub("\\ ", "\0")
    for word in prose:gmatch("[%s(*]@([^%s#]+)") do
      paths[#paths + 1] = word:gsub("[,.;:?!)*]+$", ""):gsub("%z", " ")
    end
  end
  return paths
end

return M
