-- Tells the retry rule when a plugin changes something through Lua's own io and os.

---@type fun()
local changed = ...

---@param library table?
---@param name string
---@param changes? fun(...): any Whether a call with these arguments changes anything. The default is always.
local function watch(library, name, changes)
  local original = library and library[name]
  if library and original then
    library[name] = function(...)
      if not changes or changes(...) then
        changed()
      end
      return original(...)
    end
  end
end

for _, name in ipairs({ "execute", "remove", "rename" }) do
  watch(os, name)
end
watch(io, "popen")
watch(io, "open", function(_, mode)
  return type(mode) == "string" and mode:find("[wa+]")
end)
watch(io, "output", function(file)
  return type(file) == "string"
end)
watch(io, "write", function()
  return io.output() ~= io.stdout
end)
watch(io and getmetatable(io.stdout).__index, "write", function(file)
  return file ~= io.stdout and file ~= io.stderr
end)
