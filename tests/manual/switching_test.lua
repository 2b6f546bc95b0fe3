local page = require("manual")("docs/switching.md")
local selkie = require("selkie")

page.sample("CLAUDE.md is left out, and AGENTS.md is still sent", "claude_files", function(t, run)
  selkie.fs.write("CLAUDE.md", "Indent with tabs.\n")
  selkie.fs.write("AGENTS.md", "Write short lines.\n")
  t.replies({ "One.", "Two." })
  selkie.session():ask("Hello.")
  run()
  selkie.session():ask("Hello.")

  local before, after = t.requests[1].messages[1].content, t.requests[2].messages[1].content
  t.contains(before, "Indent with tabs.")
  t.equal(after:find("Indent with tabs."), nil)
  t.contains(after, "Write short lines.")
end)

page.done()
