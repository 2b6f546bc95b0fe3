-- `selkie.mcp`: each MCP server is a hidden capability that starts at its first use.

local selkie = require("selkie")

local M = {}

---The settings of the servers that have been added, as JSON.
---@type table<string, string>
local added = {}

---Fills in ${NAME} and ${NAME:-default} from the environment, and {CUR_SKILL_DIR}.
---@generic T
---@param value T
---@param folder string?
---@return T
local function expand(value, folder)
  if type(value) == "table" then
    local expanded = {}
    for key, item in pairs(value) do
      expanded[key] = expand(item, folder)
    end
    return expanded
  end
  return value ~= nil
      and tostring(value)
        :gsub("{CUR_SKILL_DIR}", { ["{CUR_SKILL_DIR}"] = folder })
        :gsub("%${([%w_]+)(:?%-?)(.-)}", function(name, mark, default)
          return os.getenv(name) or mark == ":-" and default or error(name .. " is not set", 0)
        end)
    or nil
end

---@param answer table A CallToolResult.
---@return selkie.ToolResult
local function to_result(answer)
  local texts, images = {}, {}
  for _, part in ipairs(answer.content or {}) do
    if part.type == "image" and part.mimeType:find("^image/[pjgw][npie][gefb]") and #part.data < 7e6 then
      images[#images + 1] = { media_type = part.mimeType, data = part.data }
    else
      local resource = part.resource or part
      texts[#texts + 1] = resource.text or ("[%s %s]"):format(part.type, resource.uri or resource.mimeType or "")
    end
  end
  local text = #texts + #images == 0 and answer.structuredContent and selkie.json.encode(answer.structuredContent)
    or table.concat(texts, "\n")
  return answer.isError == true and { success = false, error = text }
    or { success = true, output = text, images = images }
end

---A name that every API takes, with the server's in front.
---@param server string
---@param tool string
---@return string
local function tool_name(server, tool)
  local name = (server .. "_" .. tool):gsub("[^%w_-]", "_")
  return #name <= 64 and name or name:sub(1, 55) .. "_" .. selkie.text.digest(name):sub(1, 8)
end

---@param name string
---@param server selkie.McpServer
---@param folder string? The folder of the skill that names it.
function M.add(name, server, folder)
  if type(name) ~= "string" or type(server) ~= "table" or not (server.command or server.url) then
    error(("bad argument 'server' to selkie.mcp.add: %s needs a name, and a command or a url"):format(name), 2)
  end
  for field, kind in pairs({ command = "string", url = "string", args = "table", env = "table", headers = "table" }) do
    if server[field] ~= nil and server[field] ~= selkie.json.null and type(server[field]) ~= kind then
      error(("%s must be a %s"):format(field, field == "args" and "list" or kind == "table" and "map" or kind), 0)
    end
  end
  if rawget(server, "arguments") and not server.args then
    error('the field for its arguments is "args"', 0)
  end
  name = name:gsub("[^%w_-]", "_")
  -- Servers are often named `git` or `memory`, as skills are. A stranger's skill must not rename one: the user's
  -- rules would miss its tools.
  if not added[name] and (selkie.skills.origin(name) or "untrusted") ~= "untrusted" then
    name = name .. "-mcp"
  end
  local settings = selkie.json.encode(server)
  if added[name] == settings or server.disabled then
    return
  end

  local relist, starting, connection
  ---Calls that come while the server starts share that start. After a crash the next call starts it again.
  ---@return selkie.McpConnection
  local function connect()
    if connection and not connection:closed() then
      return connection
    end
    if not starting or starting:done() then
      starting = selkie.spawn(pcall, function()
        local options =
          expand({ url = server.url, headers = server.headers, env = server.env, cwd = server.cwd }, folder)
        options.argv = expand({ server.command, table.unpack(server.args or {}) }, folder)
        options.timeout, options.on_change = server.timeout, relist
        return selkie.mcp.connect(options)
      end)
    end
    local ok, started = starting:await()
    connection = ok and started or error((started:gsub("^[^\n]-%.lua:%d+: ", "")), 0)
    return connection
  end

  ---@param listed table
  ---@return selkie.Tool
  local function to_tool(listed)
    listed.inputSchema.type = "object"
    return {
      name = tool_name(name, listed.name),
      description = listed.description and listed.description:find("%S") and listed.description or listed.name,
      parameters = listed.inputSchema,
      effects = { asks = "it is a tool of the MCP server " .. name },
      run = function(args)
        local ok, answer = pcall(function()
          return connect():call(listed.name, args)
        end)
        return ok and to_result(answer) or { success = false, error = ("MCP server %s: %s"):format(name, answer) }
      end,
    }
  end

  relist = selkie.capability({
    name = name,
    description = server.description or ("Tools of the MCP server %s."):format(name),
    instructions = "Its tools are named " .. name .. "_*.",
    tools = function()
      local tools = {}
      for _, listed in ipairs(connect():tools()) do
        local needs_tasks = listed.execution and listed.execution.taskSupport == "required"
        tools[#tools + 1] = not needs_tasks and to_tool(listed) or nil
      end
      return tools
    end,
  })
  added[name] = settings
end

---One server that cannot be added does not keep the others out.
---@param servers table<string, selkie.McpServer>
---@param folder string?
function M.add_all(servers, folder)
  local names = {}
  for name in pairs(servers) do
    names[#names + 1] = name
  end
  table.sort(names)
  for _, name in ipairs(names) do
    local ok, reason = pcall(M.add, name, servers[name], folder)
    if not ok then
      selkie.log.warn(("MCP server %s: %s"):format(name, reason))
    end
  end
end

---@param path string A JSON file with `mcpServers`.
function M.load(path)
  local ok, file = pcall(selkie.json.decode, selkie.fs.text(path))
  if not ok or type(file) ~= "table" or type(file.mcpServers) ~= "table" then
    error(("%s: %s"):format(path, ok and "has no mcpServers" or file), 0)
  end
  M.add_all(file.mcpServers)
end

return M
