-- `selkie.csv`: rows as tables, keyed by the header.

local selkie = require("selkie")

local M = {}

local BATCH_ROWS = 1000

---@param path string
---@param options selkie.CsvReadOptions?
---@return fun(): table? next_row
---@return string[]? columns
local function open(path, options)
  local reader, batch, taken = selkie.csv.reader(path, options), {}, 0
  -- A table has no order, so each row remembers its file's, for `write`.
  local origin = reader.columns and { columns = reader.columns }
  return function()
    if taken == #batch then
      batch, taken = reader:read(), 0
    end
    taken = math.min(taken + 1, #batch)
    return batch[taken] and setmetatable(batch[taken], origin)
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
  return rows, columns
end

---The columns of the file that the rows were read from, and then their other keys in alphabetical order.
---@param rows table[]
---@return string[]
local function columns_of(rows)
  local origin = (getmetatable(rows[1]) or {}).columns or {}
  local is_known, is_used, others, columns = require("selkie.lists").set(origin), {}, {}, {}
  for _, row in ipairs(rows) do
    for name in pairs(row) do
      others[#others + 1] = not is_used[name] and not is_known[name] and name or nil
      is_used[name] = true
    end
  end
  for _, name in ipairs(origin) do
    columns[#columns + 1] = is_used[name] and name or nil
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

---@param row table
---@param columns string[]?
---@return any[]
local function cells_of(row, columns)
  local cells, keys = {}, not is_list(row) and columns or nil
  local width = keys and #keys or 0
  for place in pairs(keys and {} or row) do
    width = math.max(width, math.tointeger(place) or error("a row has both names and numbers as its keys", 0))
  end
  for place = 1, width do
    local value = row[keys and keys[place] or place]
    cells[place] = value == nil and "" or value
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
  local columns = given or batch[1] and not is_list(batch[1]) and columns_of(batch) or nil
  local is_column = require("selkie.lists").set(columns or {})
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
