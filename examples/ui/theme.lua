-- For init.lua: colours that do not depend on the terminal's palette.

require("selkie").ui.theme({
  accent = "#268bd2",
  heading = "bold #268bd2",
  code = "#b58900",
  added = "#859900",
  added_part = "bold #859900",
  removed = "#dc322f",
  removed_part = "bold #dc322f",
})
