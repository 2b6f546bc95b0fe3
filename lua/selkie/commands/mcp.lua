-- The command for MCP servers.

local define = require("selkie.commands.define")
local lists = require("selkie.lists")
local selkie = require("selkie")

define.command("mcp", "list MCP servers; /mcp NAME, /mcp login|logout|restart NAME", function(text)
  local reports, action, name = require("selkie.mcp.reports"), text:match("^(%S+)%s+(%S+)$")
  if action == "login" or action == "logout" then
    return reports[action](name)
  elseif action == "restart" then
    local server = require("selkie.mcp").get(name)
    server:disconnect()
    server.relist()
    return reports.one(name)
  end
  return text == "" and reports.all() or reports.one(text)
end, function(text)
  local names = lists.map(selkie.mcp.list(), define.name_of)
  return text == "" and table.move({ "login", "logout", "restart" }, 1, 3, #names + 1, names) or names
end)
