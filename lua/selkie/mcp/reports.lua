-- What `/mcp` and `selkie mcp` say of the servers.

local mcp = require("selkie.mcp")
local selkie = require("selkie")

local M = {}

local NONE = "There are no MCP servers. `selkie mcp add` adds one."

---Without its arguments or its query, either of which may hold a key.
---@param server { url: string?, command: string? }
---@return string
local function address(server)
  return server.url and (server.url:gsub("%?.*", ""):gsub("//[^/]*@", "//")) or server.command or ""
end

---@param states table<string, string>? In place of those that are known without connecting.
---@return string
function M.all(states)
  local lines = {}
  for index, server in ipairs(mcp.list()) do
    lines[index] = ("%-18s %s (%s)"):format(
      server.name,
      address(server),
      states and states[server.name] or server.state
    )
  end
  return #lines > 0 and table.concat(lines, "\n") or NONE
end

---Connects to every server, to say whether it works.
---@return string
function M.checked()
  local states = {}
  selkie.map(mcp.servers(), function(server)
    local ok, outcome = pcall(function()
      server:connect({ quietly = true })
      return ("works, with %d tools"):format(#require("selkie.mcp.tools").list(server))
    end)
    states[server.name] = ok and outcome or "failed: " .. tostring(outcome):gsub("%s+", " ")
    return ok
  end)
  return M.all(states)
end

---Connects to a server, and lists its tools, prompts and resources.
---@param name string
---@return string
function M.one(name)
  local server, tools = mcp.get(name), require("selkie.mcp.tools")
  local lines = { ("%s %s"):format(server.name, address(server.settings)) }
  for _, tool in ipairs(tools.list(server)) do
    lines[#lines + 1] = ("  tool      %s: %s"):format(tool.name, tool.description:match("[^\n]*%S") or "")
  end
  server:list_prompts()
  for _, prompt in ipairs(require("selkie.mcp.prompts").known(server)) do
    local hint = prompt.hint and " " .. prompt.hint or ""
    lines[#lines + 1] = ("  prompt    /%s%s: %s"):format(prompt.command, hint, prompt.description)
  end
  local connection = server:connect()
  for _, resource in ipairs(connection:info().capabilities.resources and tools.list_resources(connection) or {}) do
    lines[#lines + 1] = "  resource  " .. resource
  end
  return table.concat(lines, "\n")
end

---@param name string
---@return string
function M.login(name)
  mcp.login(name)
  return ("Logged in to %s."):format(name)
end

---@param name string
---@return string
function M.logout(name)
  local server = mcp.get(name)
  local url = server.settings.url and require("selkie.mcp.settings").expand(server.settings, server.variables).url
  server:disconnect()
  return (url and selkie.mcp.forget(url) and "Logged out of %s." or "There was no login for %s."):format(name)
end

return M
