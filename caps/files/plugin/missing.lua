-- The error for a path that does not exist, with the paths that may have been meant.

local selkie = require("selkie")

local M = {}

local MAX_COMPARED = 5000
local MAX_NAMED = 3
---A folder with no more entries than this is listed if nothing in it is close.
local MAX_LISTED = 20

---The paths whose last part is most like `name`. Case and a missing ending make no difference.
---@param name string
---@param paths string[]
---@return string[]
local function nearest(name, paths)
  local by_name, names = {}, {}
  local function add(key, path)
    if not by_name[key] then
      by_name[key], names[#names + 1] = {}, key
    end
    table.insert(by_name[key], path)
  end
  for _, path in ipairs(paths) do
    local own = path:match("([^/]*)/?$"):lower()
    add(own, path)
    if own:match("^(.+)%.") == name then
      add(name, path)
    end
  end
  return by_name[selkie.text.closest(name, names)] or {}
end

---@param path string
---@return string? hint
local function hint(path)
  local workspace, real = selkie.folders.workspace, selkie.fs.resolve(path)
  local folder, name = real:match("^(.*)/(.*)$")
  -- Permission to read one file elsewhere is not permission to list its folder.
  if (folder .. "/"):sub(1, #workspace + 1) ~= workspace .. "/" then
    return nil
  end
  local project = require("selkie.project")
  local all = selkie.fs.tree({ limit = MAX_COMPARED, tool = "find_files" }).items
  local near = nearest(name:lower(), all)
  -- Of many files with that name, one in the folder that was asked for comes first.
  for index, candidate in ipairs(near) do
    if (workspace .. "/" .. candidate):match("^(.*)/.") == folder then
      table.insert(near, 1, table.remove(near, index))
    end
  end
  if #near > 0 then
    return ("Did you mean %s? If so, call again with that path."):format(project.list(near, MAX_NAMED))
  elseif #all > 0 and #all <= MAX_LISTED then
    return "The workspace holds " .. project.list(all, MAX_LISTED)
  end
  return "find_files looks for a file by name."
end

---Like `selkie.fs.stat`, but raises if there is no such path and there is something helpful to say. Otherwise the
---system's own error will do.
---@param path string
---@return selkie.Stat?
function M.stat(path)
  local file = selkie.fs.stat(path)
  local help = not file and hint(path)
  if help then
    error(("%s: No such file or directory. %s"):format(path, help), 0)
  end
  return file
end

return M
