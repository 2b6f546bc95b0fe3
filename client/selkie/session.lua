-- A session in the child, with the methods of Selkie's own sessions.

local json = require("selkie.json")
local tasks = require("selkie.tasks")

---@class selkie.client.Session
---@field name string
---@field connection selkie.client.Connection
---@field turn { on_text: fun(text: string)?, thrown: any }? The turn that is running.
---@field finaliser any
---@field on_close fun()?
local Session = {}
Session.__index = Session

---The methods that only pass their arguments on.
local FORWARDED = "activate call compact context deactivate diff effort history mode model redo rewind skills tell tools"
  .. " turns undo usage"

for name in FORWARDED:gmatch("%S+") do
  Session[name] = function(self, first, second)
    local args = { first == nil and json.null or first, second }
    local value =
      tasks.wait(self.connection:send("_selkie/method", { sessionId = self.name, name = name, args = args })).value
    return type(value) == "table" and json.without_nulls(value) or value
  end
end

---@param session selkie.client.Session
---@param text any
---@return table
local function saying(session, text)
  if type(text) ~= "string" then
    error("bad argument 'text': expected a string, got " .. type(text), 3)
  end
  return { sessionId = session.name, prompt = { { type = "text", text = text } } }
end

---@param text string
---@param options table?
---@return table reply
function Session:ask(text, options)
  local params, plain = saying(self, text), {}
  for name, value in pairs(options or {}) do
    plain[name] = value
  end
  local turn = { on_text = plain.on_text }
  plain.on_text, params._meta = nil, { selkie = plain }
  local response = self.connection:send("session/prompt", params)
  function response.on_cancel()
    self:cancel()
    self.turn = self.turn ~= turn and self.turn or nil
  end
  -- A second turn is refused by the child, and must not take the first one's text.
  self.turn = self.turn or turn
  tasks.wait_for_end(response)
  self.turn = self.turn ~= turn and self.turn or nil
  local result = turn.thrown == nil and tasks.wait(response) or error(turn.thrown, 0)
  if result.stopReason == "cancelled" then
    error("interrupted", 0)
  end
  return result._meta.selkie
end

---Gives a piece of the reply to the running turn's `on_text`. If that throws, the turn ends with its error.
---@param text string
function Session:hear(text)
  local turn = self.turn
  if turn and turn.on_text and turn.thrown == nil then
    local ok, reason = pcall(turn.on_text, text)
    if not ok then
      turn.thrown = reason
      self:cancel()
    end
  end
end

for _, name in ipairs({ "steer", "queue" }) do
  Session[name] = function(self, text)
    local params = saying(self, text)
    if not text:find("%S") then
      error("the message is empty", 2)
    end
    local accepted = self.connection:send("_session/" .. name, params)
    -- A tool must know that its message is in before it returns, but the host's own loop must not wait.
    if tasks.current() then
      tasks.wait(accepted)
    end
  end
end

function Session:cancel()
  self.connection:notify("session/cancel", { sessionId = self.name })
end

function Session:close()
  if self.on_close then
    self.on_close()
    self.on_close = nil
  end
end

return Session
