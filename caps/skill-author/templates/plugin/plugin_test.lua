-- Run with `selkie test` in this folder.

local selkie = require("selkie")
local test = require("selkie.test")

test("counts a word", function(t)
  t.equal(t.call("my_tool", { word = "seal" }), "seal: 1")
  t.equal(t.call("my_tool", { word = "seal" }), "seal: 2")
end)

test("the model can call it after activating the skill", function(t)
  t.replies({
    { call = "activate_skill", args = { name = "my-skill" } },
    { call = "my_tool", args = { word = "seal" } },
    "Counted.",
  })
  local session = selkie.session()
  session:ask("Count the word seal.")
  t.equal(session:history()[5].text, "seal: 1")
end)
