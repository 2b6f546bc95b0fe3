local page = require("manual")("docs/rewind.md")
local selkie = require("selkie")

page.sample("a change is shown, taken back and restored", "session:rewind(1)", function(t, run)
  selkie.fs.write("cart.rs", "struct Cart;\n")
  t.replies({ { call = "edit_file", args = { path = "cart.rs", old = "Cart", new = "Basket" } }, "Renamed." })
  local printed = run()
  t.contains(printed, "-struct Cart;\n+struct Basket;\n")
  t.contains(printed, "Restored cart.rs.")
  t.equal(selkie.fs.read("cart.rs"), "struct Basket;\n")
end)

page.done()
