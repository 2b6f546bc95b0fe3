-- What a script's prompts may come from, beside the script. A checkpoint notices when one of these has changed.

local selkie = require("selkie")

local M = {}

---Digests of the instruction files, and of the modules that have been loaded from files.
---@return table<string, string>
function M.digests()
  local texts = {}
  for index, section in ipairs((require("selkie.instructions").read())) do
    texts[index] = section.text
  end
  local digests = { ["the instructions"] = selkie.text.digest(table.concat(texts, "\n")) }
  local paths, places = {}, selkie.folders.config .. "/lua/?.lua;" .. package.path
  for name in pairs(package.loaded) do
    paths[#paths + 1] = type(name) == "string" and package.searchpath(name, places) or nil
  end
  for _, path in ipairs(paths) do
    digests[path] = selkie.text.digest(selkie.fs.read(path))
  end
  return digests
end

return M
