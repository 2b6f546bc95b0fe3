-- For init.lua: Ctrl-Y opens the last turn's changes in $EDITOR.

local selkie = require("selkie")

selkie.ui.key("ctrl-y", function(editor)
  local has_diff, diff = pcall(editor.session.diff, editor.session)
  if has_diff and diff ~= "" then
    editor:open(diff, "changes.diff")
  else
    selkie.ui.print("Nothing has changed yet.")
  end
end)
