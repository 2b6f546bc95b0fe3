-- `selkie models`: the models that the user can reach.

local registry = require("selkie.models.registry")
local selkie = require("selkie")
local server = require("selkie.models.server")

local ABILITIES = { "tools", "images", "reasoning" }

local M = {}

---@param entry selkie.ProviderEntry
---@param all boolean
---@return selkie.ListedModel[]
local function models_of(entry, all)
  local own, list, provider = entry.own or {}, registry.function_of(entry, "models"), registry.fields(entry)
  local models = {}
  for index, model in ipairs(list and list(provider, all) or server.names(provider)) do
    models[index] = {
      id = entry.name .. "/" .. model.name,
      name = model.name,
      context_window = own.context_window or model.context_window,
      max_tokens = own.max_tokens or model.max_tokens,
      prices = own.prices or model.prices,
      tools = model.tools,
      images = model.images,
      reasoning = model.reasoning,
    }
  end
  return models
end

---Whether each word is a part of the model's id, or one of its abilities.
---@param model selkie.ListedModel
---@param query string
---@return boolean
local function matches(model, query)
  for word in query:lower():gmatch("%S+") do
    if model[word] ~= true and not model.id:lower():find(word, 1, true) then
      return false
    end
  end
  return true
end

---@param added selkie.Provider[]
---@param query string
---@param all boolean
---@return selkie.ListedModel[]
function M.list(added, query, all)
  local entries, found = registry.all(added), selkie.json.array()
  local lists, errors = selkie.map(entries, function(entry)
    local models, detect = models_of(entry, all), registry.function_of(entry, "detect")
    -- A provider that is asked for by name says why it has none, or waits for its server to load one.
    if #models == 0 and query == entry.name and detect then
      detect(true, registry.fields(entry))
      models = models_of(entry, all)
    end
    return models
  end, { on_error = "collect", limit = 32 })
  for index, entry in ipairs(entries) do
    if errors and errors[index] then
      selkie.log.warn(("cannot list the models of %s: %s"):format(entry.name, errors[index]))
    end
    for _, model in ipairs(lists[index] or {}) do
      if matches(model, query) then
        found[#found + 1] = model
      end
    end
  end
  return found
end

---@param count integer?
---@return string
local function tokens(count)
  if not count then
    return "-"
  end
  return count >= 999500 and ("%.3gM"):format(count / 1e6) or ("%.0fk"):format(count / 1e3)
end

---@param price number?
---@return string
local function dollars(price)
  return price and ("%.4g"):format(price) or "-"
end

---@param models selkie.ListedModel[]
---@return string
function M.format(models)
  local width = #"MODEL"
  for _, model in ipairs(models) do
    width = math.max(width, #model.id)
  end
  ---@param id string
  ---@param ... string
  ---@return string
  local function line(id, ...)
    return ((id .. (" "):rep(width - #id) .. ("  %6s %6s %7s %7s %7s %7s  %s"):format(...)):gsub(" +$", ""))
  end
  local lines = { line("MODEL", "WINDOW", "OUTPUT", "$ IN", "$ READ", "$ WRITE", "$ OUT", "ABILITIES") }
  for _, model in ipairs(models) do
    local prices, abilities = model.prices or {}, {}
    for _, ability in ipairs(ABILITIES) do
      abilities[#abilities + 1] = model[ability] and ability or nil
    end
    lines[#lines + 1] = line(
      model.id,
      tokens(model.context_window),
      tokens(model.max_tokens),
      dollars(prices.input),
      dollars(prices.cached),
      dollars(prices.cache_write),
      dollars(prices.output),
      table.concat(abilities, " ")
    )
  end
  return table.concat(lines, "\n") .. "\nPrices are for a million tokens. READ and WRITE are those of the cache."
end

return M
