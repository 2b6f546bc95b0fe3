local page = require("manual")("docs/tutorial.md")
local selkie = require("selkie")

local function last_message(request)
  return request.messages[#request.messages].content
end

local function record_as_the_model(t, text)
  t.replies({
    { call = "activate_skill", args = { name = "changes" } },
    { call = "changes_add", args = { text = text } },
    "Recorded.",
  })
  local session <close> = selkie.session()
  session:ask("Record a change.")
  return last_message(t.requests[#t.requests])
end

page.sample("the list lasts across sessions and a restart of the plugin", "store:update", function(t)
  page.install()
  t.equal(record_as_the_model(t, "Added a dark theme."), "Added a dark theme.")

  -- An edit makes Selkie load the plugin afresh, which loses whatever it held in memory.
  selkie.fs.append(selkie.folders.config .. "/skills/changes/plugin/init.lua", "-- edited\n")
  selkie.reload()
  t.equal(record_as_the_model(t, "Fixed a crash."), "Added a dark theme.\nFixed a crash.")

  t.call("changes_clear")
  t.equal(record_as_the_model(t, "Faster exports."), "Faster exports.")
end)

page.sample("the model gets the list, and the skill's body once it activates it", "context.add", function(t, run)
  page.install()
  run()
  t.call("changes_add", { text = "Added a dark theme." })
  t.replies({ { call = "activate_skill", args = { name = "release-notes" } }, "Here they are." })
  local session = selkie.session()
  session:ask("Write the release notes for version 1.2.")

  local first = t.requests[1]
  t.contains(last_message(first), "Recorded changes since the last release:\n- Added a dark theme.")
  t.contains(first.messages[1].content, "release-notes: Write release notes.")
  t.equal(selkie.json.encode(first):find("Added, Changed and Fixed"), nil)
  t.contains(last_message(t.requests[2]), "Added, Changed and Fixed")
  t.equal(session:skills(), { "release-notes" })
end)

page.sample("the list is sent only when there is one and it has changed", "context.add", function(t, run)
  page.install()
  run()
  t.replies({ "One.", "Two.", "Three." })
  local session = selkie.session()
  session:ask("Hello.")
  t.call("changes_add", { text = "Added a dark theme." })
  session:ask("Hello.")
  session:ask("Hello.")

  t.equal(last_message(t.requests[1]):find("Recorded changes"), nil)
  t.contains(last_message(t.requests[2]), "- Added a dark theme.")
  t.equal(last_message(t.requests[3]), "Hello.")
end)

page.done()
