local page = require("manual")("docs/scripting.md")
local selkie = require("selkie")

page.sample("each ticket gets a label that fits the schema", "local schema", function(t, run)
  local has_answered_wrongly = false
  t.replies(function(_, request)
    if selkie.json.encode(request.messages):find("dark mode") then
      return { data = { label = "feature" } }
    elseif has_answered_wrongly then
      return { data = { label = "bug" } }
    end
    has_answered_wrongly = true
    return { data = { label = "crash" } }
  end)
  t.equal(run(), "bug\nfeature\n")
  t.equal(#t.requests, 3)
end)

page.sample("the answer streams, and the fork goes on without the original", "session:fork()", function(t, run)
  t.replies({ "The parser changed.", "The parser is risky." })
  io.output(selkie.fs.resolve("streamed.txt"))
  local printed = run()
  io.close()
  io.output(io.stdout)

  t.equal(selkie.fs.read("streamed.txt"), "The parser changed.")
  t.equal(printed, "The parser is risky.\t0\n")
  t.contains(selkie.json.encode(t.requests[2].messages), "The parser changed.")
  local original = selkie.session({ name = "design" })
  local history = original:history()
  t.equal(history[#history].text, "The parser changed.")
  t.equal(original:skills(), { "git" })
end)

page.sample("a call gives the tool's output, or the gate's refusal", "selkie.call(", function(t, run)
  selkie.fs.write("notes.md", "Buy milk.")
  t.equal(run(), "Buy milk.\tnil\n")
  selkie.rule({ action = "block", path = "notes.md" })
  t.contains(run(), "\tblocked\n")
end)

page.sample("a text is found by its meaning", "embedding_model", function(t, run)
  local server <close> = selkie.http.serve(0, function(request)
    local data = {}
    for index, text in ipairs(selkie.json.decode(request.body).input) do
      local is_close = text:find("money back") or text:find("Refunds")
      data[index] = { index = index - 1, embedding = is_close and { 1, 0 } or { 0, 1 } }
    end
    return { headers = { ["content-type"] = "application/json" }, body = selkie.json.encode({ data = data }) }
  end)
  -- In a test, every model's name leads to this provider.
  selkie.provider({ name = "test", base_url = server.url, direct = true })

  -- No text shares a word with the query, so only the vectors can find this one.
  t.equal(run(), "Refunds take five days.\n")
end)

page.done()
