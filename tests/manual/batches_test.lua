local page = require("manual")("docs/batches.md")
local selkie = require("selkie")

page.sample("each row gets its label", "labelled.csv", function(t, run)
  selkie.fs.write("tickets.csv", "id,text\n1,It crashes.\n2,Add dark mode.\n")
  t.replies(function(last)
    return last:find("crashes") and "bug" or "idea"
  end)
  run()
  t.equal(selkie.fs.read("labelled.csv"), "id,text,label\n1,It crashes.,bug\n2,Add dark mode.,idea\n")
end)

page.sample("a file is copied row by row", "shouted.csv", function(t, run)
  selkie.fs.write("tickets.csv", "id,text\n1,It crashes.\n")
  run()
  t.equal(selkie.fs.read("shouted.csv"), "text\nIT CRASHES.\n")
end)

page.done()
