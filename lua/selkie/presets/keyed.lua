-- What the presets of hosted providers share: a key in a variable, a default model, and the table of models.

local keys = require("selkie.models.keys")
local known = require("selkie.models.known")

---@alias selkie.FieldsForModel fun(model: string, row: selkie.KnownModel?, provider: selkie.Provider): table?

---Completes a preset.
---@param preset selkie.Provider
---@param default string The model to use when none is named.
---@param for_model selkie.FieldsForModel? Its `row` is nil for a model that is not in the table.
---@return selkie.Provider
return function(preset, default, for_model)
  function preset.detect(named, provider)
    return (named or keys.is_set(provider)) and default or nil
  end

  function preset.prepare(model, provider)
    local row = known.find(preset.name, model)
    local fields = known.fields(row)
    for name, value in pairs(for_model and for_model(model, row, provider) or {}) do
      fields[name] = value
    end
    -- A server at another address may need no key.
    if provider.base_url ~= preset.base_url and not keys.is_set(provider) then
      fields.api_key_env = false
    end
    return fields
  end

  preset.models = preset.models
    or function(provider, all)
      return (all or keys.is_set(provider)) and known.list(preset.name) or {}
    end

  return preset
end
