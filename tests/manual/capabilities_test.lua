local page = require("manual")("docs/capabilities.md")

page.sample("the shopping list keeps its items", "store:update", function(t)
  page.install()
  t.call("shopping_add", { item = "milk" })
  t.equal(t.call("shopping_add", { item = "tea" }), "milk\ntea")
end)

page.done()
