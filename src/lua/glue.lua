-- Joins Selkie's Rust functions to Lua: they raise plain strings at the caller's line, and they wait by
-- yielding where Selkie can resume them and by blocking where it cannot.

---@type fun(): boolean, ...
local block = ...
---@type fun(message: any): string
local with_traceback = select(2, ...)

local running, isyieldable, yield = coroutine.running, coroutine.isyieldable, coroutine.yield
local error, xpcall = error, xpcall

---@type table<thread, boolean>
local ours = setmetatable({}, { __mode = "k" })

---A Rust function returns true and its results, false and a message, or nil and the mark of a wait.
---@param ok boolean?
---@return any ...
local function settle(ok, ...)
  if ok then
    return ...
  elseif ok == false then
    error(..., 2)
  elseif ours[running()] and isyieldable() then
    return settle(yield(...))
  end
  return settle(block())
end

local M = {}

---@param raw function
---@return function
function M.wrap(raw)
  return function(...)
    return settle(raw(...))
  end
end

---The body of each of Selkie's own coroutines.
---@param fn function
---@return boolean ok, any ...
function M.enter(fn, ...)
  ours[running()] = true
  return xpcall(fn, with_traceback, ...)
end

---A function of a Lua module that is loaded at the first call.
---@param module string
---@param name string
---@return function
function M.deferred(module, name)
  return function(...)
    return require(module)[name](...)
  end
end

---A plugin's globals.
---@param find fun(module: string, environment: table): function? Loads a module that lies beside the plugin.
---@return table
function M.environment(find)
  local environment, loaded = setmetatable({}, { __index = _G }), {}
  function environment.require(module)
    local chunk = loaded[module] == nil and find(module, environment)
    if chunk then
      -- As in Lua's own `require` the module cannot yield, so two calls of the plugin do not both load it.
      local ok, returned = coroutine.resume(coroutine.create(chunk), module)
      if not ok then
        error(returned, 0)
      end
      loaded[module] = returned or true
    end
    return loaded[module] or require(module)
  end
  return environment
end

return M
