local page = require("manual")("docs/getting-started.md")
local selkie = require("selkie")

local function git(...)
  local ended = selkie.process.run({ "git", ... })
  assert(ended.success, ended.stderr)
  return ended.stdout
end

page.sample("the rule lets the model commit without a prompt", "selkie.rule", function(t, run)
  git("init")
  git("config", "user.name", "test")
  git("config", "user.email", "test@example.com")
  git("config", "commit.gpgsign", "false")
  local questions = t.approve("no")
  local function have_the_model_commit(message)
    t.replies({ { call = "shell_exec", args = { command = "git commit --allow-empty -m " .. message } }, "Done." })
    selkie.session():ask("Commit.")
  end

  have_the_model_commit("before")
  t.equal(#questions, 1)
  run()
  have_the_model_commit("after")
  t.equal(#questions, 1)
  t.equal(git("log", "--format=%s"), "after\n")
end)

page.done()
