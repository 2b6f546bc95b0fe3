local selkie = require("selkie")
local test = require("selkie.test")

test("map keeps order and its limit", function(t)
  local running, most = 0, 0
  local results = selkie.map({ 5, 4, 3, 2, 1 }, function(item, index)
    running = running + 1
    most = math.max(most, running)
    selkie.sleep(item / 1000)
    running = running - 1
    return item * 10 + index
  end, { limit = 3 })
  t.equal({ results, most }, { { 51, 42, 33, 24, 15 }, 3 })
end)

test("a failed item raises, or is collected on request", function(t)
  local function invert(n)
    return n > 0 and 1 / n or error("no zero", 0)
  end
  t.raises(function()
    selkie.map({ 1, 0 }, invert)
  end, "item 2: no zero")
  t.equal({ selkie.map({ 1, 0, 2 }, invert, { on_error = "collect" }) }, { { 1, false, 0.5 }, { [2] = "no zero" } })
end)

test("a gap in the items does not end a map early", function(t)
  t.raises(function()
    selkie.map({ 1, nil, 3 }, tostring)
  end, "item 2 is nil")
end)

test("after a failure a checkpoint leaves only the rest to do", function(t)
  local seen, broken = {}, true
  local function work(n)
    seen[#seen + 1] = n
    assert(not (broken and n == 2))
    return n
  end
  pcall(selkie.map, { 1, 2, 3 }, work, { checkpoint = "c" })
  seen, broken = {}, false
  t.equal({ selkie.map({ 1, 2, 3 }, work, { checkpoint = "c" }), seen }, { { 1, 2, 3 }, { 2 } })
end)

test("waiting works where Lua cannot yield", function(t)
  t.replies({ "From a coroutine." })
  local asking = coroutine.wrap(function()
    coroutine.yield(selkie.session():ask("Go").text)
  end)
  t.equal(asking(), "From a coroutine.")
  local replaced = ("ab"):gsub(".", function(letter)
    return selkie.map({ letter }, string.upper)[1]
  end)
  t.equal(replaced, "AB")
end)

test("a task is awaited or cancelled", function(t)
  t.equal({ selkie.spawn(math.modf, 1.5):await() }, { 1, 0.5 })
  local closed = false
  local task = selkie.spawn(function()
    local _guard <close> = setmetatable({}, {
      __close = function()
        closed = true
      end,
    })
    selkie.sleep(600)
  end)
  selkie.sleep(0.01)
  task:cancel()
  t.equal({ select(2, pcall(task.await, task)), closed, task:done() }, { "interrupted", true, true })
end)

test("an item that blocks does not freeze the rest of its map", function(t)
  local has_run = false
  local results = selkie.map({ "blocks", "frees" }, function(item)
    if item == "frees" then
      selkie.sleep(0.01)
      has_run = true
    end
    return item:gsub("^b", function()
      while not has_run do
        selkie.sleep(0.001)
      end
    end)
  end)
  t.equal(results, { "blocks", "frees" })
end)

test("the model's map is the same one", function(t)
  local code = [[local results, errors = selkie.map({ 1, 0 }, function(n)
    return n > 0 and selkie.call("find_files", { pattern = "*" }).success or error("no zero", 0)
  end, { on_error = "collect" })
  return { results = results, error = errors[2] }]]
  t.equal(t.call("lua_run_script", { code = code }), '{"error":"no zero","results":[true,false]}\n')
  t.contains(selkie.call("lua_run_script", { code = "selkie.map({ 1, nil, 3 }, print)" }).error, "item 2 is nil")
end)

test("a task whose timer has fired goes before those that are merely ready", function(t)
  local finished, finished_at_timer, tasks = 0, nil, {}
  selkie.spawn(function()
    selkie.sleep(0.001)
    finished_at_timer = finished
  end)
  for index = 1, 200 do
    tasks[index] = selkie.spawn(function()
      if not finished_at_timer then
        os.execute("sleep 0.01")
      end
      finished = finished + 1
    end)
  end
  tasks[200]:await()
  t.equal(finished_at_timer < 200, true)
end)

test("a test has a home folder of its own", function(t)
  t.equal(selkie.folders.home:match("^(.*)/"), selkie.folders.workspace:match("^(.*)/"))
end)

test("a provider whose news fails tells its whole text", function(t)
  local text = "old weather"
  selkie.context.add({
    name = "weather",
    provide = function()
      return text
    end,
    news = error,
  })
  t.replies({ "One.", "Two." })
  local session = selkie.session()
  session:ask("Go")
  text = "new weather"
  session:ask("Go")
  t.contains(selkie.json.encode(t.requests[2]), "new weather")
end)
