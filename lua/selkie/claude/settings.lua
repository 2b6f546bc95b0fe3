-- One settings.json of Claude Code's: its rules, its hooks, and a report of the rest.

local findings = require("selkie.findings")
local permissions = require("selkie.claude.permissions")
local places = require("selkie.places")
local selkie = require("selkie")

local M = {}

---What to use in place of a setting that Selkie does not follow.
local INSTEAD = {
  model = "name a model in `selkie.setup`",
  env = "give variables to `selkie.setup` as `sandbox.env`",
  statusLine = "`selkie.ui.status` sets the status line",
  enabledPlugins = "`selkie package add` installs a plugin",
  extraKnownMarketplaces = "`selkie package add` installs from a marketplace",
  sandbox = "Selkie has a sandbox of its own",
  defaultMode = "name a mode in `selkie.setup`",
  additionalDirectories = "give folders to `selkie.setup` as `sandbox.read` or `sandbox.write`",
}

local IS_READ = { permissions = true, hooks = true, disableAllHooks = true, allow = true, ask = true, deny = true }

---@class selkie.claude.File
---@field name string As messages give it.
---@field line_of fun(value: any): integer
---@field base string The folder in which a rule's `/path` starts.
---@field is_trusted boolean
---@field keep fun(off: fun())

---The file and the line on which a string stands.
---@param file selkie.claude.File
---@param value any
---@return string
local function place_of(file, value)
  return ("%s:%d"):format(file.name, file.line_of(value))
end

---@param file selkie.claude.File
---@param fields table
local function report_unused(file, fields)
  local keys = {}
  for key in pairs(fields) do
    keys[#keys + 1] = not IS_READ[key] and key ~= "$schema" and tostring(key) or nil
  end
  table.sort(keys)
  for _, key in ipairs(keys) do
    findings.unused(("%s: %s; %s"):format(place_of(file, key), key, INSTEAD[key] or "Selkie has no such setting"))
  end
end

---@param file selkie.claude.File
---@param problem string
local function ask_about_everything(file, problem)
  findings.problem(problem .. ". Its deny rules cannot be read, so every call asks until it is mended")
  file.keep(selkie.rule({ action = "ask", tool = "*", reason = problem }))
end

---@param file selkie.claude.File
---@param kind "allow"|"ask"|"deny"
---@param written any
---@return boolean is_in_force
local function add_rule(file, kind, written)
  local place = place_of(file, written)
  local shown = type(written) == "string" and written or selkie.json.encode(written)
  local reason = ("%s has %s under %s"):format(place, shown, kind)
  local added, trouble = permissions.apply(kind, written, file.base, function(rule)
    rule.reason = reason
    file.keep(selkie.rule(rule))
  end)
  if trouble and added > 0 and kind ~= "allow" then
    findings.problem(("%s: %s %s: %s, so what it might cover asks"):format(place, kind, shown, trouble))
  elseif trouble then
    findings.unused(("%s: %s %s; %s"):format(place, kind, shown, trouble))
  end
  return not trouble
end

---The entries of a list whose key is given twice, which a JSON reader would drop all but the last of.
---@param text string
---@param kind string
---@return any[]?
local function of_repeated_key(text, kind)
  local entries, count = {}, 0
  for list in text:gmatch('"' .. kind .. '"%s*:%s*(%b[])') do
    local ok, decoded = pcall(selkie.json.decode, list, { comments = true })
    decoded, count = ok and decoded or { list }, count + 1
    table.move(decoded, 1, #decoded, #entries + 1, entries)
  end
  return count > 1 and entries or nil
end

---@param count integer
---@param noun string
---@return string
local function counted(count, noun)
  return ("%d %s%s"):format(count, noun, count == 1 and "" or "s")
end

---@param file selkie.claude.File
---@param lists table
---@return string[] counts
local function add_rules(file, lists)
  local counts = {}
  for _, kind in ipairs({ "deny", "ask", "allow" }) do
    local list, count = lists[kind], 0
    if list == nil or list == selkie.json.null then
      list = {}
    elseif type(list) ~= "table" or list[1] == nil and next(list) then
      list = { list }
    end
    if kind == "allow" and #list > 0 and not file.is_trusted then
      findings.add("needs trust", ("%s: %s, until `selkie trust`"):format(file.name, counted(#list, "allow rule")))
      list = {}
    end
    for _, written in ipairs(list) do
      count = count + (add_rule(file, kind, written) and 1 or 0)
    end
    counts[#counts + 1] = count > 0 and ("%d %s"):format(count, kind) or nil
  end
  return counts
end

---A file whose rules are in force, and whose hooks are still to be added.
---@class selkie.claude.Loaded
---@field file selkie.claude.File
---@field place selkie.Place
---@field counts string[]
---@field hooks any
---@field disables_hooks boolean

---@param path string
---@param place selkie.Place
---@param keep fun(off: fun())
---@return selkie.claude.Loaded?
local function load_file(path, place, keep)
  ---@type selkie.claude.File
  local file = {
    name = findings.short(path),
    line_of = places.line_finder(""),
    base = place.root or place.folder,
    is_trusted = places.may_grant(path, place.owner),
    keep = keep,
  }
  local is_read, text = pcall(places.read, path, place.owner)
  if not is_read then
    return ask_about_everything(file, text)
  end
  file.line_of = places.line_finder(text)
  local is_valid, settings = pcall(places.decode_json, file.name, text)
  local lists = is_valid and settings.permissions ~= selkie.json.null and settings.permissions or {}
  if not is_valid or type(lists) ~= "table" or lists[1] then
    local problem = is_valid and place_of(file, "permissions") .. ": permissions is not an object" or tostring(settings)
    if text:find("deny") or text:find("%f[%w]ask%f[%W]") or text:find("PreToolUse") then
      return ask_about_everything(file, problem)
    end
    return findings.problem(problem)
  end

  for _, kind in ipairs({ "deny", "ask" }) do
    lists[kind] = of_repeated_key(text, kind) or lists[kind]
  end
  local counts = add_rules(file, lists)
  -- Rules that stand outside `permissions` are misplaced, but the user means them.
  add_rules(file, { deny = settings.deny, ask = settings.ask })
  report_unused(file, settings)
  report_unused(file, lists)
  local disables_hooks = settings.disableAllHooks == true and file.is_trusted
  return { file = file, place = place, counts = counts, hooks = settings.hooks, disables_hooks = disables_hooks }
end

---@param loaded selkie.claude.Loaded
---@param is_added table<string, boolean> The hooks of earlier files.
local function add_hooks(loaded, is_added)
  local file, place, hooks = loaded.file, loaded.place, loaded.hooks
  if hooks == nil or hooks == selkie.json.null or type(hooks) == "table" and not next(hooks) then
    return
  elseif type(hooks) ~= "table" or hooks[1] then
    findings.problem(place_of(file, "hooks") .. ": hooks is not an object of events, so none of them runs")
  elseif file.is_trusted and places.may_grant(place.folder .. "/hooks", place.owner) then
    local source = { name = file.name, project = place.root, base = file.base, is_added = is_added }
    table.insert(loaded.counts, counted(require("selkie.claude.hooks").add(hooks, source, file.keep), "hook"))
  else
    local changed = file.is_trusted and " A file in .claude/hooks has changed." or ""
    local waiting = file.name .. ": its hooks do not run until you have read them and typed `selkie trust`." .. changed
    if findings.add("needs trust", waiting) then
      selkie.log.warn(waiting)
    end
  end
end

---@param files { path: string, place: selkie.Place }[]
---@param keep fun(off: fun())
function M.load_files(files, keep)
  local all, is_added, are_hooks_off = {}, {}, false
  for _, file in ipairs(files) do
    local loaded = load_file(file.path, file.place, keep)
    all[#all + 1], are_hooks_off = loaded, are_hooks_off or loaded ~= nil and loaded.disables_hooks
  end
  for _, loaded in ipairs(all) do
    if are_hooks_off then
      loaded.counts[#loaded.counts + 1] = loaded.hooks and "hooks off by disableAllHooks"
    else
      add_hooks(loaded, is_added)
    end
    local counts = #loaded.counts > 0 and " (" .. table.concat(loaded.counts, ", ") .. ")" or ""
    findings.add("settings", loaded.file.name .. counts)
  end
end

---A package's hooks. If they cannot be read and one may be a guard, that is an error.
---@param package selkie.Package
---@param keep fun(off: fun())
function M.load_package(package, keep)
  for _, part in ipairs(package.hooks) do
    local ok, settings, text = true, part, ""
    if type(part) == "string" then
      ok, settings = pcall(function()
        text = selkie.fs.text(part)
        return places.decode_json(part, text)
      end)
    end
    if ok and type(settings) == "table" then
      local source =
        { name = "the package " .. package.name, package = package, base = selkie.folders.workspace, is_added = {} }
      require("selkie.claude.hooks").add(settings.hooks or settings, source, keep)
    elseif text:find("PreToolUse") then
      error(("the package %s guards tool calls, and its hooks cannot be read: %s"):format(package.name, settings), 0)
    else
      findings.problem(("the hooks of the package %s cannot be read: %s"):format(package.name, settings))
    end
  end
end

return M
