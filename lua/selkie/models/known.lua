-- Looks models up in the generated table. A row is parsed only when it is asked for, so the table's size costs no time.
--
-- The columns are: name, window, output limit, prices, the input size at which long prices begin, long prices,
-- abilities, and the provider's own names of efforts. Prices are for input, cache reads, cache writes and output.
-- A dash stands for what is not known.

local lists = require("selkie.lists")
local tables = require("selkie.models.table")

---@class selkie.KnownModel
---@field name string
---@field context_window? integer
---@field max_tokens? integer
---@field prices? selkie.Prices
---@field long_input? integer
---@field long_prices? selkie.Prices
---@field can table<string, boolean>
---@field levels string[]

local M = {}

---@param column string
---@return string[]
local function split(column)
  local items = {}
  for item in (column == "-" and "" or column):gmatch("[^,]+") do
    items[#items + 1] = item
  end
  return items
end

---@param column string
---@return selkie.Prices?
local function prices(column)
  local input, cached, cache_write, output = table.unpack(split(column))
  return input
    and {
      input = tonumber(input),
      cached = tonumber(cached),
      cache_write = tonumber(cache_write),
      output = tonumber(output),
    }
end

---@param row string
---@return selkie.KnownModel
local function parse(row)
  local name, window, output, usual, long_input, long, abilities, levels = row:match(("(%S+) ?"):rep(8))
  return {
    name = name,
    context_window = math.tointeger(window),
    max_tokens = math.tointeger(output),
    prices = prices(usual),
    long_input = math.tointeger(long_input),
    long_prices = prices(long),
    can = lists.set(split(abilities)),
    levels = split(levels),
  }
end

---@param preset string
---@param model string
---@return selkie.KnownModel?
function M.find(preset, model)
  local rows = tables[preset] or ""
  local start = not model:find("%s") and rows:find("\n" .. model .. " ", 1, true)
  return start and parse(rows:match("[^\n]+", start + 1)) or nil
end

---@param preset string
---@return selkie.ListedModel[]
function M.list(preset)
  local models = {}
  for row in (tables[preset] or ""):gmatch("[^\n]+") do
    local model = parse(row)
    models[#models + 1] = {
      name = model.name,
      context_window = model.context_window,
      max_tokens = model.max_tokens,
      prices = model.prices,
      tools = true,
      images = model.can.images == true,
      reasoning = model.can.reasoning == true,
    }
  end
  return models
end

---The fields of a provider that the table settles.
---@param model selkie.KnownModel?
---@return table
function M.fields(model)
  if not model then
    return {}
  end
  return {
    context_window = model.context_window,
    prices = model.prices,
    long_input = model.long_input,
    long_prices = model.long_prices,
  }
end

return M
