-- The built-in theme. It keeps to those of the terminal's own colours that can be read on light and dark alike.

require("selkie").ui.theme({
  accent = "cyan",
  muted = "dim",
  user = "bold",
  tool = "bold",
  reasoning = "dim italic",
  selected = "bold cyan",
  success = "green",
  warning = "bold yellow",
  error = "red",
  added = "green",
  removed = "red",
  added_part = "bold green",
  removed_part = "bold red",
  heading = "bold",
  code = "cyan",
  comment = "dim",
  string = "green",
  constant = "cyan",
  keyword = "magenta",
  name = "bold",
})
