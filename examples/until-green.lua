#!/usr/bin/env -S selkie run
-- Keeps the agent at work until a command passes:  ./until-green.lua cargo test
-- The command runs the agent's edits without a sandbox, so use it where you would run them yourself.

local selkie = require("selkie")

local rounds = 0

---@return string? complaint
local function check()
  local ended = selkie.process.run({ table.unpack(arg) }, { merge = true, limit = 8000, timeout = 600 })
  return not ended.success and "The tests fail. Fix the code, not the tests.\n\n" .. ended.stdout or nil
end

selkie.on("turn_end", function()
  rounds = rounds + 1
  return rounds < 5 and { continue = check() } or nil
end)

local complaint = check()
if complaint then
  print(selkie.session({ skills = { "debugging" } }):ask(complaint).text)
end
return check() and 1 or 0
