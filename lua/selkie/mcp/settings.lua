-- A server's settings as the files of various programs write them, and as a connection takes them.

local selkie = require("selkie")
local without_nulls = require("selkie.without_nulls")

local M = {}

local KINDS = {
  command = "string",
  url = "string",
  cwd = "string",
  args = "list",
  env = "map",
  headers = "map",
  disabledTools = "list",
  excludeTools = "list",
  includeTools = "list",
}

---@param value any
---@param kind string
---@return boolean
local function is_of_kind(value, kind)
  if kind == "string" or type(value) ~= "table" then
    return kind == "string" and type(value) == "string"
  end
  for key, item in pairs(value) do
    if type(item) == "table" or (type(key) == "string") ~= (kind == "map") then
      return false
    end
  end
  return true
end

---@param written table
---@return selkie.McpServer
function M.check(written)
  local server = without_nulls(written)
  server.url = server.url or server.serverUrl or server.httpUrl
  server.disabled = server.disabled or server.enabled == false
  for field, kind in pairs(KINDS) do
    if server[field] ~= nil and not is_of_kind(server[field], kind) then
      error(("%s must be a %s"):format(field, kind), 0)
    end
  end
  for name, value in pairs(server.headers or {}) do
    local is_set_by_transport = name:lower() == "accept"
    if is_set_by_transport or value == false then
      server.headers[name] = nil
    end
  end
  if server.envFile then
    selkie.log.warn(("an MCP server's envFile %s is not read; name the variables in its env"):format(server.envFile))
  end
  if server.arguments and not server.args then
    error('the field for its arguments is "args"', 0)
  elseif server.timeout ~= nil and type(server.timeout) ~= "number" then
    error("timeout must be a number of seconds", 0)
  elseif server.url and server.url:find("^wss?:") then
    error("Selkie speaks MCP over standard input and over HTTP, not over WebSocket", 0)
  end
  return server
end

---Fills in ${NAME}, ${NAME:-default} and ${env:NAME}, and the names that programs have for folders.
---@generic T
---@param value T
---@param variables table<string, string>
---@return T
local function expand(value, variables)
  if type(value) == "table" then
    local expanded = {}
    for key, item in pairs(value) do
      expanded[key] = expand(item, variables)
    end
    return expanded
  elseif value == nil then
    return nil
  end
  local text = tostring(value):gsub("{(CUR_SKILL_DIR)}", variables):gsub("%${env:", "${")
  return (
    text:gsub("%${([%w_]+)(:?%-?)(.-)}", function(name, mark, default)
      if name == "input" and mark == ":" then
        error(
          ("Selkie does not ask for ${input:%s}; put the value in a variable, and write ${NAME}"):format(default),
          0
        )
      end
      return variables[name] or os.getenv(name) or mark == ":-" and default or error(name .. " is not set", 0)
    end)
  )
end

---@param server selkie.McpServer
---@param own table<string, string> The variables of the skill or the package that names it.
---@return table options For `selkie.mcp.connect`, and `oauth` for a login.
function M.expand(server, own)
  local workspace = selkie.folders.workspace
  local variables = {
    workspaceFolder = workspace,
    workspaceRoot = workspace,
    workspaceFolderBasename = workspace:match("[^/]*$"),
    userHome = selkie.folders.home,
    pathSeparator = "/",
    CLAUDE_PROJECT_DIR = selkie.folders.project[1],
  }
  for name, value in pairs(own) do
    variables[name] = value
  end
  local options = expand(
    { url = server.url, headers = server.headers, env = server.env or {}, cwd = server.cwd, oauth = server.oauth },
    variables
  )
  options.argv = expand({ server.command, table.unpack(server.args or {}) }, variables)
  options.env.CLAUDE_PLUGIN_ROOT = options.env.CLAUDE_PLUGIN_ROOT or own.CLAUDE_PLUGIN_ROOT
  options.timeout = server.timeout
  return options
end

---The servers in a file's value, under any of the keys that programs use, or at its top.
---@param file table
---@return table?
function M.servers_in(file)
  local servers = file.mcpServers or file.servers or type(file.mcp) == "table" and file.mcp.servers
  if servers == selkie.json.null then
    return {}
  elseif servers then
    local is_map = type(servers) == "table" and servers[1] == nil
    if not is_map then
      return nil
    end
    return servers
  end
  for _, server in pairs(file) do
    if type(server) ~= "table" or not (server.command or server.url or server.serverUrl or server.httpUrl) then
      return nil
    end
  end
  return file
end

return M
