-- What the tools forgive a model, and what they tell it when they cannot.

local selkie = require("selkie")
local test = require("selkie.test")

-- Each step is one reply: a tool's name and its arguments. Gives the last result.
local function play(t, session, ...)
  local replies = {}
  for index, step in ipairs({ ... }) do
    replies[index] = step.calls and step or { call = step[1], args = step[2] }
  end
  replies[#replies + 1] = "Done."
  t.replies(replies)
  session:ask("Go")
  local history = session:history()
  return history[#history - 1].text
end

local function model(t, ...)
  return play(t, selkie.session(), ...)
end

local function sh(command)
  local ended = selkie.process.run({ "bash", "-ec", command }, { merge = true })
  assert(ended.success, ended.stdout)
end

local READ, WRITE = { "read_file", { path = "a" } }, { "write_file", { path = "a", content = "new\n" } }

test("a model replaces only a file that it has seen as it is now", function(t)
  local session = selkie.session()
  selkie.fs.write("a", "one\ntwo\n")
  t.contains(play(t, session, WRITE), "you have not read it")
  t.contains(play(t, session, { "read_file", { path = "a", limit = 1 } }, WRITE), "from line 2 on")
  t.contains(model(t, { "read_file", { path = "a", offset = 2 } }, WRITE), "you have not read it")
  local both = { { name = "read_file", args = READ[2] }, { name = "write_file", args = WRITE[2] } }
  t.contains(model(t, { calls = both }), "you have not read it")
  play(t, session, READ)
  selkie.fs.write("a", "one\n")
  t.contains(play(t, session, WRITE), "has changed since")
  t.equal(selkie.fs.read("a"), "one\n")
  t.call("write_file", WRITE[2])
  t.equal(selkie.fs.read("a"), "new\n")
end)

test("pages, its own changes, cat and a fork all count as seeing", function(t)
  for _, steps in ipairs({
    { READ, WRITE },
    { { "read_file", { path = "a", limit = 1 } }, { "read_file", { path = "./a", offset = 2 } }, WRITE },
    { READ, { "edit_file", { path = "a", old = "one", new = "1" } }, WRITE },
    { READ, { "write_file", { path = "a", content = "first" } }, WRITE },
    { { "shell_exec", { command = "cat a" } }, WRITE },
  }) do
    selkie.fs.write("a", "one\ntwo\n")
    t.contains(model(t, table.unpack(steps)), "Wrote 4 bytes")
  end
  local session = selkie.session()
  play(t, session, READ)
  t.contains(play(t, session:fork(), WRITE), "Wrote")
end)

test("what a rewind or a compaction took from the context is not seen", function(t)
  selkie.fs.write("a", "old")
  selkie.on("compaction", function()
    return { summary = "A summary." }
  end)
  for _, forget in ipairs({ "compact", "rewind" }) do
    local session = selkie.session()
    play(t, session, READ)
    session[forget](session, forget == "rewind" and 1 or nil)
    t.contains(play(t, session, WRITE), "you have not read it")
  end
end)

test("the model's Lua must read a file before it replaces it too", function(t)
  selkie.fs.write("a", "old")
  local write = "print(selkie.call('write_file', { path = 'a', content = 'new' }).success)"
  t.equal(t.call("lua_run_script", { code = write }), "false\n")
  t.equal(t.call("lua_run_script", { code = "selkie.call('read_file', { path = 'a' }) " .. write }), "true\n")
end)

test("a file that is read and written back keeps its bytes, or is refused", function(t)
  for _, bytes in ipairs({ "\255\254\233\0=\216\0\222", "\254\255\0\233\0\n", "\239\187\191é", "a\r\nb\n" }) do
    selkie.fs.write("a", bytes)
    t.call("write_file", { path = "a", content = t.call("read_file", { path = "a" }) })
    t.equal(selkie.fs.read("a"), bytes)
  end
  selkie.fs.write("a", "caf\233\n")
  t.contains(selkie.call("write_file", { path = "a", content = t.call("read_file", READ[2]) }).error, "not in UTF-8")
  t.contains(model(t, READ, WRITE), "not in UTF-8")
  t.equal(selkie.fs.read("a"), "caf\233\n")
  selkie.fs.write("a", "\255\254a\0\0\216b\0")
  t.contains(model(t, READ, WRITE), "would damage it")
  selkie.fs.write("a", "old\r\n")
  model(t, READ, WRITE)
  t.equal(selkie.fs.read("a"), "new\r\n")
end)

test("append adds whole lines, and needs no reading", function(t)
  for before, after in pairs({ [""] = "b\n", ["a"] = "a\nb\n", ["a\r\n"] = "a\r\nb\r\n", ["\233\n"] = "\233\nb\n" }) do
    selkie.fs.write("a", before)
    model(t, { "write_file", { path = "a", content = "b", append = true } })
    t.equal(selkie.fs.read("a"), after)
  end
end)

test("other agents' names and forms are taken as meant", function(t)
  sh("mkdir \"it's\"; printf 'one\\ntwo\\nthree\\n' > a.txt; echo Two > b.md")
  for _, case in ipairs({
    { "read_file", { path = "a.txt", offset = "3" }, "three\n" },
    { "Read", { file_path = "a.txt", start_line = 3, end_line = 3 }, "three\n" },
    { "bash", { cmd = "echo hi", description = "Greets" }, "hi\n" },
    { "shell", { command = { "echo", "$HOME; it's" } }, "$HOME; it's\n" },
    { "shell_exec", { command = "true; basename $PWD # here", workdir = "it's" }, "it's\n" },
    { "grep", { pattern = "wo", path = "*.md" }, "b.md:1:Two" },
    { "Grep", { pattern = "two", ["-i"] = true, output_mode = "files_with_matches" }, "a.txt\nb.md" },
    { "Glob", { glob = "*.md" }, "b.md" },
    { "edit", { path = "b.md", edits = '[{"oldText": "Two", "newText": "2 2"}]' }, "Edited b.md." },
    {
      "Edit",
      { file_path = "b.md", old_string = "2", new_string = 3, replace_all = "True" },
      "Edited b.md in 2 places.",
    },
  }) do
    t.equal(model(t, case), case[3])
  end
  t.equal(selkie.fs.read("b.md"), "3 3\n")
  t.contains(model(t, { "git", {} }), 'Skill "git" is active')
end)

test("what has two readings is refused, and a script must be exact", function(t)
  t.contains(model(t, { "read_file", { path = "a", file_path = "b" } }), "path is given twice")
  t.contains(model(t, { "write_file", { path = "a", content = "", mode = "a" } }), "it takes append, content, path")
  t.contains(model(t, { "read_file", { path = "a", offset = "two" } }), "is not of type")
  t.contains(model(t, { "activate_skill", { name = "grep" } }), "Call it directly")
  t.contains(model(t, { "shell_exec", { command = "make", access = "full" } }), "with no access argument")
  t.contains(model(t, { "frobnicate", {} }), "the tools are")
  t.contains(model(t, { "shell_exec", { command = "touch x; touch y", cwd = "none" } }), "No such file")
  t.equal(selkie.fs.list("."), {})
  t.equal(selkie.call("shell_exec", { cmd = "true" }).refusal, "wrong_arguments")
end)

test("hooks and rules see a translated call as the real one", function(t)
  local seen
  selkie.on("tool_call", function(call)
    seen = { call.name, call.args }
  end)
  selkie.rule({ action = "block", tool = "read_file", path = "private" })
  t.contains(model(t, { "view", { filePath = "private" } }), "blocked")
  t.equal(seen, { "read_file", { path = "private" } })
end)

test("an edit whose indentation is off is made in the file's style", function(t)
  for _, case in ipairs({
    { "a:\n\tb\n\t\tc\nd\n", "    b\n        c", "    b\n        e\n            f", "a:\n\tb\n\t\te\n\t\t\tf\nd\n" },
    { "a\r\n    b\r\n    c\r\n", "b\nc\n", "b\n\n  e\n", "a\r\n    b\r\n\r\n      e\r\n" },
    { "a  \nb\n", "a\nb", "c", "c\n" },
    { "a\n  b\n", "\tb", "\tc\n\t\td", "a\n  c\n    d\n" },
  }) do
    selkie.fs.write("a", case[1])
    t.contains(t.call("edit_file", { path = "a", old = case[2], new = case[3] }), "indented as the file is")
    t.equal(selkie.fs.read("a"), case[4])
  end
  selkie.fs.write("a", "\tb\n\t\tb\n")
  t.contains(selkie.call("edit_file", { path = "a", old = "    b", new = "c" }).error, "not found")
end)

test("a failed edit shows the nearest lines, but not those of a secret", function(t)
  local filler = ("some other line\n"):rep(100)
  selkie.fs.write("a", filler .. "timeout = 30\nretries = 2\n" .. filler)
  for _, old in ipairs({ "timeout=30", "timeout = 31\nretries = 2" }) do
    t.contains(selkie.call("edit_file", { path = "a", old = old, new = "" }).error, "line\ntimeout = 30\nretries = 2")
  end
  t.contains(
    selkie.call("edit_file", { path = "a", old = " = ", new = "" }).error,
    "Line 101: timeout = 30\nLine 102: retries = 2"
  )
  t.approve()
  selkie.rule({ action = "block", tool = "read_file", path = "guarded" })
  for _, path in ipairs({ ".env", "guarded", "../outside" }) do
    selkie.fs.write(path, "KEY=PLANTED\n")
    local reason = selkie.call("edit_file", { path = path, old = "KEY=PLANTS", new = "" }).error
    t.equal({ reason:find("not found") ~= nil, reason:find("PLANTED") }, { true })
  end
end)

test("several edits are made all or none", function(t)
  selkie.fs.write("a", "a b b\n")
  local edits = { { old = "a", new = "c" }, { old = "b", new = "d" } }
  t.contains(selkie.call("edit_file", { path = "a", edits = edits }).error, "edit 2 of 2: old occurs 2 times")
  t.contains(selkie.call("edit_file", { path = "a", edits = edits, old = "a", new = "" }).error, "either")
  t.contains(selkie.call("edit_file", { path = "a", old = "a" }).error, "both old and new")
  t.equal(selkie.fs.read("a"), "a b b\n")
  edits[2].all = true
  t.contains(selkie.call("edit_file", { path = "a", edits = edits }).diff, "-a b b\n+c d d\n")
end)

test("a path that nearly exists brings the near name", function(t)
  sh("mkdir docs src; touch docs/backups.md README.md src/main.rs .env.local ../outside.txt")
  for path, meant in pairs({ ["docs/backup.md"] = "docs/backups.md", readme = "README.md", ["main.rs"] = "src/main.rs" }) do
    t.contains(selkie.call("read_file", { path = path }).error, meant)
  end
  t.contains(selkie.call("edit_file", { path = "main.rs", old = "a", new = "b" }).error, "src/main.rs")
  t.contains(selkie.call("grep", { path = "doc", pattern = "a" }).error, "docs")
  t.approve()
  t.equal(selkie.call("read_file", { path = ".env.loca" }).error:find("local"), nil)
  t.equal(selkie.call("read_file", { path = "../outside.tx" }).error:find("txt"), nil)
end)

test("a folder is listed", function(t)
  sh("mkdir -p src/deep empty node_modules/x; touch a src/b src/deep/c .env node_modules/x/y")
  t.equal(model(t, { "find_files", {} }), "a\nempty/\nnode_modules/\nsrc/b\nsrc/deep/c")
  t.contains(model(t, { "read_file", { path = "src" } }), "src/b\nsrc/deep/c")
  t.equal(selkie.fs.tree({ limit = 2 }), { items = { "empty/", "node_modules/" }, cut = true })
end)

test("a cd that leads nowhere is said not to last", function(t)
  sh("mkdir sub")
  t.contains(model(t, { "shell_exec", { command = "cd sub" } }), "cd does not last")
  t.contains(model(t, { "shell_exec", { command = "mkdir b; cd b && pwd" } }), "cd does not last")
  t.equal(model(t, { "shell_exec", { command = "cd sub && echo hi" } }), "hi\n")
end)

test("grep gives context, only files, and the middle of a long line", function(t)
  selkie.fs.write("a", "1\nhit\n3\n4\n5\nhit\n")
  selkie.fs.write("b", ("é"):rep(4000) .. " a hit here " .. ("é"):rep(4000))
  t.equal(t.call("grep", { pattern = "hit", path = "a", context = 1 }), "a-1-1\na:2:hit\na-3-3\n--\na-5-5\na:6:hit")
  t.equal(t.call("grep", { pattern = "hit", files_only = true }), "a\nb")
  local line = model(t, { "grep", { pattern = "hit", path = "b" } })
  t.contains(line, "é a hit here é")
  t.equal({ #line < 450, line:find(utf8.char(0xFFFD)) }, { true })
end)

test("a search sees what git grep sees, and says what it skips", function(t)
  sh([[echo '*' > .gitignore; mkdir repo; cd repo; git init -q; mkdir build
    echo hit | tee plain build/tracked.log build/untracked.log .env; git add -f build/tracked.log .env
    echo build > .gitignore; printf 'hit\0' > binary; (echo hit; seq 30000; printf '\0\nhit\n') > late]])
  t.equal(
    model(t, { "grep", { pattern = "hit", path = "repo" } }),
    "repo/build/tracked.log:1:hit\nrepo/late:1:hit\nrepo/late:30003:hit\nrepo/plain:1:hit\n"
      .. "[Matches in binary data are not shown: repo/binary]"
  )
  t.equal(t.call("find_files", { pattern = "*.log", path = "repo" }), "repo/build/tracked.log")
end)

-- The least that a PDF needs: a catalog, a font, and for each page its object and its text.
local function pdf(pages)
  local objects, kids = { "<</Type/Catalog/Pages 2 0 R>>", "", "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>" }, {}
  for index, text in ipairs(pages) do
    local stream = ("BT /F 12 Tf 50 700 Td (%s) Tj ET"):format(text)
    table.insert(objects, ("<</Length %d>>\nstream\n%s\nendstream"):format(#stream, stream))
    local page = "<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents %d 0 R/Resources<</Font<</F 3 0 R>>>>>>"
    table.insert(objects, page:format(#objects))
    kids[index] = #objects .. " 0 R"
  end
  objects[2] = ("<</Type/Pages/Kids[%s]/Count %d>>"):format(table.concat(kids, " "), #kids)
  local body, places = "%PDF-1.4\n", ("xref\n0 %d\n0000000000 65535 f \n"):format(#objects + 1)
  for number, object in ipairs(objects) do
    places = places .. ("%010d 00000 n \n"):format(#body)
    body = body .. ("%d 0 obj\n%s\nendobj\n"):format(number, object)
  end
  return ("%s%strailer\n<</Size %d/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF\n"):format(body, places, #objects + 1, #body)
end

test("a PDF is read by page", function(t)
  selkie.fs.write("a.PDF", pdf({ "First words", "", "Last words" }))
  t.equal(
    t.call("read_file", { path = "a.PDF", limit = 2 }),
    "[Page 1 of 3]\nFirst words\n\n[Page 2 of 3]\n[No text. It may be a scan.]\n\n[There is more: read again with offset=3.]"
  )
  t.equal(t.call("read_file", { path = "a.PDF", offset = 3 }), "[Page 3 of 3]\nLast words")
  t.contains(selkie.call("read_file", { path = "a.PDF", offset = 4 }).error, "only 3 pages")
  selkie.fs.write("b.pdf", pdf({ "Cut" }):sub(1, 100))
  t.contains(selkie.call("read_file", { path = "b.pdf" }).error, "damaged")
end)

test("the list of steps is hidden until used, and follows compaction and rewind", function(t)
  local session = selkie.session()
  t.contains(play(t, session, { "todo_read", {} }), "is hidden")
  local todos = { { content = "Read", status = "completed" }, { content = "Mend\nit" } }
  local list = "1 of 2 completed\n- [x] Read\n- [ ] Mend it"
  t.equal(play(t, session, { "activate_skill", { name = "todo" } }, { "todo_write", { todos = todos } }), list)
  play(t, session, { "call_tool", { name = "todo_write", arguments = { todos = { todos[1] } } } })
  t.contains(play(t, session, { "todo_read", {} }), "1 of 1")
  session:rewind(3)
  selkie.on("compaction", function()
    return { summary = "A summary." }
  end)
  session:compact()
  t.equal(play(t, session, { "todo_read", {} }), list)
end)

test("a search that finds nothing, and a partial renaming, say where else to look", function(t)
  sh("mkdir private; echo 'def Total(): pass' | tee sums.py other.py private/c.py .env")
  selkie.rule({ action = "block", tool = "grep", path = "private/" })
  t.contains(model(t, { "find_files", { pattern = "sums" } }), "in their names: sums.py.")
  t.contains(model(t, { "find_files", { pattern = "Total" } }), "occurs in other.py, sums.py.")
  t.contains(model(t, { "grep", { pattern = "total" } }), "(?i) in front, it matches in other.py, sums.py.")
  t.contains(model(t, { "grep", { pattern = "sums\\.py" } }), "have that name: sums.py.")
  local renamed = model(t, { "edit_file", { path = "sums.py", old = "Total", new = "Sum", all = true } })
  t.contains(renamed, "still occurs in other.py.")
end)

test("each page must be in the context, and reading again mends that", function(t)
  selkie.fs.write("a", "1\n2\n")
  selkie.on("compaction", function()
    return { summary = "A summary." }
  end)
  local first, second = { "read_file", { path = "a", limit = 1 } }, { "read_file", { path = "a", offset = 2 } }
  local together = { calls = { { name = second[1], args = second[2] }, { name = WRITE[1], args = WRITE[2] } } }
  local session = selkie.session()
  t.contains(play(t, session, first, together), "from line 2 on")
  session:compact()
  t.contains(play(t, session, WRITE), "you have not read it")
  t.contains(play(t, session, second, first, WRITE), "Wrote")
end)

test("no tool tells what a rule keeps from another", function(t)
  sh("mkdir unsearched unlisted; echo PLANTED | tee a unsearched/b unlisted/c")
  selkie.rule({ action = "block", tool = "grep", path = "unsearched/" })
  selkie.rule({ action = "block", tool = "find_files", path = "unlisted/" })
  t.equal(model(t, { "find_files", { pattern = "PLANTED", path = "unsearched" } }):find("occurs"), nil)
  t.equal(model(t, { "read_file", { path = "unlisted" } }):find("unlisted/c"), nil)
  local questions = t.approve()
  selkie.rule({ action = "ask", tool = "read_file" })
  t.equal(model(t, { "edit_file", { path = "a", old = "x", new = "" } }):find("PLANTED"), nil)
  t.replies({ "Done." })
  selkie.session():ask("What is ./a?")
  t.equal(questions, {})
end)

test("an argument of another agent is converted or refused, and never dropped", function(t)
  sh("mkdir 2024; echo Hit > a")
  t.equal(model(t, { "bash", { command = "basename $PWD", cwd = 2024 } }), "2024\n")
  t.contains(model(t, { "bash", { command = "pwd", cwd = true } }), "cwd must be a string")
  t.contains(model(t, { "grep", { pattern = "H.t", literal = "true" } }), "No matches")
  t.contains(model(t, { "grep", { pattern = "Hit", ["-L"] = true } }), "no argument")
  t.contains(model(t, { "_", {} }), "unknown tool")
end)

test("odd files in a repository hold up no turn and no search", function(t)
  sh(
    [[git init -q; mkdir sub ../out d; echo hit | tee a sub/b d/f ../out/f; git add -A; mkfifo .gitignore sub/.gitignore
    rm -r d; ln -s ../out d; seq 3000 > log; truncate -s 40M log]]
  )
  t.equal(
    model(t, { "grep", { pattern = "hit" } }),
    "a:1:hit\nsub/b:1:hit\n[Matches in binary data are not shown: log]"
  )
  t.contains(t.call("find_files", { pattern = "f" }), "No matches")
  sh("rm .git/index; mkfifo .git/index")
  t.equal(model(t, { "grep", { pattern = "hit", glob = "a" } }), "a:1:hit")
end)

test("a long result is sent once for a call that a reply makes twice", function(t)
  selkie.fs.write("a", ("line\n"):rep(1000))
  local read = { name = READ[1], args = READ[2] }
  t.contains(model(t, { calls = { read, read } }), "The same as")
end)
