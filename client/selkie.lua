-- `require("selkie")` for LuaJIT and Lua 5.1: a client of a `selkie` child process, with the API of the native module.

local Connection = require("selkie.connection")
local Session = require("selkie.session")
local finaliser = require("selkie.finaliser")
local json = require("selkie.json")
local tasks = require("selkie.tasks")

local selkie = { json = json, context = {}, spawn = tasks.spawn }

---A poll begins nothing new after this many seconds.
local POLL_TIME = 0.002

---@type selkie.client.Connection?
local connection
---The settings that stay in the host.
local own = { command = { "selkie" }, workspace = "." }
---All that the host has set up. Each new session is given it.
---@type { kind: string, value: table }[]
local registrations = {}
---@type table<string, function>, table<string, function>, function[]
local tools, providers, event_handlers = {}, {}, {}
---@type table<string, selkie.client.Session>
local sessions = setmetatable({}, { __mode = "v" })
---The names of the sessions that the host has let go of.
---@type string[]
local abandoned = {}

---@param event table
local function emit(event)
  for _, handler in ipairs(event_handlers) do
    local ok, reason = pcall(handler, event)
    if not ok and event.type ~= "log" then
      emit({ type = "log", level = "warn", message = "an event handler failed: " .. tostring(reason) })
    end
  end
end

---@param message string
local function warn(message)
  emit({ type = "log", level = "warn", message = message })
end

---What a tool's function returns, as a result.
---@param value any
---@param reason any
---@return table
local function to_result(value, reason)
  if not value and reason then
    return { success = false, error = tostring(reason) }
  elseif type(value) == "table" and (value.output or value.error or value.success ~= nil) then
    return value
  end
  return { success = true, output = type(value) == "string" and value or value ~= nil and json.encode(value) or "" }
end

---@type table<string, fun(params: table): table?>
local handlers = {
  ["_selkie/event"] = function(params)
    local event = json.without_nulls(params.event)
    if event.type == "text" and sessions[event.session] then
      sessions[event.session]:hear(event.text)
    end
    emit(event)
  end,
  ["_selkie/tool"] = function(params)
    local call = { id = params.id, caller = params.caller, session = sessions[params.sessionId] }
    return to_result(tools[params.name](params.args, call))
  end,
  ["_selkie/context"] = function(params)
    return { text = providers[params.name](sessions[params.sessionId], params.message) or nil }
  end,
  ["_selkie/prompt"] = function(params)
    return { answer = own.prompt and own.prompt(params.question, params.choices) or nil }
  end,
  ["session/request_permission"] = function(params)
    local question, answer, reason = json.without_nulls(params._meta.selkie), nil, "nobody is there to ask"
    if own.approve then
      answer, reason = own.approve(question)
    end
    local is_lasting = (answer == "session" or answer == "always") and #question.keeps > 0
    local is_yes = answer == true or answer == "once" or answer == "session" or answer == "always"
    local choice = is_lasting and answer or is_yes and "once" or "no"
    return { outcome = { outcome = "selected", optionId = choice }, _meta = { selkie = { reason = reason } } }
  end,
}

---@param name string
local function close_session(name)
  if connection and connection:is_open() then
    connection:send("session/close", { sessionId = name })
  end
end

local function close_abandoned()
  while #abandoned > 0 do
    local name = table.remove(abandoned)
    if not sessions[name] then
      close_session(name)
    end
  end
end

---Does what is ready, and never waits.
---@return boolean has_more Whether it ran out of time.
function selkie.poll()
  local deadline
  close_abandoned()
  while tasks.step() or connection and connection:step() or tasks.step() do
    deadline = deadline or os.clock() + POLL_TIME
    if os.clock() >= deadline then
      return true
    end
  end
  return false
end

local has_ffi, ffi = pcall(require, "ffi")
if has_ffi then
  ffi.cdef("int usleep(unsigned int);")
end

local function idle()
  if tasks.step() or connection and connection:step() then
    return
  elseif has_ffi then
    ffi.C.usleep(500)
  else
    os.execute("sleep 0.002")
  end
end

tasks.connect({ idle = idle, warn = warn })

---Waits for the answer to a request that has registrations. One that the child refuses is not sent again.
---@param response selkie.client.Promise
---@param sent table[]
---@return table result
local function await_registering(response, sent)
  tasks.wait_for_end(response)
  local place, reason = tostring(response.error):match("^registration (%d+): (.*)")
  if not place then
    return tasks.wait(response)
  end
  for index = #registrations, 1, -1 do
    if registrations[index] == sent[tonumber(place)] then
      table.remove(registrations, index)
    end
  end
  error(reason, 0)
end

---Sends the plain fields to the sessions that are open, and keeps them for those to come.
---@param kind string
---@param fields table
---@param functions string[] The fields that stay in the host.
local function register(kind, fields, functions)
  local value = {}
  for name, field in pairs(fields) do
    value[name] = field
  end
  for _, name in ipairs(functions) do
    value[name] = nil
  end
  -- The copy keeps later changes out, and a function in it is an error at the caller's line.
  local registration = { kind = kind, value = json.decode(json.encode(value)) }
  registrations[#registrations + 1] = registration
  for name, session in pairs(sessions) do
    if session.connection:is_open() then
      local params = { sessionId = name, registrations = { registration } }
      tasks.spawn(await_registering, session.connection:send("_selkie/register", params), { registration })
    end
  end
end

---Beside Selkie's settings it takes `command`, the words that start the program, and `workspace`.
---@param settings table
function selkie.setup(settings)
  local in_host = { "command", "workspace", "approve", "prompt" }
  assert(type(settings.command or {}) == "table", 'command must be a list of words, such as { "selkie" }')
  for _, name in ipairs(in_host) do
    own[name] = settings[name] or own[name]
  end
  register("setup", settings, in_host)
end

---@param tool table
function selkie.tool(tool)
  assert(type(tool.name) == "string" and type(tool.run) == "function", "a tool needs a name and a function `run`")
  register("tool", tool, { "run" })
  tools[tool.name] = tool.run
end

---@param provider table
function selkie.context.add(provider)
  assert(
    type(provider.name) == "string" and type(provider.provide) == "function",
    "a provider needs `name` and `provide`"
  )
  register("context", provider, { "provide" })
  providers[provider.name] = provider.provide
end

---@param provider table
function selkie.provider(provider)
  register("provider", provider, {})
end

---@param rule table
function selkie.rule(rule)
  register("rule", rule, {})
end

---@param name "event"
---@param handler fun(event: table)
---@return fun() off
function selkie.on(name, handler)
  assert(name == "event", "this client has only the stream of events; put hooks into Selkie's init.lua")
  event_handlers[#event_handlers + 1] = handler
  return function()
    local others = {}
    for _, other in ipairs(event_handlers) do
      others[#others + 1] = other ~= handler and other or nil
    end
    event_handlers = others
  end
end

---Starts the child if it is not running.
---@param options table?
---@return selkie.client.Session
function selkie.session(options)
  if not connection or not connection:is_open() then
    local argv = {}
    for index, word in ipairs(own.command) do
      argv[index] = word
    end
    argv[#argv + 1] = "acp"
    connection = Connection.open(argv, handlers, warn)
  end
  local used, open = connection, sessions[options and options.name or ""]
  if open and open.connection == used then
    return open
  end
  used:check_version()
  close_abandoned()
  local sent, is_sent = json.array(), {}
  for index, registration in ipairs(registrations) do
    sent[index], is_sent[registration] = registration, true
  end
  local meta = { options = options, registrations = sent }
  local params = { cwd = own.workspace, mcpServers = json.array(), _meta = { selkie = meta } }
  local name = await_registering(used:send("session/new", params), sent).sessionId
  local session = setmetatable({ name = name, connection = used }, Session)
  function session.on_close()
    if sessions[name] == session then
      sessions[name] = nil
      close_session(name)
    end
  end
  session.finaliser = finaliser(function()
    abandoned[#abandoned + 1] = name
  end)
  sessions[name] = session
  -- These were set up while the session was opening.
  local late = json.array()
  for _, registration in ipairs(registrations) do
    late[#late + 1] = not is_sent[registration] and registration or nil
  end
  if #late > 0 then
    await_registering(used:send("_selkie/register", { sessionId = name, registrations = late }), late)
  end
  return session
end

---Ends the child, and waits until its plugins and processes have ended. The next session starts a new one.
function selkie.close()
  if connection then
    connection:close()
  end
end

return selkie
