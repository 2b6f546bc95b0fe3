local page = require("manual")("docs/integrations.md")
local selkie = require("selkie")

page.sample("the job is due on a weekday at eight, and sends its prompt here", "selkie.schedule.add", function(t, run)
  run()
  local due = os.date("*t", math.floor(selkie.schedule.list()[1].due))
  t.equal({ due.hour, due.min }, { 8, 0 })
  assert(due.wday >= 2 and due.wday <= 6, "the job is due on a weekend")

  -- This stands in for the Selkie that a job starts. It prints its folder, its flag and its input.
  local stand_in = { "sh", "-c", 'pwd -P; echo "$1"; cat', "sh" }
  local _, output = require("selkie.schedule").run_now("digest", stand_in)
  t.equal(output, selkie.fs.resolve(".") .. "\n-p\nWrite DIGEST.md.")
end)

page.sample("the event's version reaches the model", '"deployed"', function(t, run)
  t.replies({ "The logs are clean." })
  run()
  selkie.emit("deployed", { version = "1.2" })
  t.equal(#t.requests, 1)
  t.contains(selkie.json.encode(t.requests[1].messages), "Check the logs of version 1.2")
end)

page.done()
