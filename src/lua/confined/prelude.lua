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

---Runs that many calls of `fn` by turns. The first error ends them all.
---@param count integer
---@param fn function
local function together(count, fn)
  local running = {}
  for slot = 1, count do
    running[slot] = coroutine.create(fn)
    workers[running[slot]] = true
  end
  while #running > 0 do
    local waiting = {}
    for _, worker in ipairs(running) do
      local ok, reason = coroutine.resume(worker)
      if not ok then
        error(reason, 0)
      elseif coroutine.status(worker) ~= "dead" then
        table.insert(waiting, worker)
      end
    end
    running = waiting
    if #running > 0 then
      give_way()
    end
  end
end

---@param thrown any
---@return string
local function message(thrown)
  return type(thrown) == "table" and host.encode(thrown) or tostring(thrown)
end

selkie.map = host.make_map({ together = together, array = selkie.json.array, message = message, traced = message })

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
  error(message(returned), 0)
end
if returned ~= nil then
  globals.print(type(returned) == "table" and host.encode(returned) or returned)
end
