-- A fuzzy picker.

local Menu = require("selkie.ui.menu")
local dialog = require("selkie.ui.dialog")
local terminal = require("selkie.ui.terminal")

local MAX_ROWS = 10

local M = {}

---@param items (string|selkie.PickItem)[]
---@param title string
---@return integer? index
function M.pick(items, title)
  local menu = Menu.new(items, true)
  menu:filter("")
  ---@param steps integer
  ---@return function
  local function move(steps)
    return function()
      menu:filter((terminal.input()))
      menu:move(steps)
    end
  end
  ---@param finish fun(index: integer?)
  local function cancel(finish)
    finish(nil)
  end
  ---@param finish fun(index: integer?)
  local function choose(finish)
    menu:filter((terminal.input()))
    local _, index = menu:selected()
    if index then
      finish(index)
    end
  end
  return dialog.run({
    prompt = { text = title .. " › ", style = "accent" },
    on_change = function(text)
      menu:filter(text)
    end,
    below = function()
      local rows = menu:rows(math.max(1, math.min(MAX_ROWS, select(2, terminal.size()) - 5)))
      return #rows > 0 and rows or { { text = "  Nothing matches. Esc closes this.", style = "muted" } }
    end,
    keys = {
      enter = choose,
      tab = choose,
      escape = cancel,
      ["ctrl-c"] = cancel,
      up = move(-1),
      down = move(1),
      ["ctrl-p"] = move(-1),
      ["ctrl-n"] = move(1),
      pageup = move(-MAX_ROWS),
      pagedown = move(MAX_ROWS),
    },
  })
end

return M
