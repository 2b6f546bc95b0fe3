local selkie = require("selkie")
local test = require("selkie.test")

test("sub-agents run side by side, take follow-ups, and fail alone", function(t)
  local second_came = false
  t.replies(function(last, request)
    second_came = second_came or last == "second"
    while not second_came do
      selkie.sleep(0.001)
    end
    return last ~= "fail" and ("%s after %d"):format(last, #request.messages) or nil
  end)
  t.call("agent_spawn", { task = "first" })
  t.call("agent_spawn", { task = "second", skills = { "git" } })
  t.equal(t.call("agent_await"), "[agent1 finished]\nfirst after 2\n\n[agent2 finished]\nsecond after 3")
  t.call("agent_send", { id = "agent1", message = "more" })
  t.contains(t.call("agent_await", { id = "agent1" }), "more after 4")
  t.call("agent_spawn", { task = "fail" })
  t.contains(selkie.call("agent_await").output, "[agent3 failed]")
end)

test("their number is limited, and they can be cancelled", function(t)
  t.replies(function()
    selkie.sleep(600)
  end)
  for _ = 1, 8 do
    t.call("agent_spawn", { task = "wait" })
  end
  t.contains(selkie.call("agent_spawn", { task = "wait" }).error, "8 sub-agents are running")
  t.contains(t.call("agent_await", { id = "agent1", timeout = 0.01 }), "agent1 running")
  t.call("agent_cancel", { id = "agent1" })
  t.contains(t.call("agent_list"), "agent1 failed")
  t.call("agent_spawn", { task = "wait" })
end)

test("their depth is limited", function(t)
  t.replies(function(last)
    if last == "delegate" then
      return { call = "agent_spawn", args = { task = "delegate", skills = { "agents" } } }
    end
    return last:find("^agent%d") and { call = "agent_await" } or last
  end)
  t.contains(selkie.session({ skills = { "agents" } }):ask("delegate").text, "cannot be nested any deeper")
end)

test("a sub-agent has no more rights than its parent", function(t)
  t.replies(function(last)
    return last == "write" and { call = "write_file", args = { path = "a", content = "" } } or last
  end)
  local parent = selkie.session({ tools = { "read_file", "agents" } })
  t.contains(parent:call("agent_spawn", { task = "x", skills = { "web" } }).error, "you do not have the skill")
  parent:ask("hello")
  t.contains(parent:call("agent_spawn", { task = "x", model = "elsewhere/big" }).error, "own provider")
  parent:call("agent_spawn", { task = "write" })
  t.contains(parent:call("agent_await").output, "not available in this session")
end)

test("with nobody there, a question to the user says so", function(t)
  t.contains(selkie.call("ask_user", { question = "Which?" }).error, "nobody is there")
end)

test("a sub-agent's changes are undone with its parent's turn", function(t)
  local script = { go = { call = "agent_spawn", args = { task = "write" } }, agent1 = { call = "agent_await" } }
  script.write = { call = "edit_file", args = { path = "a", old = "old", new = "new" } }
  t.replies(function(last)
    return script[last:match("[^\n]*$")] or "Done."
  end)
  selkie.fs.write("a", "old")
  local session = selkie.session({ skills = { "agents" } })
  session:ask("go")
  t.equal({ selkie.fs.read("a"), #session:undo().restored, selkie.fs.read("a") }, { "new", 1, "old" })
end)
