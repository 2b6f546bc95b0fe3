-- For init.lua: Alt-P picks one of your usual prompts, and puts it into the line.

local selkie = require("selkie")

local PROMPTS = {
  { label = "review", detail = "Review the uncommitted changes for faults." },
  { label = "tests", detail = "Run the tests, and fix what fails." },
  { label = "commit", detail = "Commit the changes, with a message that says why." },
}

selkie.ui.key("alt-p", function(editor)
  local chosen = selkie.ui.pick(PROMPTS, { title = "Prompt" })
  if chosen then
    editor:insert(chosen.detail)
  end
end)
