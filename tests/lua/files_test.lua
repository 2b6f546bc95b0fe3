local selkie = require("selkie")
local test = require("selkie.test")

local function edit(content, old, new, all)
  selkie.fs.write("a", content)
  local result = selkie.call("edit_file", { path = "a", old = old, new = new, all = all })
  return { selkie.fs.read("a"), result.error and result.error:match("^.- in ") }
end

local function as_model(t, name, args)
  t.replies({ { call = name, args = args }, "Done." })
  local session = selkie.session()
  session:ask("Go")
  return session:history()[3].text
end

test("an edit changes no other byte", function(t)
  t.equal(edit("\239\187\191alpha\r\nbeta\r\n", "alpha\nbeta", "one\ntwo"), { "\239\187\191one\r\ntwo\r\n" })
  t.equal(edit("alpha\r\nbeta", "beta", "b\nc"), { "alpha\r\nb\r\nc" })
  t.equal(edit("a\r\nb\nc\n", "b\nc", "d\ne"), { "a\r\nd\ne\n" })
  t.equal(edit("caf\233 old %1", "old %1", "%0 new"), { "caf\233 %0 new" })
  t.equal(edit("a\r\nb\nc\n", "a\r\nb\nc", "d"), { "d\n" })
  t.equal(edit("a\r\nb\nc\n", "c", "d\ne"), { "a\r\nb\nd\ne\n" })
  t.equal(edit("a\r\nb\r\n", "\nb", "\nc"), { "a\r\nc\r\n" })
  t.equal(edit("a a", "a", "b", true), { "b b" })
  t.equal(edit("a\r\nb\r\na\nb\n", "a\nb", "c\nd", true), { "c\r\nd\r\nc\nd\n" })
end)

test("an edit that is not clear changes nothing", function(t)
  t.equal(edit("a a", "a", "b"), { "a a", "old occurs 2 times in " })
  t.equal(edit("a\r\nb a\nb", "a\nb", "c"), { "a\r\nb a\nb", "old occurs 2 times in " })
  t.equal(edit("aaa", "aa", "b"), { "aaa", "old occurs 2 times in " })
  t.equal(edit("a", "x", "b"), { "a", "old was not found in " })
  t.equal(edit("caf\233", "caf", "é"), { "caf\233", "a is not in " })
  t.equal(edit("\255\254a\0", "a", "b"), { "\255\254a\0", "a is in " })
end)

test("the pages of a long file add up to the file", function(t)
  local content = ("a line of text\n"):rep(9000) .. ("é"):rep(70000) .. "\nthe end"
  selkie.fs.write("long", content)
  local pages, args = {}, { path = "long" }
  while args do
    local page = as_model(t, "read_file", args)
    local offset, column = page:match("offset=(%d+)"), page:match("column=(%d+)")
    pages[#pages + 1] = page:gsub(column and "\n%[The line.*" or "%[There is more.*", "")
    args = offset and { path = "long", offset = tonumber(offset), column = tonumber(column) }
  end
  t.equal({ #pages > 4, table.concat(pages) == content }, { true, true })
  t.equal(
    t.call("read_file", { path = "long", offset = 2, limit = 1 }),
    "a line of text\n[There is more: read again with offset=3.]"
  )
end)

test("what cannot be read says why", function(t)
  selkie.fs.write("binary", "a\0b")
  selkie.fs.write("utf16", "\255\254h\0i\0")
  t.equal(t.call("read_file", { path = "utf16" }), "hi")
  for reason, args in pairs({
    ["is a binary file"] = { path = "binary" },
    ["is a folder"] = { path = "." },
    ["No such file"] = { path = "none" },
    ["ends before line 9"] = { path = "utf16", offset = 9 },
  }) do
    t.contains(selkie.call("read_file", args).error, reason)
  end
end)

test("searches are sorted and skip secrets and what git ignores", function(t)
  for _, path in ipairs({ "b.rs", "src/a.rs", "src/a.txt", ".github/c.rs", "target/d.rs", ".env", "id_rsa" }) do
    selkie.fs.write(path, "first\r\nNeedle\r\n")
  end
  selkie.fs.write(".gitignore", "target\n")
  t.equal(t.call("find_files", { pattern = "*.rs" }), ".github/c.rs\nb.rs\nsrc/a.rs")
  t.equal(t.call("find_files", { pattern = "src/**" }), "src/a.rs\nsrc/a.txt")
  t.equal(t.call("grep", { pattern = "(?i)needle$", path = "src", glob = "*.rs" }), "src/a.rs:2:Needle")
  t.equal(select(2, t.call("grep", { pattern = "Needle" }):gsub("Needle", "")), 4)
  t.equal(t.call("grep", { pattern = "Needle", path = "src", glob = "!src/*.rs" }), "src/a.txt:2:Needle")
  t.contains(selkie.call("grep", { pattern = "(" }).error, "not a valid regular expression")
  selkie.fs.write("many", ("hit\n"):rep(1000))
  t.contains(as_model(t, "grep", { pattern = "hit" }), "[750 more are left out")
end)

test("a question about a write shows its diff", function(t)
  local questions = t.approve("no")
  selkie.fs.write(".env", "A=1\n")
  selkie.call("edit_file", { path = ".env", old = "1", new = "2" })
  t.contains(questions[1].preview, "-A=1\n+A=2")
  t.equal(selkie.fs.read(".env"), "A=1\n")
end)

test("a script gets all of a file, a listing, a search and a command's output", function(t)
  local content = ("a line of text\n"):rep(20000) .. ("x"):rep(5000)
  selkie.fs.write("long", content)
  t.equal(t.call("read_file", { path = "long" }) == content, true)
  t.equal(t.call("shell_exec", { command = "cat long" }) == content, true)
  t.equal(t.call("lua_run_script", { code = "return #selkie.call('read_file', { path = 'long' }).output" }), "305000\n")
  t.equal(select(2, t.call("grep", { pattern = "line" }):gsub("long:", "")), 20000)
  t.equal(t.call("grep", { pattern = "xx" }), "long:20001:" .. ("x"):rep(5000))
  selkie.process.run({ "sh", "-c", "seq -f file-%g.txt 3000 | xargs touch" })
  t.equal(select(2, t.call("find_files", { pattern = "*.txt" }):gsub("txt", "")), 3000)
end)

test("what is too long for a script is a failure, and never a part", function(t)
  local chunk = ("x"):rep(1023) .. "\n"
  local huge = chunk:rep(65 * 1024)
  selkie.fs.write("huge", huge)
  t.contains(selkie.call("read_file", { path = "huge" }).error, "larger than the limit of 64 MiB")
  t.contains(selkie.call("shell_exec", { command = "cat huge" }).error, "printed more than can be kept")
  selkie.tool({
    name = "loud",
    description = "Loud.",
    run = function(args)
      return huge:sub(1, args.bytes)
    end,
  })
  t.equal(#t.call("loud", { bytes = 3000000 }), 3000000)
  local result = selkie.call("loud", { bytes = #huge })
  t.equal({ result.success, result.refusal, result.output }, { false, "too_long", "" })
end)

test("tasks that read, change and write one file lose nothing", function(t)
  for _, start in ipairs({ "", ("x"):rep(2 << 20) }) do
    selkie.fs.write("log", start)
    selkie.map({ ("."):rep(20):byte(1, -1) }, function(_, index)
      selkie.sleep(index % 3 / 1000)
      selkie.fs.write("log", (selkie.fs.stat("log") and selkie.fs.read("log") or "") .. ".")
    end)
    t.equal(#selkie.fs.read("log"), #start + 20)
  end
end)

test("an edit of a large file is counted, and shown in an excerpt", function(t)
  local content = ("a line\n"):rep(500000)
  t.equal(edit(content, "line", "row")[2], "old occurs 500000 times in ")
  selkie.fs.write("a", content .. "the end\n")
  t.equal(selkie.fs.edit("a", "the end", "more", { dry_run = true }), {
    count = 1,
    diff = "@@ ... @@\n a line\n a line\n-the end\n+more\n",
  })
  t.equal(selkie.fs.edit("a", "line", "row", { all = true }).count, 500000)
  t.equal(selkie.fs.read("a") == ("a row\n"):rep(500000) .. "the end\n", true)
end)

test("writes of one file land in the order in which they were made", function(t)
  local count = 0
  selkie.map({ ("."):rep(40):byte(1, -1) }, function(_, index)
    selkie.sleep(index % 5 / 1000)
    count = count + 1
    selkie.fs.write("state", tostring(count))
  end)
  t.equal(selkie.fs.read("state"), "40")
end)

test("where Lua cannot yield, nothing comes between a read and a write", function(t)
  selkie.fs.write("count", "0")
  selkie.map({ 1, 2, 3, 4, 5, 6 }, function()
    for _ = 1, 5 do
      coroutine.wrap(function()
        selkie.fs.write("count", tostring(tonumber(selkie.fs.read("count")) + 1))
      end)()
    end
  end)
  t.equal(selkie.fs.read("count"), "30")
end)

test("a write that was under way when its turn was cancelled is the one that is undone", function(t)
  local session, large = selkie.session(), ("a line\n"):rep(300000)
  selkie.fs.write("b", large .. "old")
  t.replies({
    { call = "write_file", args = { path = "a", content = "first turn" } },
    "Done.",
    { call = "cancelled_edit" },
  })
  selkie.tool({
    name = "cancelled_edit",
    description = "Edits.",
    effects = { writes = "path" },
    parameters = { path = { type = "string", required = false } },
    run = function()
      selkie.spawn(session.cancel, session)
      return selkie.fs.edit("b", "old", "new")
    end,
  })
  session:ask("Go")
  t.equal(pcall(session.ask, session, "Again"), false)
  t.equal(session:undo().restored, { selkie.fs.resolve("b") })
  t.equal({ selkie.fs.read("a"), selkie.fs.read("b"):sub(-3) }, { "first turn", "old" })
end)

test("a tool's CSV file and download are taken back", function(t)
  local server = selkie.http.serve(0, function()
    return { body = "downloaded" }
  end)
  selkie.tool({
    name = "export",
    description = "Exports.",
    parameters = { table = { type = "string" }, download = { type = "string" } },
    effects = { writes = { "table", "download" } },
    run = function(args)
      selkie.csv.write(args.table, { { a = 1 } })
      selkie.http.request(server.url, { to = args.download })
    end,
  })
  selkie.fs.write("a.csv", "mine")
  t.replies({ { call = "export", args = { table = "a.csv", download = "new/b.txt" } }, "Done." })
  local session = selkie.session()
  session:ask("Go")
  t.equal(selkie.fs.read("new/b.txt"), "downloaded")
  session:undo()
  t.equal({ selkie.fs.read("a.csv"), selkie.fs.stat("new") }, { "mine" })
  session:redo()
  t.equal(selkie.fs.read("a.csv"), "a\n1\n")
end)
