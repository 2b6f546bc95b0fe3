local page = require("manual")("docs/embedding.md")
local selkie = require("selkie")

---Runs `work`, and gives what it wrote to `io.stderr`.
local function standard_error_of(work)
  local real, file = io.stderr, assert(io.tmpfile())
  rawset(io, "stderr", file)
  work()
  rawset(io, "stderr", real)
  file:seek("set")
  return file:read("a")
end

page.sample("the host prints the log, and answers the gate and questions", "approve =", function(t, run)
  run()
  local logged = standard_error_of(function()
    selkie.log.info("The level is loaded.")
  end)
  t.equal(logged, "The level is loaded.\n")
  t.equal(selkie.prompt("Which door?", { "left", "right" }), "left")

  local server <close> = selkie.http.serve(0, function()
    return { headers = { ["content-type"] = "text/plain" }, body = "High score: 12" }
  end)
  selkie.rule({ action = "ask", tool = "web_fetch" })
  selkie.rule({ action = "ask", tool = "write_file" })
  t.contains(t.call("web_fetch", { url = server.url }), "High score: 12")
  t.equal(selkie.call("write_file", { path = "save.txt", content = "12" }).refusal, "denied")
end)

page.sample("frames go on until the answer is there", "selkie.poll()", function(t, run)
  t.replies({ "Nightfall" })
  io.output(selkie.fs.resolve("streamed.txt"))
  local _, each_frame = run()
  t.equal(each_frame(), false)

  local answer
  local deadline = selkie.time.now() + 30
  repeat
    answer = each_frame()
  until answer or selkie.time.now() > deadline
  io.close()
  io.output(io.stdout)
  t.equal(answer, "Nightfall")
  t.equal(selkie.fs.read("streamed.txt"), "Nightfall")
end)

page.done()
