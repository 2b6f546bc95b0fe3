-- Counts the requests whose skill is among the top five of the skills that are installed:
--   selkie run search.lua skill-queries.tsv

local selkie = require("selkie")

---@param query string
---@param wanted string Names with commas between them.
---@return integer found 1 or 0.
local function finds(query, wanted)
  for _, skill in ipairs(selkie.skills.search(query, 5)) do
    if ("," .. wanted .. ","):find("," .. skill.name .. ",", 1, true) then
      return 1
    end
  end
  print(("missed %s: %s"):format(wanted, query))
  return 0
end

local by_request, by_query, total = 0, 0, 0
for request, query, wanted in selkie.fs.text(arg[1]):gmatch("\n([^\t\n]+)\t([^\t\n]+)\t([^\n]+)") do
  by_request, by_query, total = by_request + finds(request, wanted), by_query + finds(query, wanted), total + 1
end
print(("Of %d: %d by the user's words, %d by the model's query"):format(total, by_request, by_query))
