local page = require("manual")("README.md")

page.sample("each ticket gets its label", "selkie.map", function(t, run)
  t.replies(function(last)
    return { data = { label = last:find("crashes") and "bug" or "idea" } }
  end)
  t.equal(run(), "bug, idea\n")
end)

page.done()
