-- For init.lua: a /standup command, and the same every weekday morning while `selkie daemon` runs.

local selkie = require("selkie")

local PROMPT = "Sum up `git log --since=yesterday` in three bullets."

selkie.command({
  name = "standup",
  description = "sum up yesterday's commits",
  run = function()
    return { ask = PROMPT }
  end,
})

selkie.command({
  name = "standup-daily",
  description = "write STANDUP.md here each weekday at nine",
  run = function()
    local job = selkie.schedule.add({
      name = "standup",
      workspace = ".",
      cron = "0 9 * * 1-5",
      prompt = PROMPT .. " Write them to STANDUP.md.",
    })
    return "Next: " .. os.date("%a %H:%M", math.floor(job.due or 0))
  end,
})
