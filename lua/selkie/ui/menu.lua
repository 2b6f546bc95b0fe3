-- A list that a query filters, with one item selected. Pickers and completion show one.

local format = require("selkie.ui.format")
local terminal = require("selkie.ui.terminal")

---More matches than anyone would step through.
local MAX_MATCHES = 500
local MAX_LABEL_WIDTH = 36

---@class selkie.ui.Menu
---@field items (string|selkie.PickItem)[]
---@field matches integer[]
---@field total integer
---@field position integer
---@field query? string
---@field match fun(query: string, limit: integer): integer[], integer
local Menu = {}
Menu.__index = Menu

---@param item string|selkie.PickItem
---@return string
function Menu.label(item)
  return type(item) == "table" and tostring(item.label) or tostring(item)
end

---@param items (string|selkie.PickItem)[]
---@param is_ordered boolean Whether items that match equally well keep their order. If not, the shortest come first.
---@return selkie.ui.Menu
function Menu.new(items, is_ordered)
  local labels = {}
  for index, item in ipairs(items) do
    labels[index] = Menu.label(item)
  end
  local menu = { items = items, matches = {}, total = 0, position = 1, match = terminal.matcher(labels, is_ordered) }
  return setmetatable(menu, Menu)
end

---@param query string
function Menu:filter(query)
  if query ~= self.query then
    self.query, self.position = query, 1
    self.matches, self.total = self.match(query, MAX_MATCHES)
  end
end

---@param steps integer
function Menu:move(steps)
  self.position = math.max(1, math.min(#self.matches, self.position + steps))
end

---@return (string|selkie.PickItem)? item
---@return integer? index
function Menu:selected()
  local index = self.matches[self.position]
  return self.items[index], index
end

---@param height integer
---@return selkie.Text[]
function Menu:rows(height)
  local first = math.max(1, self.position - height + 1)
  local last, width, rows = math.min(#self.matches, first + height - 1), 0, {}
  for position = first, last do
    width = math.max(width, utf8.len(Menu.label(self.items[self.matches[position]])) or 0)
  end
  width = math.min(width, math.max(MAX_LABEL_WIDTH, terminal.size() // 2))
  for position = first, last do
    local item, is_selected = self.items[self.matches[position]], position == self.position
    local detail = type(item) == "table" and item.detail
    local label = format.one_line(Menu.label(item), detail and width or 500)
    rows[#rows + 1] = {
      { text = (is_selected and "▸ " or "  ") .. label, style = is_selected and "selected" or nil, cut = true },
      {
        text = detail and (" "):rep(width - (utf8.len(label) or 0) + 2) .. format.one_line(tostring(detail)) or "",
        style = "muted",
      },
    }
  end
  if self.total > #rows then
    rows[#rows + 1] = { text = ("  %d of %d"):format(self.position, self.total), style = "muted" }
  end
  return rows
end

return Menu
