-- Sub-agent definitions: what the model is told of them, and the session that one stands for.

local definitions = require("selkie.definitions")
local lists = require("selkie.lists")
local selkie = require("selkie")

local M = {}

---With more definitions than this, the model searches for one.
local MAX_LISTED = 30
local MAX_STEPS = 200
local DESCRIPTION_BYTES = 200
local ALL_TOOLS = { ["*"] = true, all = true, ["all tools"] = true, inherit = true }
---The frontmatter that stands in for Claude Code's own sub-agents.
local USUAL = { Explore = { tools = "Read Grep Glob" }, Plan = { tools = "Read Grep Glob" }, ["general-purpose"] = {} }
local HOW = 'Activate the skill "agents", and give a name to agent_spawn as `agent`'

---@param definition selkie.Definition One that has been read.
---@return string
local function line(definition)
  local entry = { name = definition.name, description = definition.description }
  return require("selkie.catalog").line(entry --[[@as selkie.Skill]], DESCRIPTION_BYTES)
end

---@return string?
function M.catalog()
  local all = definitions.list("agents")
  if #all == 0 then
    return nil
  elseif #all > MAX_LISTED then
    return ("The user has defined %d specialist sub-agents. %s; agent_search finds one."):format(#all, HOW)
  end
  local lines = { ("The user has defined these specialist sub-agents. %s."):format(HOW) }
  for _, definition in ipairs(definitions.read_all(all)) do
    lines[#lines + 1] = line(definition)
  end
  return table.concat(lines, "\n")
end

---@param query string
---@return string[] lines
function M.search(query)
  local all, texts, lines = definitions.read_all(definitions.list("agents")), {}, {}
  for index, definition in ipairs(all) do
    texts[index] = ("%s %s %s"):format(definition.name, definition.name, definition.description)
  end
  for place, index in ipairs(selkie.text.rank(query, texts, 8)) do
    lines[place] = line(all[index])
  end
  return lines
end

---By the name of its file, or else by the name in its frontmatter.
---@param name string
---@return selkie.Definition?
function M.find(name)
  local found = definitions.find("agents", name)
  if found then
    return definitions.read(found)
  end
  for _, definition in ipairs(definitions.read_all(definitions.list("agents"))) do
    if definition.fields.name == name then
      return definition
    end
  end
  return USUAL[name] and { name = name, path = "", owner = "user", fields = USUAL[name], body = "" }
end

---Our names for a list of another agent's tools. An MCP server stands for its tools.
---@param written any
---@return string[] tools
---@return string[] unknown
function M.our_tools(written)
  local claude, exists, tools, unknown = require("selkie.claude.tools"), {}, {}, {}
  for _, capability in ipairs(selkie.capabilities()) do
    exists[capability.name] = true
    for _, tool in ipairs(capability.tools) do
      exists[tool.name] = true
    end
  end
  for _, entry in ipairs(claude.split(written)) do
    local name, before = entry:match("^[^(]*"), #tools
    local usual = claude.usual_name(name)
    local ours = usual and claude.counterparts[usual] or { require("selkie.habits").usual_name(name) or name }
    for _, tool in ipairs(name:find("^mcp__") and claude.mcp_tools(name) or ours) do
      if exists[tool] or name:find("^mcp__") then
        tools[#tools + 1] = (tool:gsub("_%*$", ""))
      end
    end
    if #tools == before then
      unknown[#unknown + 1] = name
    end
  end
  return tools, unknown
end

---The tools that a definition names, if it limits them, and those that it denies.
---@param fields table
---@return string[]? allowed
---@return string[] denied
local function limits_of(fields)
  local split, written = require("selkie.claude.tools").split, fields.tools
  local allowed, denied = split(written), split({ fields.disallowedTools or "", fields["disallowed-tools"] or "" })
  -- OpenCode writes a map, in which a tool is switched off by `false`.
  local is_map = type(written) == "table" and type(next(written)) == "string"
  for name, is_on in pairs(is_map and written or {}) do
    if is_on == false then
      denied[#denied + 1] = name
    end
  end
  local is_empty_list = type(written) == "table" and next(written) == nil
  local means_all = #allowed == 0 and not is_empty_list or ALL_TOOLS[table.concat(allowed, " "):lower()]
  if means_all then
    return nil, denied
  end
  return allowed, denied
end

---The tools that a definition leaves to a sub-agent, or nil for the usual ones.
---@param fields table
---@param parent selkie.Session?
---@return string[]?
local function tools_of(fields, parent)
  local parents = parent and parent:tools() or {}
  local allowed, denied = limits_of(fields)
  local is_denied = lists.set((M.our_tools(denied)))
  local is_restricted = parent ~= nil and parent.restricted
  local candidates = parents
  if allowed then
    candidates = M.our_tools(allowed)
  elseif next(is_denied) then
    -- A skill would reveal the denied tools again.
    is_denied.activate_skill = true
  elseif not is_restricted then
    return nil
  end
  local parent_has, tools = lists.set(parents), {}
  for _, tool in ipairs(candidates) do
    local is_beyond_parent = is_restricted and not parent_has[tool]
    if not is_denied[tool] and not is_beyond_parent then
      tools[#tools + 1] = tool
    end
  end
  return tools
end

---The options of a sub-agent's session. Its model stays the parent's, since names such as `sonnet` mean nothing to
---another provider.
---@param definition selkie.Definition? One that has been read.
---@param parent selkie.Session?
---@return selkie.SessionOptions
function M.options(definition, parent)
  local fields, skills = definition and definition.fields or {}, {}
  for _, name in ipairs(require("selkie.claude.tools").split(fields.skills)) do
    if selkie.skills.origin(name) then
      skills[#skills + 1] = name
    end
  end
  local prompt
  if definition and definition.body ~= "" then
    prompt = definition.body:gsub("%${([%w_]+)}", require("selkie.invocation").folder_variables(definition.package))
  end
  return {
    model = parent and parent:model(),
    effort = parent and parent:effort(),
    mode = fields.permissionMode == "plan" and "plan" or nil,
    system = prompt,
    skills = skills,
    tools = tools_of(fields, parent),
    max_steps = math.type(fields.maxTurns) == "integer" and fields.maxTurns > 0 and fields.maxTurns or MAX_STEPS,
  }
end

return M
