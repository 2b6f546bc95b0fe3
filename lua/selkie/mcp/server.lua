-- One MCP server: its connection, which is made at first use, and its login.

local selkie = require("selkie")
local settings = require("selkie.mcp.settings")
local strings = require("selkie.strings")

---@class selkie.mcp.Server
---@field name string Its capability's name, and the start of its tools' names.
---@field given_name string As its settings name it.
---@field settings selkie.McpServer
---@field written string Its settings as JSON.
---@field variables table<string, string>
---@field relist fun()
---@field prompts table[]? Those of the running server.
---@field wants_login boolean?
---@field private connection selkie.McpConnection?
---@field private starting selkie.Task?
local Server = {}
Server.__index = Server

---A name that every API takes, with the server's in front.
---@param tool string
---@return string
function Server:tool_name(tool)
  local name = (self.name .. "_" .. tool):gsub("[^%w_-]", "_")
  return #name <= 64 and name or name:sub(1, 55) .. "_" .. selkie.text.digest(name):sub(1, 8)
end

---An error as the user or the model may see it: without Lua's place, and without a URL's query, which may hold a key.
---@param reason any
---@return string
function Server.explain(reason)
  return (strings.without_position(reason):gsub("(https?://[^%s?]*)%?[^%s)]*", "%1"))
end

---@return boolean
function Server:is_running()
  return self.connection ~= nil and not self.connection:closed()
end

---@private
---@return selkie.McpConnection? connection Nil if the server wants a login.
function Server:open()
  local options = settings.expand(self.settings, self.variables)
  options.oauth, options.sse = nil, self.settings.type == "sse"
  function options.on_change()
    self.prompts = nil
    self.relist()
  end
  function options.on_question(question)
    return require("selkie.mcp.questions").answer(self.name, question)
  end
  local ok, connection = pcall(selkie.mcp.connect, options)
  -- Many files give such an address without saying that it speaks the older transport.
  if not ok and not self.settings.type and (options.url or ""):find("/sse/?%f[?%z]") then
    options.sse = true
    return selkie.mcp.connect(options)
  elseif not ok then
    error(connection, 0)
  end
  return connection
end

function Server:login()
  local options = settings.expand(self.settings, self.variables)
  if not options.url then
    error(("%s is a program on this machine, and has no login"):format(self.name), 0)
  end
  local oauth = type(options.oauth) == "table" and options.oauth or {}
  local ok, reason = pcall(require("selkie.mcp.login").run, self.name, options.url, oauth)
  if not ok then
    error(("cannot log in to %s: %s"):format(self.name, Server.explain(reason)), 0)
  end
  self:disconnect()
end

function Server:disconnect()
  if self.connection then
    self.connection:close()
  end
  self.connection, self.prompts = nil, nil
end

---@private
---@param may_ask boolean
---@return selkie.McpConnection
function Server:open_or_log_in(may_ask)
  local connection = self:open()
  local question = ("The MCP server %s wants a login. Open the browser for it?"):format(self.name)
  if not connection and may_ask and selkie.prompt(question, { "yes", "no" }) == "yes" then
    self:login()
    connection = self:open()
  end
  self.wants_login = connection == nil
  return connection or error(("it wants a login: run `selkie mcp login %s`"):format(self.given_name), 0)
end

---Calls that come while the server starts share that start. After a crash the next call starts it again.
---@param options { quietly: boolean? }? With `quietly`, no login is offered.
---@return selkie.McpConnection
function Server:connect(options)
  if self:is_running() then
    return self.connection
  end
  if not self.starting or self.starting:done() then
    self.starting = selkie.spawn(pcall, self.open_or_log_in, self, not (options and options.quietly))
  end
  local ok, started = self.starting:await()
  self.connection = ok and started or error(Server.explain(started), 0)
  return self.connection
end

---@return table[]
function Server:list_prompts()
  local connection = self:connect()
  self.prompts = self.prompts or connection:info().capabilities.prompts and connection:prompts() or {}
  return self.prompts
end

return Server
