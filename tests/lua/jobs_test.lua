local selkie = require("selkie")
local test = require("selkie.test")

test("a job is tailed from a cursor, and stopped", function(t)
  t.approve()
  t.call("job_start", { name = "log", command = "echo one; until [ -e go ]; do sleep 0.01; done; echo two; sleep 600" })
  t.contains(t.call("job_tail", { job = "log", wait = 60 }), "one\n\n[cursor 4; job1 (log) running")
  selkie.fs.write("go", "")
  t.equal(t.call("job_tail", { job = "job1", cursor = 4, wait = 60 }):match("^%a+"), "two")
  t.contains(t.call("job_stop", { job = "log" }), "ended with status 143")
end)

test("a name or a group admits one job, unless it is replaced", function(t)
  t.call("job_start", { name = "a", exclusive = "screen", code = "while true do end" })
  t.contains(selkie.call("job_start", { name = "a", code = "" }).error, "job a is still running")
  t.contains(selkie.call("job_start", { exclusive = "screen", code = "" }).error, "job a is still running")
  t.call(
    "job_start",
    { exclusive = "screen", replace = true, code = "print(selkie.call('find_files', { pattern = '*' }).output)" }
  )
  t.contains(t.call("job_tail", { job = "job2", wait = 60 }), "No matches.")
  t.contains(t.call("job_list"), "job1 (a) ended")
end)
