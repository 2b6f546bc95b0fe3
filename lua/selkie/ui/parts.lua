-- Calls the functions that `selkie.ui` was given. Where one is missing, broken or slow, the built-in one takes over.

local format = require("selkie.ui.format")
local selkie = require("selkie")
local terminal = require("selkie.ui.terminal")

local DEFAULTS = { "theme", "status", "prompt", "tools", "question", "keys" }
local MAX_SECONDS = 0.25
local INSTRUCTIONS_BETWEEN_CHECKS = 10000

---@type table<string, any>, table<string, any>
local defaults, own = {}, {}
---@type integer?
local seen
---@type table<function, boolean>
local broken = setmetatable({}, { __mode = "k" })

---@type table<thread, boolean>
local drawing = setmetatable({}, { __mode = "k" })

local M = {}

---Whether the running code is one of the user's functions that draw.
---@return boolean
function M.is_drawing()
  return drawing[coroutine.running()] == true
end

function M.load_defaults()
  defaults = terminal.set_aside(function()
    for _, name in ipairs(DEFAULTS) do
      local has_loaded, reason = pcall(require, "selkie.ui.default." .. name)
      if not has_loaded then
        selkie.log.warn(reason)
      end
    end
  end)
end

---The parts whose names start with `kind`, by the rest of their names.
---@param kind string
---@return table<string, any>
local function of_kind(kind)
  local found = {}
  for _, parts in ipairs({ defaults, own }) do
    for name, part in pairs(parts) do
      if name:sub(1, #kind + 1) == kind .. " " then
        found[name:sub(#kind + 2)] = part
      end
    end
  end
  return found
end

---Takes in what has been given since the last call.
---@param also_bound string[] Keys that come to Lua in any case.
function M.refresh(also_bound)
  local parts
  parts, seen = terminal.parts(seen)
  if not parts then
    return
  end
  own = parts
  terminal.set_theme(of_kind("style"))
  local keys = { table.unpack(also_bound) }
  for key in pairs(of_kind("key")) do
    keys[#keys + 1] = key
  end
  terminal.bind(keys)
end

---Stops `fn` whether it waits or computes.
---@param fn function
---@param ... any
---@return any
local function call_briefly(fn, ...)
  local arguments, deadline = table.pack(...), selkie.time.now() + MAX_SECONDS
  local function check_time()
    if selkie.time.now() > deadline then
      error("it takes too long", 0)
    end
  end
  return terminal.within(MAX_SECONDS, function()
    drawing[coroutine.running()] = true
    debug.sethook(check_time, "", INSTRUCTIONS_BETWEEN_CHECKS)
    local result = fn(table.unpack(arguments, 1, arguments.n))
    check_time()
    return result
  end)
end

---@param name string
---@param fn function
---@param failure any What it raised, or why its result cannot be drawn.
local function switch_off(name, fn, failure)
  local reason = format.without_place(failure)
  -- Ctrl-C strikes whatever Lua is running.
  if not reason:find("interrupted$") then
    broken[fn] = true
    selkie.log.warn(("selkie.ui.%s is switched off: %s"):format(name, reason))
  end
end

---@param name string
---@param fn function?
---@param check fun(result: any) Raises if the result cannot be drawn.
---@param ... any
---@return any
local function try(name, fn, check, ...)
  if not fn or broken[fn] then
    return nil
  end
  local has_run, result
  if fn == defaults[name] then
    has_run, result = pcall(fn, ...)
  else
    has_run, result = pcall(call_briefly, fn, ...)
  end
  if not has_run then
    switch_off(name, fn, result)
    return nil
  end
  if not result then
    return nil
  end
  local can_be_drawn, reason = pcall(check, result)
  if not can_be_drawn then
    switch_off(name, fn, reason)
    return nil
  end
  return result
end

---What the first of these parts gives that gives anything, the user's before the built-in ones.
---@param names string[]
---@param check fun(result: any)
---@param ... any
---@return any
function M.draw(names, check, ...)
  for _, parts in ipairs({ own, defaults }) do
    for _, name in ipairs(names) do
      local result = try(name, parts[name], check, ...)
      if result then
        return result
      end
    end
  end
end

---Runs a key's action. One that returns false leaves the key to the built-in action, and then to the line editor.
---@param key string
---@param editor selkie.Editor
---@return boolean was_taken
function M.press(key, editor)
  for _, parts in ipairs({ own, defaults }) do
    local action = parts["key " .. key]
    if action then
      -- If it fails, the built-in action is next, so that a broken Enter can still send /reload.
      local is_fine, result = pcall(action, editor)
      if not is_fine then
        selkie.log.error(result)
      elseif result ~= false then
        return true
      end
      if not is_fine and (parts == defaults or not defaults["key " .. key]) then
        return true
      end
    end
  end
  return false
end

return M
