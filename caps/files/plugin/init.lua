local reading = require("reading")

---Most sessions read long before they search or write, so those modules load at their first call.
---@param module string
---@param name string
---@return function
local function deferred(module, name)
  return function(...)
    return require(module)[name](...)
  end
end

local M = require("selkie.plugin")({
  read_file = reading.read_file,
  write_file = deferred("writing", "write_file"),
  edit_file = deferred("writing", "edit_file"),
  find_files = deferred("searching", "find_files"),
  grep = deferred("searching", "grep"),
})

M.preview = deferred("writing", "preview")

return M
