-- Tasks as coroutines. A wait yields where it can, and otherwise blocks while the other tasks go on.

local M = {}

local unpack = rawget(table, "unpack") or rawget(_G, "unpack")

---Something that is waited for.
---@class selkie.client.Promise
---@field settled boolean?
---@field error any
---@field values table? With their number in `n`.
---@field waiters selkie.client.Task[]
---@field is_awaited boolean?
---@field on_cancel fun()?

---@class selkie.client.Task
---@field thread thread?
---@field promise selkie.client.Promise
---@field awaited selkie.client.Promise?
---@field args table?
local Task = {}
Task.__index = Task

---@type selkie.client.Task[]
local ready = {}
---@type table<thread|false, selkie.client.Task>
local by_thread = {}

---`idle` is called again and again while a wait blocks. `warn` is told of a task that has failed with nobody waiting.
---@type { idle: fun(), warn: fun(message: string) }
local host

---@param functions { idle: fun(), warn: fun(message: string) }
function M.connect(functions)
  host = functions
end

---@return table
local function pack(...)
  local values = { ... } ---@type table
  values.n = select("#", ...)
  return values
end

---@return selkie.client.Promise
function M.promise()
  return { waiters = {} }
end

---@param promise selkie.client.Promise
---@param ok boolean
function M.settle(promise, ok, ...)
  if promise.settled then
    return
  end
  promise.settled, promise.values, promise.error = true, ok and pack(...) or nil, not ok and ... or nil
  for _, task in ipairs(promise.waiters) do
    ready[#ready + 1] = task
  end
end

---Lua 5.1 cannot say whether a yield would work. It does unless a C function, such as `pcall`, is on the stack.
---@return boolean
local function can_yield()
  local isyieldable = rawget(coroutine, "isyieldable")
  if isyieldable then
    return isyieldable()
  end
  local level = 1
  while debug.getinfo(level, "S") do
    if debug.getinfo(level, "S").what == "C" then
      return false
    end
    level = level + 1
  end
  return true
end

---The running task, if the caller is one.
---@return selkie.client.Task?
function M.current()
  return by_thread[coroutine.running() or false]
end

---@param promise selkie.client.Promise
function M.wait_for_end(promise)
  local task = M.current()
  promise.is_awaited = true
  if not promise.settled and task and can_yield() then
    task.awaited, promise.waiters[#promise.waiters + 1] = promise, task
    coroutine.yield()
    task.awaited = nil
  end
  while not promise.settled do
    host.idle()
  end
end

---Gives the promise's values, or raises its error.
---@param promise selkie.client.Promise
---@return any ...
function M.wait(promise)
  M.wait_for_end(promise)
  if not promise.values then
    error(promise.error, 0)
  end
  return unpack(promise.values, 1, promise.values.n)
end

---@param task selkie.client.Task
local function forget(task)
  by_thread[task.thread or false], task.thread = nil, nil
end

---@param task selkie.client.Task
---@param ok boolean
local function after_resume(task, ok, ...)
  if task.thread and coroutine.status(task.thread) == "dead" then
    if not ok and not task.promise.is_awaited then
      host.warn("a task failed: " .. tostring((...)))
    end
    M.settle(task.promise, ok, ...)
    forget(task)
  elseif task.thread and not task.awaited then
    -- It has yielded of its own accord.
    ready[#ready + 1] = task
  end
end

---Runs the next task that is ready, up to its next wait.
---@return boolean has_run
function M.step()
  local task = table.remove(ready, 1)
  if task and task.thread then
    local args = task.args or pack()
    task.args = nil
    after_resume(task, coroutine.resume(task.thread, unpack(args, 1, args.n)))
  end
  return task ~= nil
end

---@param fn function
---@return selkie.client.Task
function M.spawn(fn, ...)
  -- Lua 5.1 takes only a Lua function for a coroutine.
  local thread = coroutine.create(function(...)
    return fn(...)
  end)
  local task = setmetatable({ thread = thread, promise = M.promise(), args = pack(...) }, Task)
  by_thread[thread], ready[#ready + 1] = task, task
  return task
end

---@return any ...
function Task:await()
  return M.wait(self.promise)
end

---@return boolean
function Task:done()
  return self.promise.settled == true
end

function Task:cancel()
  if self.awaited and self.awaited.on_cancel then
    self.awaited.on_cancel()
  end
  M.settle(self.promise, false, "interrupted")
  forget(self)
end

return M
