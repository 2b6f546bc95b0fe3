local defined = require("selkie.agents")
local selkie = require("selkie")

local MAX_DEPTH = 2
local MAX_RUNNING = 8
local MAX_EACH = 64

---@class agents.Agent
---@field id string
---@field owner string
---@field depth integer
---@field task string
---@field session selkie.Session
---@field work selkie.Task?
---@field outcome string?
---@field failed boolean?
---@field awaited boolean?

---@type agents.Agent[]
local agents = {}

local tools = {}

---@param call selkie.Call
---@return string
local function owner_of(call)
  return call.session and call.session.name or ""
end

---@param test fun(agent: agents.Agent): any
---@return agents.Agent[]
local function where(test)
  local found = {}
  for _, agent in ipairs(agents) do
    found[#found + 1] = test(agent) and agent or nil
  end
  return found
end

---@param owner string
---@param id string?
---@return agents.Agent[]
local function owned(owner, id)
  local found = where(function(agent)
    return agent.owner == owner and (not id or agent.id == id)
  end)
  return (found[1] or not id) and found or error(("there is no sub-agent %q"):format(id), 0)
end

---@param agent agents.Agent
local function cancel(agent)
  if not agent.outcome then
    agent.work:cancel()
    agent.outcome, agent.failed = "cancelled", true
  end
  for _, child in ipairs(owned(agent.session.name)) do
    cancel(child)
  end
end

local function check_room()
  local running = where(function(agent)
    return not agent.outcome
  end)
  if #running >= MAX_RUNNING then
    error(("%d sub-agents are running already; await one first"):format(#running), 0)
  end
end

---@param agent agents.Agent
---@param message string
local function start(agent, message)
  agent.outcome, agent.failed, agent.awaited = nil, nil, nil
  agent.work = selkie.spawn(function()
    local ok, reply = pcall(agent.session.ask, agent.session, message)
    agent.outcome = not ok and tostring(reply) or reply.text .. (reply.cut and "\n[Cut off by the token limit.]" or "")
    agent.failed = not ok
    cancel(agent)
  end)
end

---@param agent agents.Agent
---@return string
local function state(agent)
  return not agent.outcome and "running" or agent.failed and "failed" or "finished"
end

---A sub-agent may have only skills that its parent has or could get.
---@param parent selkie.Session?
---@param skills string[]
local function check_skills(parent, skills)
  if not parent or not parent.restricted then
    return
  end
  local has = " " .. table.concat(parent:tools(), " ") .. " " .. table.concat(parent:skills(), " ") .. " "
  for _, skill in ipairs(skills) do
    if not has:find(" activate_skill ", 1, true) and not has:find(" " .. skill .. " ", 1, true) then
      error(("you do not have the skill %q, so you cannot pass it on"):format(skill), 0)
    end
  end
end

---@param args { task: string, agent: string?, skills: string[]?, model: string? }
---@param call selkie.Call
function tools.agent_spawn(args, call)
  local parent, owner = call.session, owner_of(call)
  local above = where(function(agent)
    return agent.session.name == owner
  end)[1]
  local depth, own_model = above and above.depth + 1 or 1, parent and parent:model()
  if depth > MAX_DEPTH then
    error("sub-agents cannot be nested any deeper; do this yourself", 0)
  elseif #owned(owner) >= MAX_EACH then
    error(("a session may start %d sub-agents; send a follow-up to one"):format(MAX_EACH), 0)
  elseif args.model and own_model and args.model:match("^[^/]*") ~= own_model:match("^[^/]*") then
    -- Another provider would be sent the user's data without their having chosen it.
    error(("a sub-agent's model must be from your own provider, as %s is"):format(own_model), 0)
  end
  check_room()
  local definition = args.agent
    and (defined.find(args.agent) or error(("no sub-agent %q is defined; try agent_search"):format(args.agent), 0))
  local options = defined.options(definition, parent)
  table.move(args.skills or {}, 1, #(args.skills or {}), #options.skills + 1, options.skills)
  check_skills(parent, options.skills)
  options.model = args.model or own_model
  local session = selkie.session(options)
  check_room()
  local agent = { id = "agent" .. #agents + 1, owner = owner, depth = depth, task = args.task, session = session }
  agents[#agents + 1] = agent
  start(agent, args.task)
  return agent.id
end

---@param args { query: string }
function tools.agent_search(args)
  local lines = defined.search(args.query)
  return #lines > 0 and table.concat(lines, "\n") or "No definition matches. Spawn a sub-agent without `agent`."
end

---@param args { id: string, message: string }
---@param call selkie.Call
function tools.agent_send(args, call)
  local agent = owned(owner_of(call), args.id)[1]
  if not agent.outcome then
    error(args.id .. " is still running; await or cancel it first", 0)
  end
  pcall(agent.work.await, agent.work)
  check_room()
  start(agent, args.message)
  return args.id .. " is running again."
end

---@param args { id: string?, timeout: number? }
---@param call selkie.Call
function tools.agent_await(args, call)
  local deadline, reports, failed = selkie.time.now() + (args.timeout or math.huge), {}, false
  local waited = owned(owner_of(call), args.id)
  -- If the parent is interrupted while it waits, those that it waits for stop too.
  local _guard <close> = setmetatable({}, {
    __close = function()
      for _, agent in ipairs(call:cancelled() and waited or {}) do
        cancel(agent)
      end
    end,
  })
  for _, agent in ipairs(waited) do
    if args.id or not agent.awaited then
      while not agent.outcome and selkie.time.now() < deadline do
        selkie.sleep(0.01)
      end
      agent.awaited, failed = agent.outcome ~= nil, failed or agent.failed == true
      reports[#reports + 1] = ("[%s %s]\n%s"):format(agent.id, state(agent), agent.outcome or "")
    end
  end
  local output = #reports > 0 and table.concat(reports, "\n\n") or "There is no sub-agent to wait for."
  return { output = output, error = failed and "a sub-agent failed" or nil }
end

---@param call selkie.Call
function tools.agent_list(_, call)
  local lines = {}
  for index, agent in ipairs(owned(owner_of(call))) do
    lines[index] = ("%s %s: %s"):format(agent.id, state(agent), selkie.text.clip(agent.task, 120):gsub("%s+", " "))
  end
  return #lines > 0 and table.concat(lines, "\n") or "There are no sub-agents."
end

---@param args { id: string }
---@param call selkie.Call
function tools.agent_cancel(args, call)
  cancel(owned(owner_of(call), args.id)[1])
  return args.id .. " is stopped."
end

return require("selkie.plugin")(tools)
