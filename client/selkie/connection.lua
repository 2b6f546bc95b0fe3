-- JSON-RPC with the child: requests in both directions, and notifications.

local Child = require("selkie.child")
local finaliser = require("selkie.finaliser")
local json = require("selkie.json")
local tasks = require("selkie.tasks")

---The version of Selkie's extension of the Agent Client Protocol that this client speaks.
local VERSION = 1

---@class selkie.client.Connection
---@field private child selkie.client.Child
---@field private handlers table<string, fun(params: table): table?> For the child's requests and notifications.
---@field private pending table<integer, selkie.client.Promise>
---@field private last_id integer
---@field private greeting selkie.client.Promise
---@field private lines string[] Those that have come, and are still to be taken in.
---@field private taken integer
---@field private warn fun(message: string)
---@field private finaliser any
local Connection = {}
Connection.__index = Connection

---@param argv string[]
---@param handlers table<string, fun(params: table): table?>
---@param warn fun(message: string)
---@return selkie.client.Connection
function Connection.open(argv, handlers, warn)
  local connection = setmetatable(
    { child = Child.start(argv), handlers = handlers, warn = warn, pending = {}, last_id = 0, lines = {}, taken = 0 },
    Connection
  )
  -- Lua waits for the child as the host exits. The child would not see its input end if another has inherited the pipe.
  connection.finaliser = finaliser(function()
    connection:notify("_selkie/exit", {})
  end)
  connection.greeting =
    connection:send("initialize", { protocolVersion = 1, clientInfo = { name = "selkie-lua", version = "1" } })
  return connection
end

---Waits until the child has said which version it speaks.
function Connection:check_version()
  local abilities = tasks.wait(self.greeting).agentCapabilities or {}
  local version = ((abilities._meta or {}).selkie or {}).version
  if version ~= VERSION then
    self:close()
    local mismatch =
      "this client speaks version %d of Selkie's protocol, and the selkie program %s; install both from one release"
    error(mismatch:format(VERSION, version and "speaks version " .. tostring(version) or "is too old for it"), 0)
  end
end

---@return boolean
function Connection:is_open()
  return not self.child.ended
end

---@private
---@param message table
function Connection:write(message)
  message.jsonrpc = "2.0"
  self.child:write(json.encode(message))
end

---@param method string
---@param params table
function Connection:notify(method, params)
  self:write({ method = method, params = params })
end

---@param method string
---@param params table
---@return selkie.client.Promise
function Connection:send(method, params)
  local promise, id = tasks.promise(), self.last_id + 1
  if self.child.ended then
    error(self.child.ended, 0)
  end
  self:write({ id = id, method = method, params = params })
  self.last_id, self.pending[id] = id, promise
  return promise
end

---@private
---@param reason string
function Connection:fail_all(reason)
  for id, promise in pairs(self.pending) do
    self.pending[id] = nil
    tasks.settle(promise, false, reason)
  end
end

function Connection:close()
  self:notify("_selkie/exit", {})
  self.child:finish("selkie was closed")
  self:fail_all(self.child.ended)
end

---Answers a request in a task of its own, so that the handler may wait.
---@private
---@param request table
function Connection:answer(request)
  local handler = self.handlers[request.method]
  if not handler then
    return self:write({ id = request.id, error = { code = -32601, message = "Method not found" } })
  end
  local work = tasks.spawn(handler, request.params)
  work.promise.is_awaited = true
  tasks.spawn(function()
    tasks.wait_for_end(work.promise)
    local ok, reason = work.promise.values ~= nil, work.promise.error
    if ok then
      ok, reason = pcall(self.write, self, { id = request.id, result = work.promise.values[1] })
    end
    if not ok then
      -- A tool's failure is its result, but no other would be seen anywhere.
      if request.method ~= "_selkie/tool" then
        self.warn(("the answer to %s failed: %s"):format(request.method, tostring(reason)))
      end
      self:write({ id = request.id, error = { code = -32603, message = tostring(reason) } })
    end
  end)
end

---@private
---@param message table
function Connection:take_in(message)
  local promise = not message.method and self.pending[message.id or false]
  if message.method and message.id ~= nil then
    self:answer(message)
  elseif self.handlers[message.method or ""] then
    self.handlers[message.method](message.params)
  elseif promise then
    self.pending[message.id] = nil
    tasks.settle(promise, not message.error, message.error and tostring(message.error.message) or message.result)
  elseif message.error then
    -- It could not tell which request this was, so any of them might wait for ever.
    self:fail_all("selkie could not read a request: " .. tostring(message.error.message))
  end
end

---Takes in one message, if one has come.
---@return boolean has_come
function Connection:step()
  if self.taken == #self.lines then
    local lines = self.child:read()
    if not lines then
      if self.child.ended then
        self:fail_all(self.child.ended)
      end
      return false
    end
    self.lines, self.taken = lines, 0
    return true
  end
  self.taken = self.taken + 1
  -- A program that a script of the user's has started may print here too.
  local ok, message = pcall(json.decode, self.lines[self.taken])
  if ok and type(message) == "table" then
    self:take_in(message)
  end
  return true
end

return Connection
