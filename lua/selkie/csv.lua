-- `selkie.csv`: rows as tables, keyed by the header.

local lists = require("selkie.lists")
local selkie = require("selkie")

local M = {}

local BATCH_ROWS = 1000
local MAX_HEADERS = 20

---The headers of the files that were read last. A table has no order, so `write` takes that from them.
---@type string[][]
local headers = {}
---The header of each list that `read` has given, which may have no rows to show it.
---@type table<table, string[]>
local header_of = setmetatable({}, { __mode = "k" })

---@param path string
---@param options selkie.CsvReadOptions?
---@return fun(): table? next_row
---@return string[]? columns
local function open(path, options)
  local reader, batch, taken = selkie.csv.reader(path, options), {}, 0
  headers[#headers + 1] = reader.columns
  if #headers > MAX_HEADERS then
    table.remove(headers, 1)
  end
  return function()
    if taken == #batch then
      batch, taken = reader:read(), 0
    end
    taken = math.min(taken + 1, #batch)
    return batch[taken]
  end,
    reader.columns
end

---@param path string
---@param options selkie.CsvReadOptions?
---@return fun(): table?
function M.rows(path, options)
  return (open(path, options))
end

---@param path string
---@param options selkie.CsvReadOptions?
---@return table[] rows
---@return string[]? columns
function M.read(path, options)
  local rows, next_row, columns = selkie.json.array(), open(path, options)
  for row in next_row do
    rows[#rows + 1] = row
  end
  header_of[rows] = columns
  return rows, columns
end

---The latest header that has the most of these names.
---@param is_used table<string, boolean>
---@return string[] names Those of them that it has, in its order.
local function closest_header(is_used)
  local closest = {}
  for _, header in ipairs(headers) do
    local shared = {}
    for _, name in ipairs(header) do
      if is_used[name] then
        shared[#shared + 1] = name
      end
    end
    closest = #shared >= #closest and shared or closest
  end
  return closest
end

---The rows' keys in the order of the file that they were read from, and then the others in alphabetical order.
---@param rows table[]
---@return string[]
local function columns_of(rows)
  local is_used, others = {}, {}
  for _, row in ipairs(rows) do
    for name in pairs(row) do
      is_used[name] = true
    end
  end
  local columns = closest_header(is_used)
  local is_placed = lists.set(columns)
  for name in pairs(is_used) do
    if not is_placed[name] then
      others[#others + 1] = name
    end
  end
  table.sort(others, function(one, other)
    return tostring(one) < tostring(other)
  end)
  return table.move(others, 1, #others, #columns + 1, columns)
end

---@param row table
---@return boolean
local function is_list(row)
  return math.type(next(row) or "") == "integer"
end

---@param value any
---@return any
local function as_cell(value)
  if value == nil then
    return ""
  end
  return value
end

---@param row table
---@param columns string[]?
---@return any[]
local function cells_of(row, columns)
  local cells = {}
  if columns and not is_list(row) then
    for place = 1, #columns do
      cells[place] = as_cell(row[columns[place]])
    end
    return cells
  end
  -- A list may have holes, so its length is its highest key.
  local width = 0
  for key in pairs(row) do
    local place = math.tointeger(key) or error("a row has both names and numbers as its keys", 0)
    width = math.max(width, place)
  end
  for place = 1, width do
    cells[place] = as_cell(row[place])
  end
  return cells
end

---Gives the rows of a list at once, and those of an iterator in batches.
---@param rows table[]|fun(): table?
---@return fun(): table[]
local function batches_of(rows)
  local count, is_over = 0, false
  local size = type(rows) == "table" and math.huge or BATCH_ROWS
  return function()
    local batch = {}
    while #batch < size and not is_over do
      count = count + 1
      local row
      if type(rows) == "table" then
        row, is_over = rows[count], count > #rows
      else
        row = rows()
        is_over = row == nil
      end
      if not is_over and type(row) ~= "table" then
        error(("row %d is %s, and not a table"):format(count, tostring(row)), 0)
      end
      batch[#batch + 1] = row
    end
    return batch
  end
end

---@param path string
---@param rows table[]|fun(): table?
---@param options selkie.CsvWriteOptions?
function M.write(path, rows, options)
  if type(rows) ~= "table" and type(rows) ~= "function" then
    error("bad argument 'rows' to selkie.csv.write: expected a list of rows, or a function that gives them", 2)
  end
  local file_options = {}
  for name, value in pairs(options or {}) do
    file_options[name] = value
  end
  local given, next_batch = file_options.columns, batches_of(rows)
  file_options.columns = nil
  local writer <close> = selkie.csv.writer(path, file_options)
  local batch = next_batch()
  local columns = given or batch[1] and not is_list(batch[1]) and columns_of(batch) or header_of[rows]
  local is_column = lists.set(columns or {})
  writer:write({ columns })
  while #batch > 0 do
    local lines = {}
    for index, row in ipairs(batch) do
      for name in pairs(not given and not is_list(row) and row or {}) do
        if not is_column[name] then
          error(("a later row has the key %q, which the first rows lack; name all in `columns`"):format(name), 2)
        end
      end
      lines[#lines + 1] = cells_of(row, columns)
      if #lines == BATCH_ROWS or index == #batch then
        writer:write(lines)
        lines = {}
      end
    end
    batch = next_batch()
  end
  writer:finish()
end

return M
