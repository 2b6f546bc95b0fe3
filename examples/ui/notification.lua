-- For init.lua: a notification when a turn that used tools has ended.

local selkie = require("selkie")

selkie.on("turn_end", function(event)
  if event.steps > 1 and not event.session.parent then
    selkie.ui.notify("Finished: " .. event.text:match("[^\n]*"))
  end
end)
