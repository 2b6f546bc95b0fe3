-- The user's providers together with the presets.

local layers = require("selkie.models.layers")

---A provider of the user's, a preset, or the one laid over the other.
---@class selkie.ProviderEntry
---@field name string
---@field own? selkie.Provider
---@field preset? selkie.Provider

local M = {}

---@return selkie.Provider[]
local function presets()
  return (require("selkie.providers"))
end

---The preset that a provider extends.
---@param own table
---@return selkie.Provider?
function M.preset_of(own)
  if own.extends == false then
    return nil
  end
  for _, preset in ipairs(presets()) do
    if preset.name == (own.extends or own.name) then
      return preset
    end
  end
end

---All of them, in the order of detection: the user's first, but an extended preset keeps its place.
---@param added selkie.Provider[]
---@return selkie.ProviderEntry[]
function M.all(added)
  local entries, extended, is_listed = {}, {}, {}
  for _, own in ipairs(added) do
    local entry = { name = own.name, own = own, preset = M.preset_of(own) }
    local keeps_place = entry.preset ~= nil and entry.preset.name == own.name and not own.detect
    if keeps_place then
      extended[own.name] = entry
    else
      entries[#entries + 1], is_listed[own.name] = entry, true
    end
  end
  for _, preset in ipairs(presets()) do
    if not is_listed[preset.name] then
      entries[#entries + 1] = extended[preset.name] or { name = preset.name, preset = preset }
    end
  end
  return entries
end

---@param added selkie.Provider[]
---@return string[]
function M.names(added)
  local names = {}
  for index, entry in ipairs(M.all(added)) do
    names[index] = entry.name
  end
  return names
end

---Its fields before any `prepare`.
---@param entry selkie.ProviderEntry
---@return selkie.Provider
function M.fields(entry)
  return layers.join(entry.preset, entry.own)
end

---The user's function of this name, or else the preset's.
---@param entry selkie.ProviderEntry
---@param name "detect"|"models"
---@return function?
function M.function_of(entry, name)
  if entry.own and entry.own[name] ~= nil then
    return entry.own[name] or nil
  end
  return entry.preset and entry.preset[name]
end

return M
