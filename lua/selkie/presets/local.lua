-- The `local` preset: a model that Selkie downloads and serves itself. If the user gives it a `base_url`, it is
-- their own server.

local layers = require("selkie.models.layers")
local nearby = require("selkie.presets.nearby")

local preset = layers.join(nearby.FIELDS, { name = "local" })

---@param named boolean
---@param provider selkie.Provider
---@return string?
function preset.detect(named, provider)
  return not provider.base_url and require("selkie.llama.weights").offer(named) or nil
end

---@param model string
---@param provider selkie.Provider
---@return table?
function preset.prepare(model, provider)
  return not provider.base_url and require("selkie.llama").start(model, provider.context_window) or nil
end

---@return selkie.ListedModel[]
function preset.models()
  return require("selkie.llama.weights").list()
end

return preset
