-- Times snapshots and commands in `auto`, for wide.py. The model answers each turn with one command, `true`.
-- Its argument is how many seconds the model takes to answer the first time.

local selkie = require("selkie")

local session = selkie.session()

---@param count integer
---@param work fun(index: integer)
---@return number milliseconds The median.
local function timed(count, work)
  local times = {}
  for index = 1, count do
    local start = selkie.time.now()
    work(index)
    times[index] = (selkie.time.now() - start) * 1e3
  end
  table.sort(times)
  return times[(count + 1) // 2]
end

---@param command string
local function run(command)
  local result = session:call("shell_exec", { command = command })
  assert(result.success, result.error)
end

local thinking = tonumber(arg[1]) or 0
local stop_thinking = selkie.on("reply", function()
  selkie.sleep(thinking)
end)
selkie.on("tool_call", stop_thinking)

local results = {}
results.first = timed(1, function()
  session:ask("Go")
end) - thinking * 1e3

if arg[2] == "all" then
  results.bash = timed(200, function()
    selkie.process.run({ "/bin/bash", "-c", "echo x | cat" })
  end)
  results.command = timed(200, function()
    run("echo x | cat")
  end)
  results.turn = timed(15, function(index)
    assert(io.open("edited" .. index, "w")):write(index):close()
    session:ask("Go")
  end)
  results.changing = timed(15, function(index)
    run(("echo %d >> edited1"):format(index))
  end)
  results.many = timed(1, function()
    run("find 1 -type f | head -100 | xargs sed -i s/term/word/")
  end)
  results.undo = timed(1, function()
    assert(#session:undo().restored == 100)
  end)
end
print(selkie.json.encode(results))
