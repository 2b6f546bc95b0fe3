local page = require("manual")("docs/packages.md")
local selkie = require("selkie")

page.sample("the installed package adds its command", "selkie.command", function(t)
  t.equal(selkie.commands().hello, nil)
  page.install()
  selkie.reload({ init = true })
  t.equal(selkie.commands().hello.run("", selkie.session()), "Hello from kit.")
end)

page.done()
