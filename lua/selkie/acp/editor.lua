-- What an editor shows of a session beside the conversation: its mode, model, effort and commands.

local selkie = require("selkie")

local M = {}

local MODES = {
  { id = "auto", name = "Auto", description = "Changes run, and can be taken back." },
  { id = "ask", name = "Ask", description = "Each change asks." },
  { id = "plan", name = "Plan", description = "Nothing is changed until you accept a plan." },
}
local EFFORTS = { "default", "off", "low", "medium", "high", "max" }
---The REPL's commands that need no terminal and keep to the session.
local PORTABLE = { "caps", "commands", "compact", "diff", "jobs", "mcp", "redo", "skills", "tools", "undo", "usage" }

---The models that can be chosen, once they have been listed.
---@type string[]
local models = {}
---What the editor was last told of the mode and of all options.
local told = {}
---The commands of init.lua and of packages, and the portable ones.
---@type table<string, selkie.Command>?
local offered

---@return table<string, selkie.Command>
local function commands()
  if not offered then
    offered = selkie.commands()
    require("selkie.commands")
    for _, name in ipairs(PORTABLE) do
      offered[name] = selkie.commands()[name]
    end
  end
  return offered
end

---@param id string
---@param name string
---@param category string
---@param current string
---@param values string[]
---@return table
local function option(id, name, category, current, values)
  local choices = { not require("selkie.lists").has(values, current) and { value = current, name = current } or nil }
  for _, value in ipairs(values) do
    choices[#choices + 1] = { value = value, name = value }
  end
  return { id = id, name = name, category = category, type = "select", currentValue = current, options = choices }
end

---@param session selkie.Session
---@return table[]
local function options(session)
  return {
    option("mode", "Mode", "mode", session:mode(), { "auto", "ask", "plan" }),
    option("model", "Model", "model", session:model() or "default", models),
    option("effort", "Effort", "thought_level", session:effort(), EFFORTS),
  }
end

---@param session selkie.Session
---@return table response To the request that opens a session.
function M.describe(session)
  local all = options(session)
  told = { mode = session:mode(), options = selkie.json.encode(all) }
  return { sessionId = session.name, modes = { currentModeId = told.mode, availableModes = MODES }, configOptions = all }
end

---@param session selkie.Session
---@return table[] updates For what has changed since the editor was last told.
function M.changes(session)
  local updates, all = selkie.json.array(), options(session)
  if session:mode() ~= told.mode then
    updates[#updates + 1] = { sessionUpdate = "current_mode_update", currentModeId = session:mode() }
  end
  if selkie.json.encode(all) ~= told.options then
    updates[#updates + 1] = { sessionUpdate = "config_option_update", configOptions = all }
  end
  told = { mode = session:mode(), options = selkie.json.encode(all) }
  return updates
end

---@param session selkie.Session
---@return table[] updates
function M.list_models(session)
  for index, model in ipairs(selkie.models()) do
    models[index] = model.id
  end
  return M.changes(session)
end

---@param session selkie.Session
---@param params { modeId: string?, configId: string?, value: string? }
---@return table response
function M.change(session, params)
  if params.modeId then
    session:mode(params.modeId)
    return {}
  elseif params.configId == "mode" or params.configId == "effort" or params.configId == "model" then
    -- Where no model is named, the one that will be found is offered as `default`.
    local is_unnamed = params.configId == "model" and params.value == "default"
    session[params.configId](session, not is_unnamed and params.value or nil)
    return { configOptions = options(session) }
  end
  error(("there is no option %q"):format(params.configId), 0)
end

---@return table[] updates
function M.commands()
  local available = {}
  for name, command in pairs(commands()) do
    available[#available + 1] = { name = name, description = command.description or "" }
  end
  for _, entry in ipairs(require("selkie.invocation.line").list()) do
    local command = { name = entry.name, description = entry.about, input = { hint = "arguments" } }
    available[#available + 1] = not commands()[entry.name] and command or nil
  end
  table.sort(available, function(one, other)
    return one.name < other.name
  end)
  return { { sessionUpdate = "available_commands_update", availableCommands = available } }
end

---A line that names no command is a message, such as one that begins with a path.
---@param session selkie.Session
---@param line string
---@return { text: string?, ask: string? }
function M.run_command(session, line)
  local result
  if commands()[line:match("^/(%S*)")] then
    result = require("selkie.repl").run(line, session)
  else
    result = require("selkie.invocation.line").run(line, session) or { ask = line }
  end
  local parts = { result.text and (result.text:find("\n") and "```\n" .. result.text .. "\n```" or result.text) }
  parts[#parts + 1] = result.diff and "```diff\n" .. result.diff .. "\n```"
  return { text = table.concat(parts, "\n"), ask = result.ask }
end

return M
