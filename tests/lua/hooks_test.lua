local selkie = require("selkie")
local test = require("selkie.test")

test("hooks run in order over a turn", function(t)
  local seen = {}
  local names =
    "session_start user_input turn_start request reply tool_call activation tool_result turn_end session_end"
  for name in names:gmatch("%S+") do
    selkie.on(name, function(event)
      seen[#seen + 1] = event.session and name
    end)
  end
  t.replies({ { call = "activate_skill", args = { name = "git" } }, "Done." })
  local session = selkie.session()
  session:ask("Go")
  session:close()
  t.equal(table.concat(seen, " "), (names:gsub("turn_end", "request reply turn_end")))
end)

test("input and results are rewritten, and a turn is sent back to work", function(t)
  selkie.on("user_input", function(event)
    return { text = event.text:upper() }
  end)
  selkie.on("tool_result", function(event)
    event.output = event.output:gsub("secret", "***")
    return event
  end)
  selkie.on("turn_end", function(event)
    return event.text == "Early." and { continue = "Not yet." } or nil
  end)
  selkie.fs.write("a", "a secret")
  t.replies({ { call = "read_file", args = { path = "a" } }, "Early.", "Late." })
  local session = selkie.session()
  t.equal(session:ask("go").text, "Late.")
  local history = session:history()
  t.equal({ history[1].words, history[3].text, history[5].text }, { "GO", "a ***", "Not yet." })
end)

test("a guard covers scripts and code mode, and one that throws blocks", function(t)
  local off = selkie.on("tool_call", function(call)
    assert(call.name ~= "grep", "broken guard")
    return call.name == "write_file" and { block = "not today" } or nil
  end)
  t.equal(selkie.call("write_file", { path = "a", content = "" }).error, "blocked: not today")
  t.contains(t.call("lua_run_script", { code = "return selkie.call('grep', { pattern = 'a' }).error" }), "broken guard")
  off()
  t.call("write_file", { path = "a", content = "" })
end)

test("a result is withheld if its hook fails", function(t)
  selkie.fs.write("a", "a secret")
  selkie.on("tool_result", function()
    error("no redaction", 0)
  end)
  t.equal(selkie.call("read_file", { path = "a" }).output, "")
end)

test("a hook that calls back into the agent ends", function(t)
  local session, refusal = selkie.session(), nil
  selkie.on("turn_start", function()
    refusal = select(2, pcall(session.ask, session, "Again"))
  end)
  t.replies({ "Done." })
  session:ask("Go")
  t.contains(refusal, "in the middle of a turn")
  selkie.on("tool_call", function()
    return { block = selkie.call("grep", { pattern = "a" }).error }
  end)
  t.contains(selkie.call("grep", { pattern = "a" }).error, "nested more than")
end)

test("custom events and Selkie's own reach their handlers", function(t)
  local seen = {}
  selkie.on("event", function(event)
    seen[#seen + 1] = event.message
  end)
  selkie.on("deployed", error)
  selkie.on("deployed", selkie.log.info)
  t.equal({ selkie.emit("deployed", "v2"), selkie.emit("nobody") }, { 2, 0 })
  t.equal(seen, { 'a handler of "deployed" failed: v2', "v2" })
end)

test("a rewritten activation is sent only as rewritten, and a late one is kept", function(t)
  selkie.on("tool_result", function(event)
    return { output = event.output:gsub("force", "***") }
  end)
  selkie.on("turn_end", function(event)
    event.session:activate("lua")
  end)
  t.replies({ { call = "activate_skill", args = { name = "git" } }, "Done." })
  local session = selkie.session({ name = "s" })
  session:ask("Go")
  t.equal(selkie.json.encode(t.requests[2].messages):find("force"), nil)
  session:close()
  t.equal(selkie.session({ name = "s" }):skills(), { "git", "lua" })
end)

test("a tool may have a capability's name", function(t)
  selkie.tool({ name = "memory", description = "Mine.", run = selkie.json.encode })
  t.equal({ t.call("memory"), t.call("memory_list") }, { "{}", "Nothing was found." })
end)

test("a result's own fields are its output", function(t)
  selkie.tool({
    name = "listing",
    description = "Lists.",
    run = function()
      return { success = true, items = { 1, 2 } }
    end,
  })
  t.equal(t.call("listing"), '{"items":[1,2]}')
end)

test("what came before a hook is in the log when it runs", function(t)
  local last = {}
  for _, moment in ipairs({ "request", "turn_end" }) do
    selkie.on(moment, function(event)
      local log = selkie.fs.read(("%s/sessions/%s.jsonl"):format(selkie.folders.data, event.session.name))
      last[moment] = log:match(".*(The %a+)%.")
    end)
  end
  t.replies({ "The answer." })
  selkie.session({ system = "", tools = {} }):ask("The question.")
  t.equal(last, { request = "The question", turn_end = "The answer" })
end)
