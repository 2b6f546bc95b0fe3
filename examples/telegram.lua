#!/usr/bin/env -S selkie run
-- A Telegram bot with a session for each chat. It answers only the chats that you name:
--   TELEGRAM_TOKEN=... ./telegram.lua CHAT_ID...

local selkie = require("selkie")

local token = assert(os.getenv("TELEGRAM_TOKEN"), "set TELEGRAM_TOKEN")
local url = ("%s/bot%s/"):format(os.getenv("TELEGRAM_URL") or "https://api.telegram.org", token)
local allowed = {}
for _, chat in ipairs(arg) do
  allowed[assert(math.tointeger(tonumber(chat)), "a chat's id is a number")] = true
end
assert(next(allowed), "name the chats that may use the bot")

---@param method string
---@param parameters table
---@return any
local function telegram(method, parameters)
  local answer = selkie.json.decode(selkie.http.request(url .. method, { json = parameters, timeout = 70 }).body)
  return answer.ok and answer.result or error(answer.description, 0)
end

local function poll()
  for _, update in ipairs(telegram("getUpdates", { offset = selkie.store:get("offset"), timeout = 50 })) do
    -- Noted first, so that a crash cannot make the agent act twice.
    selkie.store:set("offset", update.update_id + 1)
    local message = update.message
    if message and message.text and allowed[message.chat.id] then
      local session = selkie.session({ name = "telegram" .. message.chat.id })
      local ok, reply = pcall(session.ask, session, message.text)
      telegram(
        "sendMessage",
        { chat_id = message.chat.id, text = selkie.text.clip(ok and reply.text or tostring(reply), 4000) }
      )
    end
  end
end

while true do
  local ok, reason = pcall(poll)
  if not ok then
    selkie.log.warn(reason)
    selkie.sleep(5)
  end
end
