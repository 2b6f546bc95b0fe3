-- A server's tools and resources as tools of Selkie's.

local selkie = require("selkie")

local M = {}

local MAX_IMAGE = 7e6

---@param one any
---@param other any
---@return boolean
local function is_within(one, other)
  if type(one) ~= "table" or type(other) ~= "table" then
    return one == other
  end
  for key, item in pairs(one) do
    if not is_within(item, other[key]) then
      return false
    end
  end
  return true
end

---Whether a text is the value, as it is or as JSON.
---@param text string?
---@param value any
---@return boolean
local function spells(text, value)
  local is_json, decoded = pcall(selkie.json.decode, text or "")
  return text == value or is_json and is_within(value, decoded)
end

---Servers wrap a result that is no object in one of a single field, and give a list as one block for each item.
---@param blocks table[]
---@param structured table
---@return boolean
local function says_the_same(blocks, structured)
  local key, inner = next(structured)
  local is_wrapped, text = key ~= nil and next(structured, key) == nil, blocks[1] and blocks[1].text
  if spells(text, structured) or is_wrapped and spells(text, inner) then
    return true
  elseif not is_wrapped or type(inner) ~= "table" or #inner == 0 then
    return false
  end
  for index, item in ipairs(inner) do
    if not spells(blocks[index] and blocks[index].text, item) then
      return false
    end
  end
  return true
end

---@param parts table[] Content blocks, or the contents of a resource.
---@return string text
---@return selkie.Image[] images
function M.read_content(parts)
  local texts, images = {}, {}
  for _, part in ipairs(parts) do
    local inner = part.resource or part
    local data = inner.data or inner.blob
    if data and #data < MAX_IMAGE and (inner.mimeType or ""):find("^image/[pjgw][npie][gefb]") then
      images[#images + 1] = { media_type = inner.mimeType, data = data }
    else
      texts[#texts + 1] = inner.text or ("[%s %s]"):format(part.type or "binary", inner.uri or inner.mimeType or "")
    end
  end
  return table.concat(texts, "\n"), images
end

---@param answer table A CallToolResult.
---@return selkie.ToolResult
local function to_result(answer)
  local text, images = M.read_content(answer.content or {})
  local structured = answer.structuredContent
  if type(structured) == "table" and not says_the_same(answer.content or {}, structured) then
    text = (text == "" and "" or text .. "\n") .. selkie.json.encode(structured)
  end
  return answer.isError == true and { success = false, error = text }
    or { success = true, output = text, images = images }
end

---Rewrites two forms of older drafts of JSON Schema, for which providers would refuse the whole request.
---@param schema any
local function modernise(schema)
  if type(schema) ~= "table" then
    return
  end
  if type(schema.items) == "table" and schema.items[1] ~= nil then
    schema.prefixItems, schema.items, schema.additionalItems = schema.items, {}, nil
  end
  local required = type(schema.required) == "table" and schema.required or nil
  for name, property in pairs(type(schema.properties) == "table" and schema.properties or {}) do
    if type(property) == "table" and property.required == true then
      required = required or {}
      required[#required + 1] = name
      table.sort(required)
    end
  end
  schema.required = required
  for _, key in ipairs({ "properties", "$defs", "definitions", "prefixItems", "anyOf", "oneOf", "allOf" }) do
    for _, inner in pairs(type(schema[key]) == "table" and schema[key] or {}) do
      modernise(inner)
    end
  end
  modernise(schema.items)
  modernise(schema.additionalProperties)
end

---@param server selkie.mcp.Server
---@param listed { name: string, description: string?, inputSchema: table }
---@param run fun(connection: selkie.McpConnection, args: table): selkie.ToolResult
---@return selkie.Tool
local function to_tool(server, listed, run)
  listed.inputSchema.type = "object"
  modernise(listed.inputSchema)
  return {
    name = server:tool_name(listed.name),
    description = listed.description and listed.description:find("%S") and listed.description or listed.name,
    parameters = listed.inputSchema,
    lenient = true,
    effects = { asks = "it is a tool of the MCP server " .. server.name },
    run = function(args)
      local ok, result = pcall(function()
        return run(server:connect(), args)
      end)
      return ok and result
        or { success = false, error = ("MCP server %s: %s"):format(server.name, server.explain(result)) }
    end,
  }
end

---@param connection selkie.McpConnection
---@return string[] lines
function M.list_resources(connection)
  local lines = {}
  local has_templates, templates = pcall(connection.templates, connection)
  for _, list in ipairs({ connection:resources(), has_templates and templates or {} }) do
    for _, resource in ipairs(list) do
      local about = resource.description and resource.description ~= "" and resource.description or resource.name
      lines[#lines + 1] = ("%s: %s"):format(resource.uri or resource.uriTemplate, (about:gsub("%s+", " ")))
    end
  end
  return lines
end

---@param connection selkie.McpConnection
---@param args { uri: string? }
---@return selkie.ToolResult
local function resources(connection, args)
  if not args.uri or args.uri == "" then
    local lines = M.list_resources(connection)
    return { success = true, output = #lines > 0 and table.concat(lines, "\n") or "It has no resources." }
  end
  local text, images = M.read_content(connection:read(args.uri).contents)
  return { success = true, output = text, images = images }
end

---@param settings table
---@param tool string
---@return boolean
local function is_wanted(settings, tool)
  local set = require("selkie.lists").set
  local is_left_out = set(settings.disabledTools or {})[tool] or set(settings.excludeTools or {})[tool]
  return not is_left_out and (not settings.includeTools or set(settings.includeTools)[tool] == true)
end

---@param server selkie.mcp.Server
---@return selkie.Tool[]
function M.list(server)
  local connection, tools, is_taken = server:connect(), {}, {}
  local offers = connection:info().capabilities
  -- Some servers have tools without saying so. One that offers only other things may not know the request.
  local has_tools = offers.tools or not (offers.resources or offers.prompts)
  for _, listed in ipairs(has_tools and connection:tools() or {}) do
    if
      not (listed.execution and listed.execution.taskSupport == "required") and is_wanted(server.settings, listed.name)
    then
      local tool = to_tool(server, listed, function(current, args)
        return to_result(current:call(listed.name, args))
      end)
      -- Such names as `a.b` and `a_b` come out alike.
      if is_taken[tool.name] then
        tool.name = server:tool_name(("%s_%s"):format(listed.name, selkie.text.digest(listed.name):sub(1, 4)))
      end
      tools[#tools + 1], is_taken[tool.name] = tool, true
    end
  end
  if offers.resources then
    tools[#tools + 1] = to_tool(server, {
      name = is_taken[server:tool_name("resources")] and "mcp_resources" or "resources",
      description = "Read one of this server's resources. Without a uri, list them.",
      inputSchema = { properties = { uri = { type = "string" } } },
    }, resources)
  end
  return tools
end

return M
