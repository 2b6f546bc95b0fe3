#!/usr/bin/env -S selkie run
-- Reviews a branch from three sides. The diff is read once, and the forks share it in the provider's cache:
--   ./review.lua main

local selkie = require("selkie")

local diff = selkie.process.run({ "git", "diff", (arg[1] or "main") .. "...HEAD" })
assert(diff.success, diff.stderr)

local reader = selkie.session({ skills = { "code-review" }, tools = { "read_file", "grep" } })
reader:ask("Read this change and say in a sentence what it does.\n\n" .. diff.stdout)

local sides = { "wrong results", "security", "missing tests" }
local findings = selkie.map(sides, function(side)
  return reader:fork():ask("Review it for one thing only: " .. side).text
end)
for index, side in ipairs(sides) do
  print(("## %s\n\n%s\n"):format(side, findings[index]))
end
