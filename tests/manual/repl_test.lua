local page = require("manual")("docs/repl.md")
local selkie = require("selkie")

page.sample("the status line shows the mode, and Ctrl-Y undoes a turn", "selkie.ui.status", function(t, run)
  -- A test has no terminal, so it calls the sample's functions as the REPL would.
  local draw, keys = nil, {}
  local set_status, set_key = selkie.ui.status, selkie.ui.key
  rawset(selkie.ui, "status", function(given)
    draw = given
    set_status(given)
  end)
  rawset(selkie.ui, "key", function(key, action)
    keys[key] = action
    set_key(key, action)
  end)
  run()
  assert(draw, "the sample sets no status line")
  t.equal(draw({ mode = "ask", model = "work/big" }), { { text = "ask", style = "bold green" }, " ", "work/big" })
  t.equal(draw({ mode = "auto" })[3], "")

  local session = selkie.session()
  t.replies({ { call = "write_file", args = { path = "new.txt", content = "new\n" } }, "Done." })
  session:ask("Write a file.")
  t.equal(selkie.fs.read("new.txt"), "new\n")
  require("selkie.commands")
  keys["ctrl-y"]({
    run = function(_, line)
      selkie.commands()[line:match("^/(.*)")].run("", session)
    end,
  })
  t.equal(selkie.fs.stat("new.txt"), nil)
end)

page.done()
