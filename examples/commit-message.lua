#!/usr/bin/env -S selkie run
-- Writes a message for the staged changes:  git commit -e -m "$(./commit-message.lua)"

local selkie = require("selkie")

local diff = selkie.process.run({ "git", "diff", "--staged" }).stdout
if diff == "" then
  selkie.log.error("nothing is staged")
  return 1
end
local subjects = selkie.process.run({ "git", "log", "-10", "--format=%s" }).stdout

local writer = selkie.session({ tools = {}, system = "Write a commit message and nothing else. Say why, not what." })
print(writer:ask(("Recent subjects:\n%s\nThe change:\n%s"):format(subjects, selkie.text.clip(diff, 40000))).text)
