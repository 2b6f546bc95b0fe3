-- Counts the queries whose skill is among the top five of the skills that are installed:
--   selkie run search.lua skill-queries.tsv

local selkie = require("selkie")

local found, total = 0, 0
for query, wanted in selkie.fs.text(arg[1]):gmatch("\n([^\t\n]+)\t([^\n]+)") do
  local hit = false
  for _, skill in ipairs(selkie.skills.search(query, 5)) do
    hit = hit or ("," .. wanted .. ","):find("," .. skill.name .. ",", 1, true) ~= nil
  end
  found, total = found + (hit and 1 or 0), total + 1
  if not hit then
    print(("missed %s: %s"):format(wanted, query))
  end
end
print(("%d of %d"):format(found, total))
