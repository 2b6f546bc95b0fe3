-- Makes a plugin of a table of functions, one for each tool. What one raises is the tool's failure, and is not
-- tried again.

local strings = require("selkie.strings")

---@param handlers table<string, fun(args: table, call: selkie.Call): any, any>
---@return selkie.Plugin
return function(handlers)
  local M = { tools = {} }
  for name in pairs(handlers) do
    M.tools[#M.tools + 1] = name
  end

  function M.execute(tool, args, call)
    local ok, result, reason = pcall(handlers[tool], args, call)
    if ok then
      return result, reason
    end
    -- The place helps with a mistake in the code, and only distracts from a missing file.
    local message = tostring(result)
    local is_mistake = message:find("attempt to") or message:find("bad argument")
    if is_mistake then
      return nil, message
    end
    return nil, strings.without_position(message)
  end

  return M
end
