-- The rows of `selkie doctor` that say what was picked up from files, and what was not understood.

local definitions = require("selkie.definitions")
local findings = require("selkie.findings")
local places = require("selkie.places")
local selkie = require("selkie")

local M = {}

local ORDER = { "instructions", "settings", "commands", "agents", "package", "MCP server", "needs trust", "not used" }

---The fields of other agents that change nothing here, and why.
local UNUSED_FIELDS = {
  model = "the session's model is used",
  effort = "the session's effort is used",
  hooks = "only settings files and packages have hooks",
  paths = "a skill is offered everywhere",
  memory = "sub-agents keep no memory",
  isolation = "sub-agents work in the same folder",
}

---One line for each field that is not followed, however many files have it.
---@param kind string
---@param all { path: string, fields: table }[]
local function report_fields(kind, all)
  for field, why in pairs(UNUSED_FIELDS) do
    local having = {}
    for _, definition in ipairs(all) do
      having[#having + 1] = definition.fields[field] and definition.fields[field] ~= "inherit" and definition.path
        or nil
    end
    if #having > 0 then
      local others = #having > 1 and (" and %d more %s"):format(#having - 1, kind) or ""
      findings.unused(("%s%s: %s; %s"):format(findings.short(having[1]), others, field, why))
    end
  end
end

---@param path string
---@param fields table
---@param owner string
local function report_allowed_tools(path, fields, owner)
  if fields["allowed-tools"] and not places.may_grant(path, owner) then
    findings.add("needs trust", findings.short(path) .. ": its allowed-tools wait for `selkie trust`")
  end
end

---@param kind "commands"|"agents"
local function report_definitions(kind)
  local all, counts, unknown = definitions.read_all(definitions.list(kind)), {}, {}
  for _, definition in ipairs(all) do
    local source = definition.package and "the package " .. definition.package.name
      or findings.short(definition.path:match("^(.*/" .. kind .. ")/") or definition.path)
    counts[source] = (counts[source] or 0) + 1
    report_allowed_tools(definition.path, definition.fields, definition.owner)
    for _, name in
      ipairs(kind == "agents" and select(2, require("selkie.agents").our_tools(definition.fields.tools)) or {})
    do
      unknown[name] = name ~= "*" and (unknown[name] or definition.path) or nil
    end
  end
  for source, count in pairs(counts) do
    findings.add(kind, ("%d in %s"):format(count, source))
  end
  for name, path in pairs(unknown) do
    findings.unused(("%s: the tool %s; Selkie has no such tool"):format(findings.short(path), name))
  end
  report_fields(kind, all)
end

local function report_skills()
  local all = {}
  for _, listed in ipairs(selkie.skills.list()) do
    local skill = selkie.skills.get(listed.name)
    all[#all + 1] = skill
    report_allowed_tools(skill.path, skill.fields, skill.project and "project" or "user")
  end
  report_fields("skills", all)
end

local function report_instructions()
  local sections, path_rules = require("selkie.instructions").read()
  for _, section in ipairs(sections) do
    findings.add("instructions", findings.short(section.path))
  end
  for _, rule in ipairs(path_rules) do
    findings.add("instructions", ("%s (for %s)"):format(findings.short(rule.path), table.concat(rule.globs, ", ")))
  end
end

---Claude Code's files that Selkie leaves alone.
local function report_unread()
  local home = selkie.folders.home
  if not selkie.reads_claude_files() then
    return findings.unused("CLAUDE.md files and .claude folders; init.lua sets claude_files = false")
  end
  local unread = {
    [home .. "/.claude.json"] = "`selkie mcp add` adds each MCP server that you keep there",
    [home .. "/.claude/plugins"] = "`selkie package add` installs a plugin from its folder or its marketplace",
    [home .. "/.claude/keybindings.json"] = "`selkie.ui.key` binds a key",
  }
  for _, place in ipairs(places.claude()) do
    unread[place.folder .. "/output-styles"] = "put such a text into AGENTS.md"
  end
  for path, instead in pairs(unread) do
    if selkie.fs.stat(path) then
      findings.unused(("%s; %s"):format(findings.short(path), instead))
    end
  end
end

---Problems are left out, since they have been logged.
---@return string[][] rows Each is a label and a text.
function M.rows()
  report_instructions()
  report_definitions("commands")
  report_definitions("agents")
  report_skills()
  report_unread()
  for _, package in ipairs(selkie.packages()) do
    findings.add("package", package.name)
  end
  for _, server in ipairs(require("selkie.mcp").list()) do
    findings.add("MCP server", server.name)
  end
  local rows = {}
  for _, label in ipairs(ORDER) do
    local texts = {}
    for _, finding in ipairs(findings.all) do
      texts[#texts + 1] = finding.label == label and finding.text or nil
    end
    if label ~= "instructions" then
      table.sort(texts)
    end
    for _, text in ipairs(texts) do
      rows[#rows + 1] = { label, text }
    end
  end
  return rows
end

return M
