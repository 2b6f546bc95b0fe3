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

---A tool that works on one file, after which the model gets the instructions for that file.
---@param tool function
---@return function
local function visiting(tool)
  return function(args, call)
    if call.session and call.caller == "model" then
      require("selkie.instructions").visit(call.session, args.path)
    end
    return tool(args, call)
  end
end

local M = require("selkie.plugin")({
  read_file = visiting(reading.read_file),
  write_file = visiting(deferred("writing", "write_file")),
  edit_file = visiting(deferred("writing", "edit_file")),
  find_files = deferred("searching", "find_files"),
  grep = deferred("searching", "grep"),
})

M.preview = deferred("writing", "preview")

return M
