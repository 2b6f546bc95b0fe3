local selkie = require("selkie")
local test = require("selkie.test")

local function sh(command)
  local git = 'git() { command git -c user.name=Test -c user.email=test@example.invalid "$@"; }; '
  assert(selkie.process.run({ "sh", "-ec", git .. command }).success)
end

test("commit-message", function(t)
  sh("git init -q")
  t.equal({ t.run("commit-message.lua") }, { "", 1 })
  sh("echo added > a; git add a")
  t.replies({ "Add a" })
  t.equal(t.run("commit-message.lua"), "Add a\n")
  t.contains(t.requests[1].messages[2].content, "+added")
end)

test("triage", function(t)
  selkie.fs.write("tickets.json", '[{ "id": 1, "text": "It crashes" }, { "id": 2, "text": "How?" }]')
  t.replies(function(last)
    return { data = { label = last:find("crashes") and "bug" or "question", urgent = false } }
  end)
  local labels = selkie.json.decode((t.run("triage.lua", "tickets.json")))
  t.equal({ labels[1].triage.label, labels[2].triage.label }, { "bug", "question" })
end)

test("review", function(t)
  sh(
    "git init -qb main; git commit -qm a --allow-empty; git checkout -qb work; echo new > a; git add a; git commit -qm b"
  )
  t.replies(function(last)
    return "On " .. last:sub(-8)
  end)
  t.contains(t.run("review.lua"), "## security\n\nOn security")
  t.contains(t.requests[4].messages[3].content, "+new")
end)

test("until-green", function(t)
  t.replies({ "Done, I think.", { call = "write_file", args = { path = "fixed", content = "" } }, "Fixed." })
  t.equal({ t.run("until-green.lua", "ls", "fixed") }, { "Fixed.\n", 0 })
end)

test("guard", function(t)
  t.run("guard.lua")
  t.contains(selkie.call("write_file", { path = "Cargo.lock", content = "" }).error, "generated")
  t.call("write_file", { path = "a", content = "key ghp_abc123" })
  t.equal(t.call("read_file", { path = "a" }), "key [a GitHub token]")
end)

test("catalog", function(t)
  t.run("catalog.lua")
  t.replies({ "Yes." })
  selkie.session():ask("Resolve these conflicts")
  t.equal(t.requests[1].messages[1].content:find("code-review", 1, true), nil)
  t.contains(t.requests[1].messages[2].content, "- git: ")
end)

test("standup", function(t)
  t.run("standup.lua")
  t.contains(selkie.commands().standup.run().ask, "git log")
  t.contains(selkie.commands()["standup-daily"].run(), "09:00")
end)

test("telegram", function(t)
  local sent
  local server = selkie.http.serve(0, function(request)
    local parameters = selkie.json.decode(request.body)
    if request.path == "/botT/sendMessage" then
      sent = parameters
    elseif parameters.offset then
      selkie.sleep(600)
    end
    local function update(id)
      return { update_id = id, message = { chat = { id = id }, text = "From " .. id } }
    end
    return { body = selkie.json.encode({ ok = true, result = { update(6), update(7) } }) }
  end)
  -- selene: allow(incorrect_standard_library_use)
  os.getenv = function(name)
    return ({ TELEGRAM_TOKEN = "T", TELEGRAM_URL = server.url })[name]
  end
  t.replies({ "Hello." })
  local bot <close> = selkie.spawn(t.run, "telegram.lua", "7")
  while not sent and not bot:done() do
    selkie.sleep(0.01)
  end
  t.equal({ sent, #t.requests }, { { chat_id = 7, text = "Hello." }, 1 })
end)
