-- Puts a server's questions to the user: a form, one field at a time, or a page to open.

local selkie = require("selkie")

local M = {}

local MAX_TRIES = 3

---The answers to offer for a field, and the value of each.
---@param field table
---@return string[] labels
---@return table<string, any> values
local function choices_of(field)
  if field.type == "boolean" then
    return { "yes", "no" }, { yes = true, no = false }
  end
  local labels, values = {}, {}
  for index, option in ipairs(field.enum or field.oneOf or field.anyOf or {}) do
    local value = type(option) == "table" and option.const or option
    labels[index] = type(option) == "table" and option.title or (field.enumNames or {})[index] or tostring(value)
    values[labels[index]], values[value] = value, value
  end
  return labels, values
end

---@param typed string
---@param field table
---@return any value
---@return string? complaint
local function parse(typed, field)
  local labels, values = choices_of(field)
  if field.type == "array" then
    local items = selkie.json.array()
    for part in typed:gmatch("[^,%s][^,]*") do
      local item, complaint = parse(part:match("^(.*%S)"), field.items or {})
      if complaint then
        return nil, complaint
      end
      items[#items + 1] = item
    end
    if #items > (field.maxItems or math.huge) or #items < (field.minItems or 0) then
      return nil, ("choose from %d to %d"):format(field.minItems or 0, field.maxItems or #choices_of(field.items or {}))
    end
    return items
  elseif #labels > 0 then
    if values[typed] == nil then
      return nil, "choose from: " .. table.concat(labels, ", ")
    end
    return values[typed]
  elseif field.type == "number" or field.type == "integer" then
    local number = tonumber(typed)
    if number and field.type == "integer" then
      number = math.tointeger(number)
    end
    if not number or number < (field.minimum or -math.huge) or number > (field.maximum or math.huge) then
      local limits = (field.minimum and " from " .. field.minimum or "")
        .. (field.maximum and " up to " .. field.maximum or "")
      return nil, ("give a%s number%s"):format(field.type == "integer" and " whole" or "", limits)
    end
    return number
  end
  return typed
end

---@param name string
---@param field table
---@param is_required boolean
---@return boolean is_answered
---@return any value
local function ask_field(name, field, is_required)
  local label = (field.title or name) .. (field.description and ": " .. field.description or "")
  if field.type == "array" then
    label = ("%s (with commas, from: %s)"):format(label, table.concat(choices_of(field.items or {}), ", "))
  end
  if field.default ~= nil or not is_required then
    label = ("%s (%s)"):format(
      label,
      field.default ~= nil and "default: " .. selkie.json.encode(field.default) or "optional"
    )
  end
  local complaint
  for _ = 1, MAX_TRIES do
    local typed, value =
      selkie.prompt(complaint and ("%s; %s"):format(label, complaint) or label, (choices_of(field))), nil
    if not typed then
      return false, nil
    elseif typed == "" then
      return field.default ~= nil or not is_required, field.default
    end
    value, complaint = parse(typed, field)
    if not complaint then
      return true, value
    end
  end
  return false, nil
end

---@param schema table
---@return table? content
local function ask_form(schema)
  local names, is_required, content = {}, {}, {}
  for place, name in ipairs(schema.required or {}) do
    is_required[name] = place
  end
  for name in pairs(schema.properties or {}) do
    names[#names + 1] = name
  end
  table.sort(names, function(one, other)
    local first, second = is_required[one] or math.huge, is_required[other] or math.huge
    return first < second or first == second and one < other
  end)
  for _, name in ipairs(names) do
    local is_answered, value = ask_field(name, schema.properties[name], is_required[name] ~= nil)
    if not is_answered then
      return nil
    end
    content[name] = value
  end
  return content
end

---With nobody at the keyboard, the question is cancelled.
---@param server string
---@param question table The parameters of `elicitation/create`.
---@return table result
function M.answer(server, question)
  local asked = ("The MCP server %s asks: %s"):format(server, question.message)
  local yes = question.url and "open the page" or "answer"
  local choice = selkie.prompt(question.url and ("%s\n%s"):format(asked, question.url) or asked, { yes, "decline" })
  if choice ~= yes then
    return { action = choice and "decline" or "cancel" }
  elseif question.url then
    require("selkie.mcp.login").open_browser(question.url)
    return { action = "accept" }
  end
  local content = ask_form(question.requestedSchema)
  return { action = content and "accept" or "cancel", content = content }
end

return M
