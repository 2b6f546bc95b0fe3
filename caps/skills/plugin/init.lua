local selkie = require("selkie")

local tools = {}

---@param args { name: string, arguments: string? }
---@param call selkie.Call
function tools.activate_skill(args, call)
  for _, tool in ipairs(call.session and not selkie.skills.origin(args.name) and call.session:tools() or {}) do
    if tool == args.name then
      error(tool .. " is a tool that you have already, and no skill. Call it directly", 0)
    end
  end
  return call.session and call.session:activate(args.name, args.arguments) or selkie.skills.read(args.name)
end

---@param args { query: string }
---@param call selkie.Call
function tools.search_skills(args, call)
  local lines = {}
  local catalog = require("selkie.catalog")
  for index, skill in ipairs(catalog.for_model(selkie.skills.search(args.query, 24))) do
    lines[index] = index <= 8 and catalog.line(skill, 1024) or nil
  end
  if #lines == 0 then
    return "No skill matches. Try other words, or go on without one. To search files, use grep."
  end
  local next_step = "\nThese are only descriptions. Call activate_skill with a name to get what that skill holds."
  return table.concat(lines, "\n") .. (call.whole and "" or next_step)
end

return require("selkie.plugin")(tools)
