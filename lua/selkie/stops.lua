-- Tells the model what the sandbox has kept a command from, and what to do about it.

local has_any = require("selkie.patterns").has_any

local M = {}

local FULL = 'call again with access "full", which asks the user'

---By kind, in the order in which they are told.
local SENTENCES = {
  {
    "read_only",
    'It could not change %s: it ran in a read-only sandbox. To change files, call again with access "write".',
  },
  { "git", 'It could not change %s: git\'s folder is read-only. To let it, call again with unlock [".git"].' },
  { "git_settings", "It could not change %s: git's settings and hooks are read-only. If it must, " .. FULL .. "." },
  { "guarded", "It could not change %s, which one of the user's rules guards. The file tools ask, or say why not." },
  { "protected", "It could not change %s, which the sandbox protects. If it must, " .. FULL .. "." },
  { "large", "It could not change %s, which is too large to be kept for undo. If it must, " .. FULL .. "." },
  { "cache", "It could not write %s. Later commands have package caches of their own, so if it failed, run it again." },
  { "outside", "It could not write %s, outside the workspace. Use $TMPDIR, or " .. FULL .. "." },
  {
    "secret",
    "In the sandbox, secrets read as empty and cannot be changed: %s. "
      .. "If the command needs one, call again with it in unlock, which asks the user.",
  },
  { "hidden", "The sandbox does not show %s. To read it, call again with it in unlock, which asks the user." },
  {
    "direct",
    "It tried to reach %s without the proxy in $HTTPS_PROXY, which is the sandbox's only way out. "
      .. "Have it use the proxy, or "
      .. FULL
      .. ".",
  },
  {
    "offline",
    'It could not reach %s: with read access there is no network. To connect, call again with access "write".',
  },
  { "refused", "A connection was refused: %s." },
  { "unreachable", "The sandbox allowed a connection, but it failed: %s." },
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
  read = 'It ran in a read-only sandbox without network. If that stopped it, call again with access "write" '
    .. '(changes the workspace) or "full" (no sandbox).',
  write = "It ran in a sandbox that can change only the workspace. If that stopped it, " .. FULL .. ".",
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
---@param session selkie.Session? Leaves out the secrets that this session knows of.
---@return string[]
function M.sentences(stops, session)
  local by_kind, sentences = {}, {}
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
    local things = by_kind[entry[1]]
    sentences[#sentences + 1] = things and entry[2]:format(table.concat(things, ", "))
  end
  return sentences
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
  local sentences = M.sentences(ended.stopped, ended.success and not shows_wall and session or nil)
  local text = #sentences == 0 and shows_wall and guess or table.concat(sentences, " ")
  local is_planning = session and session:mode() == "plan"
  return is_planning and text:find('access "write"', 1, true) and PLAN or text
end

return M
