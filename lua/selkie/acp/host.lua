-- Selkie's extension of the Agent Client Protocol: the Lua API, for a program at the other end of a pipe.

local selkie = require("selkie")

local M = {}

---The session's methods that take and give plain values.
local METHODS = require("selkie.lists").set({
  "activate",
  "call",
  "compact",
  "context",
  "deactivate",
  "diff",
  "effort",
  "history",
  "mode",
  "model",
  "redo",
  "rewind",
  "skills",
  "tell",
  "tools",
  "turns",
  "undo",
  "usage",
})

---@type { request: fun(method: string, params: table): table }
local client

---What a host can set up, by the name of the function that does the same here.
---@type table<string, fun(value: table)>
local KINDS = { provider = selkie.provider, rule = selkie.rule, setup = selkie.setup }

function KINDS.tool(tool)
  function tool.run(args, call)
    local params = { name = tool.name, args = args, id = call.id, caller = call.caller }
    return client.request("_selkie/tool", params)
  end
  selkie.tool(tool)
end

function KINDS.context(provider)
  function provider.provide(_, message)
    local text = client.request("_selkie/context", { name = provider.name, message = message }).text
    return type(text) == "string" and text or nil
  end
  selkie.context.add(provider)
end

---Calls a function so that its errors name no place in this file, which would mean nothing to the host.
---@param fn function
---@return any
local function call(fn, ...)
  local ok, result = pcall(fn, ...)
  if not ok then
    error((tostring(result):gsub("^[^\n]-selkie/acp/host%.lua:%d+: ", "")), 0)
  end
  return result
end

---@param _ selkie.Session?
---@param params { registrations: { kind: string, value: table }[]? }
---@return table
function M.register(_, params)
  for index, registration in ipairs(params.registrations or {}) do
    local ok, reason = false, ("%s cannot be registered"):format(registration.kind)
    if KINDS[registration.kind] then
      ok, reason = pcall(call, KINDS[registration.kind], registration.value)
    end
    if not ok then
      error(("registration %d: %s"):format(index, reason), 0)
    end
  end
  return {}
end

---@param connection table
---@param meta { options: selkie.SessionOptions?, registrations: table[]? }
---@param name string?
---@return selkie.Session
function M.open(connection, meta, name)
  client = connection
  M.register(nil, meta)
  local options = meta.options or {}
  options.name = name or options.name
  return call(selkie.session, options)
end

---@param session selkie.Session
---@param params { text: string, options: any }
---@return selkie.Reply
function M.ask(session, params)
  return call(session.ask, session, params.text, type(params.options) == "table" and params.options or nil)
end

---@param session selkie.Session
---@param params { name: string, args: any[]? }
---@return { value: any }
function M.method(session, params)
  local args = params.args or {}
  for index = 1, #args do
    if args[index] == selkie.json.null then
      args[index] = nil
    end
  end
  if not METHODS[params.name] then
    error(("a session has no method %s here"):format(params.name), 0)
  end
  return { value = call(session[params.name], session, args[1], args[2]) }
end

return M
