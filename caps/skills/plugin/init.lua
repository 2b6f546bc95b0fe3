local selkie = require("selkie")

local tools = {}

---@param args { name: string }
---@param call selkie.Call
function tools.activate_skill(args, call)
  return call.session and call.session:activate(args.name) or selkie.skills.read(args.name)
end

---@param args { query: string }
function tools.search_skills(args)
  local lines = {}
  for index, skill in ipairs(selkie.skills.search(args.query, 8)) do
    lines[index] = require("selkie.catalog").line(skill, 1024)
  end
  return #lines > 0 and table.concat(lines, "\n") or "No skill matches. Try other words, or go on without one."
end

return require("selkie.plugin")(tools)
