-- The built-in prompt.

require("selkie").ui.prompt(function(state)
  return { text = state.mode == "auto" and "› " or state.mode .. " › ", style = "accent" }
end)
