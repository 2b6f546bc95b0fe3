-- The world of the model's Lua: print, and a `selkie` with call, map and json.

---@type table, string, string, table
local host, code, name, args = ...

local selkie = { json = { encode = host.encode, decode = host.decode, null = host.null } }

---@param items table?
---@return table
function selkie.json.array(items)
  return setmetatable(items or {}, host.array)
end

local sent, unanswered = 0, 0
---@type table<integer, table>
local results = {}
---The coroutines of `map`, which give way while they wait.
---@type table<thread, boolean>
local workers = setmetatable({}, { __mode = "k" })

---Lets another worker run, or else reads one more result.
local function give_way()
  if workers[coroutine.running()] and coroutine.isyieldable() then
    coroutine.yield()
  elseif unanswered > 0 then
    local reply = host.decode(assert(host.receive(), "Selkie has stopped"))
    results[reply.id], unanswered = reply.result, unanswered - 1
  end
end

---@param tool string
---@param arguments table?
---@return table
function selkie.call(tool, arguments)
  if type(tool) ~= "string" then
    error("bad argument 'name' to selkie.call: expected a string", 2)
  end
  while unanswered >= host.concurrency do
    give_way()
  end
  local id = sent + 1
  host.send(host.encode({ id = id, name = tool, args = arguments or {} }) .. "\n")
  sent, unanswered = id, unanswered + 1
  while not results[id] do
    give_way()
  end
  local result = results[id]
  results[id] = nil
  return result
end

---@param items any[]
---@param fn fun(item: any, index: integer): any
---@param options? { limit: integer? }
---@return any[]
function selkie.map(items, fn, options)
  local mapped, taken, running = selkie.json.array(), 0, {}
  for slot = 1, math.min(#items, math.max(1, options and options.limit or 16)) do
    running[slot] = coroutine.create(function()
      while taken < #items do
        taken = taken + 1
        local index = taken
        mapped[index] = fn(items[index], index)
      end
    end)
    workers[running[slot]] = true
  end
  while #running > 0 do
    local waiting = {}
    for _, worker in ipairs(running) do
      local ok, reason = coroutine.resume(worker)
      if not ok then
        error(reason, 0)
      end
      waiting[#waiting + 1] = coroutine.status(worker) ~= "dead" and worker or nil
    end
    running = waiting
    if #running > 0 then
      give_way()
    end
  end
  return mapped
end

local globals = { selkie = selkie, args = args }
for key, value in pairs(_G) do
  globals[key] = value
end
globals._G, globals.dofile, globals.loadfile = globals, nil, nil

function globals.print(...)
  local words = table.pack(...)
  for index = 1, words.n do
    words[index] = tostring(words[index])
  end
  host.print(table.concat(words, "\t") .. "\n")
end

---@param module string
---@return table
function globals.require(module)
  return module == "selkie" and selkie or error(("there is no module %q here, only selkie"):format(module), 2)
end

---Only text, since crafted bytecode can break out of Lua.
---@return function?, string?
function globals.load(chunk, chunk_name, _, environment)
  return load(chunk, chunk_name, "t", environment or globals)
end

local chunk, problem = globals.load(code, "@" .. name)
if not chunk then
  error(problem, 0)
end
local ok, returned = pcall(chunk)
if not ok then
  error(type(returned) == "table" and host.encode(returned) or tostring(returned), 0)
end
if returned ~= nil then
  globals.print(type(returned) == "table" and host.encode(returned) or returned)
end
