local page = require("manual")("docs/context-and-hooks.md")
local selkie = require("selkie")

local function last_message(request)
  return request.messages[#request.messages].content
end

page.sample("the model hears of the branch, and again when it changes", "context.add", function(t, run)
  assert(selkie.process.run({ "git", "init", "--initial-branch", "first" }).success)
  run()
  t.replies({ "One.", "Two.", "Three." })
  -- Without tools, the built-in `project` provider does not name the branch too.
  local session = selkie.session({ tools = {} })
  session:ask("Hello.")
  session:ask("Hello.")
  assert(selkie.process.run({ "git", "symbolic-ref", "HEAD", "refs/heads/second" }).success)
  session:ask("Hello.")

  t.contains(last_message(t.requests[1]), "On branch first")
  t.equal(last_message(t.requests[2]), "Hello.")
  t.contains(last_message(t.requests[3]), "On branch second")
end)

page.sample("the hook blocks one command and lets another run", "selkie.on", function(t, run)
  run()
  t.approve()
  t.replies({
    { call = "shell_exec", args = { command = "touch prod" } },
    { call = "shell_exec", args = { command = "touch staging" } },
    "Done.",
  })
  selkie.session():ask("Deploy.")

  t.contains(last_message(t.requests[2]), "do not touch production")
  t.equal(selkie.fs.stat("prod"), nil)
  t.equal(selkie.fs.read("staging"), "")
end)

page.done()
