-- `selkie.map`, for Selkie's own Lua and for the model's. `host` gives what differs between the two.

---@class map.Finished
---@field result any
---@field changed table? The item, if `fn` has changed it.

---@class map.Host
---@field together fun(count: integer, fn: function, checkpoint: userdata?, max_cost: number?) Runs that many calls of `fn` concurrently. The first error ends them all.
---@field array fun(): table
---@field message fun(error: any): string
---@field traced fun(error: any): string The message, with a traceback where there is one.
---@field is_outermost? fun(): boolean Whether a map that starts here gets a progress bar.
---@field progress? fun(label: string, done: integer, total: integer)
---@field open? fun(name: string, fn: function, items: any[]): userdata, table<integer, map.Finished> Opens a checkpoint.
---@field keep? fun(checkpoint: userdata, index: integer, result: any, item: any)
---@field begin? fun(checkpoint: userdata, index: integer) Says which item the running worker's requests are for.
---@field forget_if_repeated? fun(): boolean Forgets a failed item's kept answers, if they may be the cause.
---@field budget_error? fun(): string? The message of a `max_cost` that has refused a request.
---@field complete? fun(checkpoint: userdata)
---@field release? fun(checkpoint: userdata)

---@type map.Host
local host = ...

local DEFAULT_LIMIT = 16
local OPTIONS = { limit = true, on_error = true, checkpoint = host.open ~= nil, max_cost = host.budget_error ~= nil }

---@return string? argument, string? problem
local function misuse(items, fn, options)
  if type(items) ~= "table" then
    return "items", "expected a table, got " .. type(items)
  elseif type(fn) ~= "function" then
    return "fn", "expected a function, got " .. type(fn)
  elseif type(options) ~= "table" then
    return "options", "expected a table, got " .. type(options)
  end
  for name in pairs(options) do
    if not OPTIONS[name] then
      return tostring(name), "there is no such option"
    end
  end
  if options.limit ~= nil and (math.tointeger(options.limit) or 0) < 1 then
    return "limit", "expected a whole number, 1 or more"
  elseif options.on_error ~= nil and options.on_error ~= "raise" and options.on_error ~= "collect" then
    return "on_error", "expected raise or collect"
  elseif options.checkpoint ~= nil and type(options.checkpoint) ~= "string" then
    return "checkpoint", "expected a string, got " .. type(options.checkpoint)
  elseif options.max_cost ~= nil and not (type(options.max_cost) == "number" and options.max_cost >= 0) then
    return "max_cost", "expected a number of dollars"
  end
  return nil, nil
end

---A copy, since `fn` may change the list.
---@param items table
---@return any[] list, string? problem
local function listed(items)
  local list = {}
  for index, item in ipairs(items) do
    list[index] = item
  end
  for key in pairs(items) do
    if math.type(key) == "integer" and key > #list then
      return list, ("item %d is nil, and there are more after it"):format(#list + 1)
    elseif #list == 0 then
      return list, "expected a list"
    end
  end
  return list, nil
end

---Runs one item, and keeps its result if there is a checkpoint.
---@param fn function
---@param handler function
---@param item any
---@param index integer
---@param checkpoint userdata?
---@return boolean ok, any result
local function run_item(fn, handler, item, index, checkpoint)
  if not checkpoint then
    return xpcall(fn, handler, item, index)
  end
  local ok, result
  repeat
    host.begin(checkpoint, index)
    ok, result = xpcall(fn, handler, item, index)
  until ok or not host.forget_if_repeated()
  if not ok then
    return false, result
  end
  local is_kept, reason = pcall(host.keep, checkpoint, index, result, item)
  if not is_kept then
    return false, reason
  end
  return true, result
end

---Leaves an item as an earlier run left it.
---@param item any
---@param finished map.Finished
---@return any result
local function restore(item, finished)
  if finished.changed then
    for key in pairs(item) do
      item[key] = nil
    end
    for key, value in pairs(finished.changed) do
      item[key] = value
    end
  end
  return finished.result
end

---Does the items that are not `finished`, and raises the first failure unless failures are collected.
---@param items any[]
---@param fn function
---@param options selkie.MapOptions
---@param checkpoint userdata?
---@param finished table<integer, map.Finished>
---@return any[] results, table<integer, string> errors
local function work_through(items, fn, options, checkpoint, finished)
  local results, errors, waiting = host.array(), {}, {}
  for index = 1, #items do
    if finished[index] then
      results[index] = restore(items[index], finished[index])
    else
      waiting[#waiting + 1] = index
    end
  end
  local collects, done = options.on_error == "collect", #items - #waiting
  local shows_progress = host.is_outermost ~= nil and host.is_outermost()
  local function report(count)
    if shows_progress then
      host.progress(options.checkpoint or "", count, #items)
    end
  end

  local workers, taken, failure = math.min(math.tointeger(options.limit) or DEFAULT_LIMIT, #waiting), 0, nil
  local function work()
    -- With a checkpoint, the items that are under way when one fails are paid for, so they are finished and kept.
    while taken < #waiting and (not failure or taken < workers) do
      taken = taken + 1
      local index = waiting[taken]
      local ok, result = run_item(fn, collects and host.message or host.traced, items[index], index, checkpoint)
      local budget_error = host.budget_error and host.budget_error()
      if ok then
        results[index] = result
      elseif collects or budget_error then
        results[index], errors[index] = false, result
      else
        failure = failure or ("item %d: %s"):format(index, result)
        if not checkpoint then
          error(failure, 0)
        end
      end
      -- No more items begin. Those that are under way are paid for, so they end first.
      if budget_error then
        failure, taken = failure or budget_error, #waiting
      end
      done = done + 1
      report(done)
    end
  end

  report(done)
  local ok, reason = pcall(host.together, workers, work, checkpoint, options.max_cost)
  if failure or not ok then
    report(#items)
    error(failure or reason, 0)
  end
  return results, errors
end

---@param items any[]
---@param fn fun(item: any, index: integer): any
---@param options selkie.MapOptions?
---@return any[] results, table<integer, string>? errors
return function(items, fn, options)
  local function refuse(argument, problem)
    error(("bad argument '%s' to selkie.map: %s"):format(argument, problem), 3)
  end
  options = options or {}
  local argument, problem = misuse(items, fn, options)
  if argument then
    refuse(argument, problem)
  end
  items, problem = listed(items)
  if problem then
    refuse("items", problem)
  end

  local checkpoint, finished = nil, {}
  if options.checkpoint then
    local is_open
    is_open, checkpoint, finished = pcall(host.open, options.checkpoint, fn, items)
    if not is_open then
      refuse("checkpoint", checkpoint)
    end
  end
  local _release <close> = checkpoint
    and setmetatable({}, {
      __close = function()
        host.release(checkpoint)
      end,
    })

  local ok, results, errors = pcall(work_through, items, fn, options, checkpoint, finished)
  if not ok then
    error(results, 2)
  end
  if checkpoint and next(errors) == nil then
    local is_complete, reason = pcall(host.complete, checkpoint)
    if not is_complete then
      error(reason, 2)
    end
  end
  if options.on_error == "collect" then
    return results, errors
  end
  return results
end
