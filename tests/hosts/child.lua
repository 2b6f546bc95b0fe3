-- The client when its child is missing, too old or killed. tests/e2e/hosts.rs runs it.

local json = require("selkie.json")
local selkie = require("selkie")

local function raises(part, fn, ...)
  local ok, reason = pcall(fn, ...)
  assert(not ok and tostring(reason):find(part, 1, true), tostring(reason))
end

selkie.setup({ command = { "no such program" } })
raises("status 127", selkie.session)

local old = [[read line; echo '{"id":1,"result":{"agentCapabilities":{}}}'; read line]]
selkie.setup({ command = { "sh", "-c", old } })
raises("is too old", selkie.session)

selkie.setup({ command = { "sh", "-c", 'echo $$ > pid; echo $PPID > shell; exec selkie "$@"', "sh" } })
local victims
selkie.tool({
  name = "kill",
  description = "Kills.",
  effects = "read_only",
  run = function()
    os.execute("kill -9 " .. victims)
    return ("x"):rep(1e6)
  end,
})
for targets, reason in pairs({ ["$(cat pid)"] = "status 137", ["$(cat shell pid); sleep 0.1"] = "was killed" }) do
  local session = selkie.session()
  victims = targets
  raises(reason, session.ask, session, "call:kill")
  raises(reason, session.ask, session, "again")
end
assert(selkie.session():ask("a new child").text:find("a new child"))

-- A mistake raises once, and is then forgotten.
local first = selkie.session({ name = "kept" })
selkie.close()
selkie.setup({ effort = "hihg" })
raises("hihg", selkie.session)
local second = selkie.session({ name = "kept" })
first:close()

-- A cancelled turn, a closed session and a dropped one are all out of the way at once.
local slow = "slow " .. ("word "):rep(2000)
local function start_slow_turn(session)
  local has_begun = false
  selkie.spawn(session.ask, session, slow, {
    on_text = function()
      has_begun = true
    end,
  })
  repeat
    selkie.poll()
  until has_begun
end
start_slow_turn(second)
second:close()
selkie.session({ name = "kept" }):ask("reopened")
collectgarbage()
collectgarbage()
local third = selkie.session({ name = "kept" })
start_slow_turn(third)
third:cancel()
assert(third:ask("at once").text:find("at once"))
selkie.spawn(coroutine.yield):await()
selkie.close()

local text = '{"a":[0.1,1,-2.5,1e+20,true,false,null,[],{}],"b":"\\u0001\\n\\"\\\\é"}'
assert(json.encode(json.decode(text)) == text, json.encode(json.decode(text)))
assert(json.decode([["\u0041\u00e9\u20ac\ud83e\uddad"]]) == "Aé€🦭")
for length = 0, #text - 1 do
  assert(not pcall(json.decode, text:sub(1, length)))
end

print("all passed")
