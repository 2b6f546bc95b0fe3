-- For init.lua: a status line with the mode as a coloured badge.

local selkie = require("selkie")

local BADGES = { auto = "black on green", ask = "black on yellow", plan = "black on cyan" }

selkie.ui.status(function(state)
  local folder, model = selkie.folders.workspace:match("[^/]*$"), (state.model or "no model"):match("[^/]*$")
  return {
    { text = (" %s "):format(state.mode:upper()), style = BADGES[state.mode] },
    { text = (" %s · %s · %d tokens"):format(folder, model, state.usage.context), style = "muted" },
  }
end)
