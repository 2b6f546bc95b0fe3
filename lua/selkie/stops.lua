-- Tells the model what the sandbox has kept a command from, and what to do about it.

local has_any = require("selkie.patterns").has_any

local M = {}

local FULL = 'call again with access "full", which asks the user'

---By kind, in the order in which they are told. `advises_write` marks advice that plan mode cannot follow.
local SENTENCES = {
  {
    kind = "read_only",
    text = 'It could not change %s: it ran in a read-only sandbox. To change files, call again with access "write".',
    advises_write = true,
  },
  {
    kind = "git",
    text = 'It could not change %s: git\'s folder is read-only. To let it, call again with unlock [".git"].',
  },
  {
    kind = "git_settings",
    text = "It could not change %s: git's settings and hooks are read-only. If it must, " .. FULL .. ".",
  },
  {
    kind = "guarded",
    text = "It could not change %s, which one of the user's rules guards. The file tools ask, or say why not.",
  },
  { kind = "protected", text = "It could not change %s, which the sandbox protects. If it must, " .. FULL .. "." },
  {
    kind = "large",
    text = "It could not change %s, which is too large to be kept for undo. If it must, " .. FULL .. ".",
  },
  {
    kind = "cache",
    text = "It could not write %s. Later commands have package caches of their own, so if it failed, run it again.",
  },
  { kind = "outside", text = "It could not write %s, outside the workspace. Use $TMPDIR, or " .. FULL .. "." },
  {
    kind = "secret",
    text = "In the sandbox, secrets read as empty and cannot be changed: %s. "
      .. "If the command needs one, call again with it in unlock, which asks the user.",
  },
  {
    kind = "hidden",
    text = "The sandbox does not show %s. To read it, call again with it in unlock, which asks the user.",
  },
  {
    kind = "direct",
    text = "It tried to reach %s without the proxy in $HTTPS_PROXY, which is the sandbox's only way out. "
      .. "Have it use the proxy, or "
      .. FULL
      .. ".",
  },
  {
    kind = "offline",
    text = 'It could not reach %s: with read access there is no network. To connect, call again with access "write".',
    advises_write = true,
  },
  { kind = "refused", text = "A connection was refused: %s." },
  { kind = "unreachable", text = "The sandbox allowed a connection, but it failed: %s." },
}

---What a command prints when it has hit a wall that the sandbox did not report.
local SIGNS = { "permission denied", "not permitted", "read%-only file", "not resolve", "name resolution" }

---What git prints when it lacks the user's keys.
local NO_KEYS = {
  "could not read username",
  "could not read password",
  "publickey",
  "failed to sign",
  "write commit object",
  "ssh: ",
}

local PLAN = "In plan mode commands only read, and have no network."

local GUESSES = {
  read = {
    text = 'It ran in a read-only sandbox without network. If that stopped it, call again with access "write" '
      .. '(changes the workspace) or "full" (no sandbox).',
    advises_write = true,
  },
  write = { text = "It ran in a sandbox that can change only the workspace. If that stopped it, " .. FULL .. "." },
}

---By session, the secrets that it has been told of.
---@type table<selkie.Session, table<string, boolean>>
local told = setmetatable({}, { __mode = "k" })

---For a command that succeeded. Every search and many test runs open `.env`, and once is enough to say so.
---`git status` tries to refresh the index, and does as well without.
---@param stop selkie.Stop
---@param session selkie.Session?
---@return boolean
local function is_old_news(stop, session)
  if stop.kind ~= "secret" or not session then
    return session ~= nil and stop.what:find("index%.lock$") ~= nil
  end
  told[session] = told[session] or {}
  local was_told = told[session][stop.what] == true
  told[session][stop.what] = true
  return was_told
end

---@param stops selkie.Stop[]
---@param session selkie.Session?
---@return string[] sentences
---@return boolean advises_write
local function describe(stops, session)
  local by_kind, sentences, advises_write = {}, {}, false
  for _, stop in ipairs(stops) do
    if not is_old_news(stop, session) then
      by_kind[stop.kind] = by_kind[stop.kind] or {}
      table.insert(by_kind[stop.kind], stop.what)
    end
  end
  if by_kind.cache then
    -- The rest of what a package manager writes goes with its cache.
    by_kind.outside = nil
  end
  for _, entry in ipairs(SENTENCES) do
    local things = by_kind[entry.kind]
    if things then
      sentences[#sentences + 1] = entry.text:format(table.concat(things, ", "))
      advises_write = advises_write or entry.advises_write == true
    end
  end
  return sentences, advises_write
end

---@param stops selkie.Stop[]
---@param session selkie.Session? Leaves out the secrets that this session knows of.
---@return string[]
function M.sentences(stops, session)
  return (describe(stops, session))
end

---@param ended selkie.Ended
---@param sandbox string?
---@param session selkie.Session?
---@return string text It is empty if nothing was stopped.
function M.explain(ended, sandbox, session)
  local output, guess = ended.stdout:sub(-4000):lower(), GUESSES[sandbox]
  if not guess then
    return ""
  elseif output:find("fatal: ") and has_any(output, NO_KEYS) then
    return "The sandbox hides the user's keys and passwords. To use them, " .. FULL .. "."
  end
  local shows_wall = has_any(output, SIGNS)
  local went_well = ended.success and not shows_wall
  local sentences, advises_write = describe(ended.stopped, went_well and session or nil)
  if #sentences == 0 and shows_wall then
    sentences, advises_write = { guess.text }, guess.advises_write == true
  end
  local is_planning = session and session:mode() == "plan"
  if is_planning and advises_write then
    return PLAN
  end
  return table.concat(sentences, " ")
end

return M
