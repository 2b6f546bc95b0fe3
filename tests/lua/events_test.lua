local selkie = require("selkie")
local test = require("selkie.test")

local function numbers(count)
  local list = {}
  for number = 1, count do
    list[number] = number
  end
  return list
end

local function wait_until(holds)
  while not holds() do
    selkie.sleep(0.001)
  end
end

test("a handler that waits holds up no other session, and gets each session's events in order", function(t)
  local seen, waiting = {}, 0
  selkie.on("event", function(event)
    if event.type == "turn_start" then
      waiting = waiting + 1
      wait_until(function()
        return waiting == 100
      end)
    end
    if event.session then
      seen[event.session] = (seen[event.session] or "") .. event.type .. " "
    end
  end)
  t.replies(function()
    return "Hi."
  end)
  selkie.map(numbers(100), function()
    local session = selkie.session()
    session:ask("Go")
    t.equal(seen[session.name], "turn_start text reply turn_end ")
  end, { limit = 100 })
end)

test("only so many events wait for a handler, and none is lost", function(t)
  local seen, logged, most_behind = {}, 0, 0
  selkie.on("event", function(event)
    selkie.sleep(0)
    table.insert(seen, tonumber(event.message))
  end)
  for number = 1, 300 do
    selkie.log.debug(number)
    logged = logged + 1
    most_behind = math.max(most_behind, logged - #seen)
  end
  wait_until(function()
    return #seen == 300
  end)
  t.equal({ seen, most_behind }, { numbers(300), 64 })
end)

test("pieces of output that wait for a handler are joined", function(t)
  local pieces, is_free = {}, false
  selkie.on("event", function(event)
    wait_until(function()
      return is_free
    end)
    pieces[#pieces + 1] = event.text
  end)
  selkie.tool({
    name = "chatty",
    description = "Chats.",
    run = function(_, call)
      for _ = 1, 1000 do
        call:progress("x")
      end
      is_free = true
      return "done"
    end,
  })
  t.call("chatty")
  wait_until(function()
    return pieces[1]
  end)
  t.equal(pieces, { ("x"):rep(1000) })
end)

test("what a handler causes reaches other handlers, but never itself", function(t)
  local seen = {}
  for _, name in ipairs({ "a", "b" }) do
    selkie.on("event", function(event)
      table.insert(seen, name .. ":" .. event.message)
      selkie.log.debug(event.message .. name)
    end)
  end
  selkie.log.debug("-")
  t.equal(seen, { "a:-", "b:-", "b:-a", "a:-b" })
end)

test("a handler may ask the session that it hears", function(t)
  local session = selkie.session()
  selkie.on("event", function(event)
    if event.type == "turn_end" then
      selkie.spawn(session.ask, session, "Again"):await()
    end
  end)
  t.replies({ "One.", "Two." })
  session:ask("Go")
  t.equal(#session:turns(), 2)
end)

test("a handler that is taken off hears no more", function(t)
  local seen, off = {}, nil
  off = selkie.on("event", function(event)
    selkie.sleep(0)
    table.insert(seen, event.message)
    off()
  end)
  selkie.log.debug("first")
  selkie.log.debug("second")
  wait_until(function()
    return seen[1]
  end)
  selkie.log.debug("third")
  selkie.sleep(0.01)
  t.equal(seen, { "first" })
end)

test("a refusal has its kind", function(t)
  selkie.rule({ action = "block", path = "blocked" })
  local function refusal(name, args)
    return selkie.call(name, args).refusal
  end
  t.equal(refusal("nothing"), "unknown_tool")
  t.equal(refusal("read_file", {}), "wrong_arguments")
  t.equal(refusal("read_file", { path = "blocked" }), "blocked")
  t.equal(refusal("read_file", { path = ".env" }), "unattended")
  t.equal(refusal("read_file", { path = "missing" }), nil)
  t.approve("no")
  t.equal(refusal("read_file", { path = ".env" }), "denied")
end)
