-- From a model's name, or none, to the fields with which it is asked.

local efforts = require("selkie.models.efforts")
local keys = require("selkie.models.keys")
local layers = require("selkie.models.layers")
local registry = require("selkie.models.registry")
local selkie = require("selkie")
local wordings = require("selkie.models.wordings")

local M = {}

---Calls a provider's function, and puts `label` before its error.
---@param label string
---@param fn function?
---@param ... any
---@return any
local function call(label, fn, ...)
  if not fn then
    return nil
  end
  local ok, result = pcall(fn, ...)
  if not ok then
    error(("%s: %s"):format(label, result), 0)
  end
  return result
end

---@param entry selkie.ProviderEntry
---@param named boolean
---@return string?
local function detect(entry, named)
  local own, preset = entry.own, entry.preset
  -- Under a name of its own it would otherwise take over from its preset, whose key it may share.
  if not named and own and preset and own.name ~= preset.name and not own.detect then
    return nil
  end
  local model = call(entry.name, registry.function_of(entry, "detect"), named, registry.fields(entry))
  if model and type(model) ~= "string" then
    error(("%s: detect must give a model's name, not a %s"):format(entry.name, type(model)), 0)
  end
  return model or nil
end

---@param added selkie.Provider[]
---@return selkie.ProviderEntry, string
local function first_usable(added)
  for _, entry in ipairs(registry.all(added)) do
    local model = detect(entry, false)
    if model then
      selkie.log.info(("using %s/%s"):format(entry.name, model))
      return entry, model
    end
  end
  error(
    "no model: set a key such as ANTHROPIC_API_KEY or OPENAI_API_KEY, start Ollama or llama.cpp, "
      .. "or pass `-m local` to run a small model on this machine",
    0
  )
end

---@param added selkie.Provider[]
---@param id string
---@return selkie.ProviderEntry, string
local function by_name(added, id)
  local provider, name = id:match("^([^/]*)/?(.*)$")
  for _, entry in ipairs(registry.all(added)) do
    if entry.name == provider then
      local model = name ~= "" and name or detect(entry, true)
      return entry, model or error(('unknown model "%s": write %s/NAME'):format(id, provider), 0)
    end
  end
  local names = table.concat(registry.names(added), ", ")
  error(('unknown model "%s": write PROVIDER/NAME, where PROVIDER is one of %s'):format(id, names), 0)
end

---@param id string
---@param provider selkie.Provider?
---@param model string
---@param fields table
---@return table?
local function prepare(id, provider, model, fields)
  local changes = call(id, provider and provider.prepare, model, fields)
  if changes and type(changes) ~= "table" then
    error(("%s: prepare must give a table, not a %s"):format(id, type(changes)), 0)
  end
  return changes or nil
end

---Each layer wins over those before it: the preset, what it prepares for this model, the user's fields, and what the
---user's `prepare` gives.
---@param entry selkie.ProviderEntry
---@param model string
---@return table
local function fields_for(entry, model)
  local id, own = entry.name .. "/" .. model, entry.own or {}
  local from_preset = prepare(id, entry.preset, model, registry.fields(entry))
  local fields = layers.join({ quirks = { errors = wordings } }, entry.preset, from_preset, own)
  fields = layers.join(fields, prepare(id, entry.own, model, fields), { name = entry.name })

  if own.efforts == false then
    fields.efforts = {}
  elseif not fields.efforts then
    fields.efforts = efforts.of_api(fields.api or "chat", model, fields.max_tokens)
  elseif not own.efforts and efforts.is_set_in(fields.body or {}) then
    fields.efforts = layers.join(fields.efforts, { default = false })
  end
  return fields
end

---@param added selkie.Provider[]
---@param wanted string?
---@return string name
---@return table fields Plain data.
---@return function? fetch_key
function M.model(added, wanted)
  local entry, model
  if wanted then
    entry, model = by_name(added, wanted)
  else
    entry, model = first_usable(added)
  end
  local fields = fields_for(entry, model)
  local fetch_key = keys.fetcher(fields.api_key)
  if fetch_key then
    fields.api_key, fields.api_key_env = nil, nil
  end
  return model, fields, fetch_key
end

return M
