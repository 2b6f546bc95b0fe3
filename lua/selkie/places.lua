-- The folders that hold a set-up: the user's, the project's and those of packages, and how far each is trusted.

local selkie = require("selkie")
local strings = require("selkie.strings")

---@class selkie.Place
---@field folder string
---@field owner "user"|"project"|"package"
---@field root string? The project's folder that holds it.

local M = {}

---@param path string
---@param folder string
---@return boolean
function M.is_below(path, folder)
  return path == folder or path:sub(1, #folder + 1) == folder .. "/" or folder == "/"
end

---@param real string
---@return boolean
function M.is_in_project(real)
  return M.is_below(real, selkie.folders.project[1]) and not real:find("/%.git/")
end

---The user's .claude folder and then the project's, from its root down. There are none if they are turned off.
---@return selkie.Place[]
function M.claude()
  if not selkie.reads_claude_files() then
    return {}
  end
  local places = { { folder = selkie.folders.home .. "/.claude", owner = "user" } }
  for _, root in ipairs(selkie.folders.project) do
    if root ~= selkie.folders.home then
      places[#places + 1] = { folder = root .. "/.claude", owner = "project", root = root }
    end
  end
  return places
end

---A file's text. A project's file must stay in the project until it is trusted, and never leads to a guarded file.
---@param path string
---@param owner string
---@return string
function M.read(path, owner)
  if owner ~= "project" then
    return selkie.fs.text(path)
  end
  local real = selkie.fs.resolve(path)
  if real ~= path and selkie.fs.guarded(real) then
    error(path .. ": leads out of the project or to a secret, or to a file that a rule guards", 0)
  elseif not M.is_in_project(real) and not selkie.fs.trusted(path) then
    error(path .. ": leads out of the project or to a secret; `selkie trust` allows that", 0)
  end
  local ok, text = pcall(selkie.fs.text, path, { project = M.is_in_project(real) })
  if not ok then
    error(strings.without_position(text), 0)
  end
  return text
end

---Whether what the file allows takes effect.
---@param path string
---@param owner string
---@return boolean
function M.may_grant(path, owner)
  return owner ~= "project" or selkie.fs.trusted(path)
end

---The fields and the body of a Markdown file. An error names the file and the line.
---@param path string
---@param owner string
---@return table fields
---@return string body
---@return selkie.FrontmatterFault[] faults
function M.read_markdown(path, owner)
  local ok, fields, body, faults = pcall(selkie.text.frontmatter, M.read(path, owner))
  if not ok then
    error(("%s:%s"):format(path, fields), 0)
  end
  return fields, body, faults
end

---The value in a JSON file that may have comments. An error names the file and the line.
---@param path string
---@param text string
---@return table
function M.decode_json(path, text)
  local ok, value = pcall(selkie.json.decode, text, { comments = true })
  if not ok then
    error(("%s:%s"):format(path, value), 0)
  elseif value == nil or value == selkie.json.null then
    return {}
  end
  return type(value) == "table" and value[1] == nil and value or error(path .. ":1: is not a JSON object", 0)
end

---A function that gives the line on which a string first stands in a JSON text, or else 1.
---@param text string
---@return fun(value: any): integer
function M.line_finder(text)
  local lines, number = {}, 0
  for line in text:gmatch("[^\n]*") do
    number = number + 1
    -- Escaped backslashes and quotes are put in a form that ends no string.
    for quoted in line:gsub("\\\\", "\\u005c"):gsub('\\"', "\\u0022"):gmatch('"[^"]*"') do
      local _, value = pcall(selkie.json.decode, quoted)
      lines[value] = lines[value] or number
    end
  end
  return function(value)
    return lines[value] or 1
  end
end

---For each path, the Markdown files at or below it.
---@param paths string[]
---@return string[][]
function M.markdown_files(paths)
  local found = {}
  for index, files in ipairs(#paths > 0 and selkie.fs.walk(paths) or {}) do
    found[index] = {}
    for _, file in ipairs(files) do
      if file:sub(-3):lower() == ".md" then
        table.insert(found[index], file)
      end
    end
  end
  return found
end

return M
