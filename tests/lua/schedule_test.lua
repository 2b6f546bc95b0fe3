local selkie = require("selkie")
local test = require("selkie.test")

test("the model's job asks, and its script stays confined", function(t)
  local job = { name = "nightly", cron = "0 3 * * *", script = "tidy.lua" }
  t.contains(selkie.call("schedule_add", job).error, "nobody is there")
  t.approve()
  t.contains(t.call("schedule_add", job), "03:00:00")
  t.equal({ selkie.schedule.list()[1].tool, selkie.schedule.list()[1].script }, { "lua_run_script", nil })
  t.contains(t.call("schedule_list"), "nightly, next ")
  t.call("schedule_remove", { name = "nightly" })
  t.equal(selkie.schedule.list(), {})
end)

test("a job that could not run is refused", function(t)
  t.approve()
  for reason, job in pairs({
    ["exactly one of at, every, cron"] = { name = "a", prompt = "p" },
    ["exactly one of prompt"] = { name = "a", every = 5 },
    ["'cron'"] = { name = "a", prompt = "p", cron = "often" },
    ["is not a time"] = { name = "a", prompt = "p", at = "tomorrow" },
    ["in the past"] = { name = "a", prompt = "p", at = "2001-01-01 09:00" },
  }) do
    t.contains(selkie.call("schedule_add", job).error, reason)
  end
end)
