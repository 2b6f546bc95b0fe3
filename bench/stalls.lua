-- The script of wide.py's `stalls`: runs arg[1] sessions at once beside a timer, and prints its lateness in ms.

local selkie = require("selkie")

local TICK = 0.001

selkie.tool({
  name = "write_own_file",
  description = "Writes a file that no other session does.",
  run = function(_, call)
    return selkie.call("write_file", { path = call.session.name, content = "Some text.\n" })
  end,
})

local handled = 0
selkie.on("event", function(event)
  selkie.sleep(0.05)
  handled = handled + (event.type == "turn_end" and 1 or 0)
end)

local lateness = {}
local _timer <close> = selkie.spawn(function()
  while true do
    local before = selkie.time.now()
    selkie.sleep(TICK)
    table.insert(lateness, (selkie.time.now() - before - TICK) * 1000)
  end
end)

local numbers, start = {}, selkie.time.now()
for number = 1, tonumber(arg[1]) do
  numbers[number] = number
end
selkie.sleep(0.01)
selkie.map(numbers, function()
  local session = selkie.session()
  session:ask("Go")
  return assert(selkie.fs.stat(session.name) and session:history()[5].text == "RAN\n")
end, { limit = #numbers })
assert(handled == #numbers)

table.sort(lateness)
local wall = (selkie.time.now() - start) * 1000
print(selkie.json.encode({ worst = lateness[#lateness], p99 = lateness[#lateness * 99 // 100], wall = wall }))
