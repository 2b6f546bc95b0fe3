-- What a host program can count on, whether `selkie` is the native module or the client. tests/e2e/hosts.rs runs it.
-- The model there calls the tool after "call:", streams slowly after "slow", and otherwise repeats the last message.

local selkie = require("selkie")

local function contains(text, part)
  assert(tostring(text):find(part, 1, true), ("%q is not in %q"):format(part, tostring(text)))
end

local function raises(part, fn, ...)
  local ok, reason = pcall(fn, ...)
  assert(not ok, "it did not raise " .. part)
  contains(reason, part)
end

---Polls as a host's loop would, and gives the number of polls.
local function finish(task)
  local polls, deadline = 0, os.time() + 60
  while not task:done() do
    selkie.poll()
    polls = polls + 1
    assert(os.time() < deadline, "the task did not end")
  end
  return polls
end

local function test(name, body)
  body()
  print("ok " .. name)
end

local function tool(name, run, effects)
  selkie.tool({ name = name, description = "A test's.", effects = effects or "read_only", run = run })
end

test("a turn streams while the host polls", function()
  local pieces = {}
  local task = selkie.spawn(function(text)
    return selkie.session({ tools = {} }):ask(text, {
      on_text = function(piece)
        pieces[#pieces + 1] = piece
      end,
    })
  end, "slow words, é and 🦭")
  assert(finish(task) > 10 and #pieces > 1)
  assert(task:await().text == table.concat(pieces))
  contains(task:await().text, "é and 🦭")
end)

test("a wait outside a task blocks, and a session keeps its history", function()
  local session = selkie.session({ name = "kept", tools = {} })
  session:ask("first \255 \0")
  assert(#session:history() == 2 and session:usage().output_tokens > 0 and session:mode("ask") == "ask")
  session:close()
  assert(#selkie.session({ name = "kept" }):history() == 2)
end)

test("an answer matches its schema", function()
  local schema = { type = "object", properties = { count = { type = "integer" } }, required = { "count" } }
  assert(selkie.session({ tools = {} }):ask("count", { schema = schema }).data.count == 3)
end)

test("the host's tools and context providers are used", function()
  local session = selkie.session()
  tool("score", function(_, call)
    return { points = 7, session = call.session.name }
  end)
  selkie.context.add({
    name = "level",
    scope = "turn",
    provide = function(_, message)
      return message == "where?" and "On level 4." or nil
    end,
  })
  contains(selkie.session():ask("call:score").text, '"points":7')
  contains(session:ask("where?").text, "On level 4.")
end)

test("a tool that throws is a failed call", function()
  tool("broken", function()
    error("out of order")
  end)
  local session = selkie.session()
  contains(session:ask("call:broken").text, "out of order")
  local result = session:call("broken")
  assert(result.success == false)
  contains(result.error, "out of order")
end)

test("a turn can be steered and followed up", function()
  tool("nudge", function(_, call)
    call.session:steer("use tabs")
    call.session:queue("then commit")
    return "nudged"
  end)
  local session = selkie.session()
  contains(session:ask("call:nudge").text, "use tabs")
  local history = session:history()
  contains(history[#history].text, "then commit")
end)

test("a turn can be cancelled, and the session goes on", function()
  local session = selkie.session({ tools = {} })
  local options = {
    on_text = function()
      session:cancel()
    end,
  }
  local task = selkie.spawn(pcall, session.ask, session, "slow " .. ("word "):rep(500), options)
  finish(task)
  contains(select(2, task:await()), "interrupted")
  contains(session:ask("again").text, "again")
  raises("my own", session.ask, session, "slow " .. ("word "):rep(500), {
    on_text = function()
      error("my own")
    end,
  })
end)

test("the host answers the gate and the model's questions", function()
  tool("launch", function()
    return "launched"
  end, { asks = "it launches" })
  local answers = { "no", "once" }
  selkie.setup({
    approve = function(question)
      assert(question.tool == "launch" and question.reasons[1] == "it launches")
      return table.remove(answers, 1), "not yet"
    end,
    prompt = function(question, choices)
      return question .. " " .. choices[2]
    end,
  })
  contains(selkie.session():ask("call:launch").text, "not yet")
  contains(selkie.session():ask("call:launch").text, "launched")
  contains(selkie.session():call("ask_user", { question = "Which?", choices = { "a", "b" } }).output, "Which? b")
end)

test("events reach the host", function()
  local kinds = {}
  local off = selkie.on("event", function(event)
    kinds[#kinds + 1] = event.type
  end)
  selkie.session():ask("call:score")
  off()
  for _, kind in ipairs({ "turn_start", "tool_start", "tool_end", "text", "turn_end" }) do
    contains(table.concat(kinds, " "), kind)
  end
end)

test("mistakes are errors in the host's Lua", function()
  raises("no tool or capability", selkie.session, { tools = { "nonesuch" } })
  local session = selkie.session()
  raises("limit of 1 steps", session.ask, session, "call:score", { max_steps = 1 })
  raises("empty", session.steer, session, " ")
  local task = selkie.spawn(error, "in a task")
  raises("in a task", task.await, task)
end)

print("all passed")
