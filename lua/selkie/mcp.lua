-- `selkie.mcp`: each MCP server is a hidden capability that starts at its first use.

local Server = require("selkie.mcp.server")
local lists = require("selkie.lists")
local selkie = require("selkie")
local settings = require("selkie.mcp.settings")

local M = {}

local MAX_INSTRUCTIONS = 8000

---@type table<string, selkie.mcp.Server>
local added = {}

---@param name string
---@param written table
---@param variables table<string, string>? Those of the skill or the package that names it.
function M.add(name, written, variables)
  local checked = type(written) == "table" and settings.check(written)
  if type(name) ~= "string" or not checked or not (checked.command or checked.url) then
    error(("bad argument 'server' to selkie.mcp.add: %s needs a name, and a command or a url"):format(name), 2)
  end
  local given_name = name:gsub("[^%w_-]", "_")
  -- Servers are often named `git` or `memory`, as skills are. A stranger's skill must not rename one: the user's
  -- rules would miss its tools.
  local is_taken = not added[given_name] and (selkie.skills.origin(given_name) or "untrusted") ~= "untrusted"
  name = given_name .. (is_taken and "-mcp" or "")
  local as_json = selkie.json.encode(written)
  if checked.disabled or added[name] and added[name].written == as_json then
    return
  end
  local server = setmetatable(
    { name = name, given_name = given_name, settings = checked, written = as_json, variables = variables or {} },
    Server
  )
  server.relist = selkie.capability({
    name = name,
    description = checked.description or ("Tools of the MCP server %s."):format(name),
    instructions = "Its tools are named " .. name .. "_*.",
    tools = function()
      local tools, instructions = require("selkie.mcp.tools").list(server), server:connect():info().instructions
      -- They are only for completion here, which is no reason to go without the tools.
      pcall(server.list_prompts, server)
      return tools, instructions and "The server says:\n" .. selkie.text.clip(instructions, MAX_INSTRUCTIONS)
    end,
  })
  added[name] = server
end

---One server that cannot be added does not keep the others out.
---@param servers table<string, table>
---@param variables table<string, string>?
---@param place_of? fun(name: string): string
function M.add_all(servers, variables, place_of)
  for _, name in ipairs(lists.sorted_keys(servers)) do
    local ok, reason = pcall(M.add, name, servers[name], variables)
    if not ok then
      reason = tostring(reason):gsub("^.-bad argument 'server'.*", "it needs a command or a url")
      selkie.log.warn(("%sMCP server %s: %s"):format(place_of and place_of(name) .. ": " or "", name, reason))
    end
  end
end

---@param path string A JSON file with `mcpServers`.
---@param variables table<string, string>?
function M.load(path, variables)
  local places, text = require("selkie.places"), selkie.fs.text(path)
  local servers = settings.servers_in(places.decode_json(path, text)) or error(path .. ":1: has no mcpServers", 0)
  M.add_all(servers, variables, function(name)
    return ("%s:%d"):format(path, places.line_finder(text)(name))
  end)
end

---@param package selkie.Package
function M.add_package(package)
  local variables = require("selkie.invocation").folder_variables(package)
  for _, part in ipairs(package.servers) do
    if type(part) == "string" then
      local ok, reason = pcall(M.load, part, variables)
      if not ok then
        selkie.log.warn(reason)
      end
    else
      M.add_all(settings.servers_in(part) or part, variables)
    end
  end
end

---In order of name.
---@return selkie.mcp.Server[]
function M.servers()
  local servers = {}
  for _, server in pairs(added) do
    servers[#servers + 1] = server
  end
  table.sort(servers, function(one, other)
    return one.name < other.name
  end)
  return servers
end

---@param name string
---@return selkie.mcp.Server?
function M.find(name)
  name = name:gsub("[^%w_-]", "_")
  return added[name] or added[name .. "-mcp"]
end

---@param name string
---@return selkie.mcp.Server
function M.get(name)
  return M.find(name) or error(("there is no MCP server %q"):format(name), 0)
end

---The server that a tool is from, and the tool's name there.
---@param tool string
---@return string? server
---@return string? tool
function M.owner_of(tool)
  for _, capability in ipairs(next(added) and selkie.capabilities() or {}) do
    for _, spec in ipairs(added[capability.name] and capability.tools or {}) do
      if spec.name == tool then
        return added[capability.name].given_name, tool:sub(#capability.name + 2)
      end
    end
  end
  return nil, nil
end

---@return selkie.ListedServer[]
function M.list()
  local list = selkie.json.array()
  for index, server in ipairs(M.servers()) do
    local state = server:is_running() and "running" or server.wants_login and "wants a login" or "not started"
    list[index] = { name = server.name, state = state, url = server.settings.url, command = server.settings.command }
  end
  return list
end

---@param name string
function M.login(name)
  local server = M.get(name)
  server:login()
  server.relist()
end

return M
