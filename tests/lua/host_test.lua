local selkie = require("selkie")
local test = require("selkie.test")

test("a process takes its arguments as they are, with input and environment", function(t)
  local ended = selkie.process.run(
    { "sh", "-c", 'cat; echo "$A $1" >&2; exit 3', "sh", "$(no)" },
    { stdin = "in", env = { A = "a" } }
  )
  t.equal({ ended.stdout, ended.stderr, ended.status, ended.success }, { "in", "a $(no)\n", 3, false })
  t.equal(selkie.process.run({ "sleep", 600 }, { timeout = 0.05 }).timed_out, true)
  t.raises(function()
    selkie.process.run({ "no-such-program" })
  end, "cannot run no-such-program")
end)

test("a program is found on its own PATH, runs without #!, and gets default signals", function(t)
  selkie.fs.write("bin/mine", "yes | head -1; kill -TERM $$")
  selkie.process.run({ "chmod", "+x", "bin/mine" })
  local ended = selkie.process.run({ "mine" }, { env = { PATH = "bin:/usr/bin:/bin" } })
  t.equal({ ended.stdout, ended.stderr, ended.status }, { "y\n", "", 143 })
  t.raises(function()
    selkie.process.run({ "echo", "a\0b" })
  end, "NUL")
  t.raises(function()
    selkie.process.run({ "./bin" })
  end, "Permission denied")
end)

test("a write keeps the mode and goes through a link", function(t)
  selkie.fs.write("deep/real", "old")
  selkie.process.run({ "sh", "-c", "chmod 750 deep/real; ln -s deep/real link" })
  selkie.fs.write("link", "\0new\255")
  t.equal({ selkie.fs.read("deep/real"), selkie.fs.list("deep") }, { "\0new\255", { "real" } })
  t.contains(selkie.process.run({ "ls", "-l", "deep/real" }).stdout, "-rwxr-x---")
  selkie.fs.remove("link")
  t.equal({ selkie.fs.stat("link"), selkie.fs.stat("deep/real").size }, { nil, 5 })
end)

test("stores keep values apart, and concurrent updates lose nothing", function(t)
  local store = selkie.store
  store:set("list", selkie.json.array())
  t.equal({ selkie.json.encode(store:get("list")), store:open("other"):get("list") }, { "[]", nil })
  selkie.map({ 1, 2, 3, 4, 5 }, function(n)
    store:update("sum", function(sum)
      selkie.sleep(0.001)
      return (sum or 0) + n
    end)
  end)
  store:delete("list")
  t.equal(store:list(), { sum = 15 })
end)

test("a request sends JSON, and a redirect to another origin drops its headers", function(t)
  local far = selkie.http.serve(0, function(request)
    return { body = ("%s %s %s"):format(request.method, request.body, request.headers.key) }
  end)
  local near = selkie.http.serve(0, function(request)
    return { status = request.query == "q=a+b" and 307 or 404, headers = { location = far.url } }
  end)
  t.equal(selkie.http.request(far.url, { headers = { key = "k" } }).body, "GET  k")
  t.equal(
    selkie.http.request(near.url, { json = { 1 }, query = { q = "a b" }, headers = { key = "k" } }).body,
    "POST [1] nil"
  )
  t.equal(selkie.http.request(near.url).status, 404)
  t.raises(function()
    selkie.http.request(far.url, { headers = { key = "a\r\nforged: b" } })
  end, 'header "key"')
end)

test("cron follows local time across both daylight-saving changes", function(t)
  local function after(cron, time)
    return os.date("!%m-%d %H:%M", selkie.time.next(cron, selkie.time.parse(time), "America/New_York") // 1 | 0)
  end
  t.equal(after("0 9 * * *", "2030-03-09 14:00Z"), "03-10 13:00")
  -- 02:30 does not exist in March, and 01:30 exists twice in November.
  t.equal(after("30 2 * * *", "2030-03-09 12:00Z"):sub(1, 8), "03-10 07")
  t.equal(after("30 1 * * *", "2030-11-03 00:00Z"), "11-03 05:30")
  t.equal(after("30 1 * * *", "2030-11-03 05:30Z"), "11-04 06:30")
end)

test("a plugin can word a command's end without its call", function(t)
  local ended = selkie.process.run({ "sh", "-c", "touch file" }, { sandbox = "read", merge = true })
  t.contains(require("selkie.running").result(ended, 10, "read").error, "read-only sandbox")
end)
