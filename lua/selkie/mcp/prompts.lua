-- A server's prompts as commands: `/server:prompt arguments`.

local mcp = require("selkie.mcp")

local M = {}

---@param prompt table
---@return string?
local function hint_of(prompt)
  local words = {}
  for index, argument in ipairs(prompt.arguments or {}) do
    words[index] = (argument.required and "<%s>" or "[%s]"):format(argument.name)
  end
  return words[1] and table.concat(words, " ")
end

---@param server selkie.mcp.Server
---@param prompt table
---@return string
local function command_of(server, prompt)
  return ("%s:%s"):format(server.given_name, (prompt.name:gsub("[%s%c/]", "-")))
end

---The prompts of the servers that are running.
---@param only selkie.mcp.Server?
---@return { command: string, hint: string?, description: string }[]
function M.known(only)
  local known = {}
  for _, server in ipairs(only and { only } or mcp.servers()) do
    for _, prompt in ipairs(server.prompts or {}) do
      local description = (prompt.description or prompt.title or ""):gsub("%s+", " ")
      known[#known + 1] = { command = command_of(server, prompt), hint = hint_of(prompt), description = description }
    end
  end
  return known
end

---Words go to the arguments in their order, and the last argument takes the rest.
---@param prompt table
---@param text string
---@return table<string, string>
local function arguments_of(prompt, text)
  local declared, given = prompt.arguments or {}, {}
  local words = require("selkie.invocation.template").words(text, #declared)
  for index, argument in ipairs(declared) do
    given[argument.name] = words[index]
    if argument.required and not given[argument.name] then
      error(("%s needs the arguments %s"):format(prompt.name, hint_of(prompt)), 0)
    end
  end
  return given
end

---@param session selkie.Session
---@param name string `server:prompt`, or `mcp__server__prompt`.
---@param line string
---@param arguments string
---@return selkie.CommandResult?
function M.run(session, name, line, arguments)
  name = name:gsub("^mcp__(.-)__", "%1:")
  local server = mcp.find(name:match("^([^:]*):") or "")
  if not server then
    return nil
  end
  local connection = server:connect()
  for _, prompt in ipairs(server:list_prompts()) do
    if command_of(server, prompt) == name then
      local parts = {}
      for index, message in ipairs(connection:prompt(prompt.name, arguments_of(prompt, arguments)).messages) do
        local text = require("selkie.mcp.tools").read_content({ message.content })
        parts[index] = message.role == "assistant" and "(An earlier answer:) " .. text or text
      end
      parts[#parts + 1] = #(prompt.arguments or {}) == 0 and arguments ~= "" and "ARGUMENTS: " .. arguments or nil
      return require("selkie.invocation.line").as_command(session, line, table.concat(parts, "\n\n"))
    end
  end
  error(("the MCP server %s has no such prompt; /mcp %s lists them"):format(server.name, server.name), 0)
end

return M
