-- The commands for skills and tools.

local define = require("selkie.commands.define")
local lists = require("selkie.lists")
local selkie = require("selkie")

local command, lines, name_of, row = define.command, define.lines, define.name_of, define.row

---@return selkie.ToolSpec[]
local function all_tools()
  local tools = {}
  for _, capability in ipairs(selkie.capabilities()) do
    table.move(capability.tools, 1, #capability.tools, #tools + 1, tools)
  end
  return tools
end

command("skills", "list the skills, or search them: /skills [words]", function(query, session)
  local active = lists.set(session:skills())
  return lines(query == "" and selkie.skills.list() or selkie.skills.search(query), function(skill)
    return row(active[skill.name], skill.name, skill.description)
  end, "No skill matches.")
end)

command("commands", "list your Markdown commands, and the prompts of MCP servers", function()
  return lines(require("selkie.invocation.line").list(), function(entry)
    return not entry.is_skill and row(false, "/" .. entry.name, entry.about) or nil
  end, "There are none. A file such as .selkie/commands/review.md makes one.")
end)

command("deactivate", "hide a skill's tools again: /deactivate NAME", function(name, session)
  session:deactivate(name)
  return ("Skill %q is no longer active."):format(name)
end, function(_, session)
  return session:skills()
end)

command("caps", "list the capabilities; ● is visible", function(_, session)
  local visible = lists.set(session:tools())
  return lines(selkie.capabilities(), function(capability)
    local names = lists.map(capability.tools, name_of)
    return row(visible[names[1] or ""], capability.name, #names > 0 and table.concat(names, " ") or "(not started)")
  end)
end)

command("tools", "list the tools that the model can call now", function(_, session)
  local visible = lists.set(session:tools())
  return lines(all_tools(), function(tool)
    return visible[tool.name] and row(false, tool.name, (tool.description:gsub("%s+", " "))) or nil
  end, "There are none.")
end)

command("call", "call a tool: /call TOOL [JSON]", function(text, session)
  local name, json = text:match("^(%S+)%s*(.*)$")
  local result =
    session:call(name or error("which tool? /call TOOL [JSON]", 0), json ~= "" and selkie.json.decode(json) or {})
  if not result.success then
    error(result.output .. (result.output:find("[^\n]$") and "\n" or "") .. (result.error or "the tool failed"), 0)
  end
  return result.output
end, function(text)
  return text == "" and lists.map(all_tools(), name_of) or {}
end)
