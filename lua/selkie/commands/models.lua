-- The commands for the model, its effort and its cost.

local define = require("selkie.commands.define")
local format = require("selkie.ui.format")
local lists = require("selkie.lists")
local selkie = require("selkie")

local command = define.command

command("model", "show or change the model: /model [PROVIDER/NAME]", function(name, session)
  return session:model(name ~= "" and name or nil)
    or "No model is named; the first key or local server found will serve."
end, function(text)
  return lists.map(text == "" and selkie.models() or {}, function(model)
    return model.id
  end)
end)

---@param model selkie.ListedModel
---@return selkie.PickItem
local function item_of(model)
  local facts = { model.context_window and format.tokens(model.context_window) }
  facts[#facts + 1] = model.prices and ("$%.4g in, $%.4g out"):format(model.prices.input, model.prices.output)
  return { label = model.id, detail = table.concat(facts, " · ") }
end

command("models", "pick one of the models within reach: /models [words]", function(query, session)
  local models = selkie.models(query)
  if #models == 0 then
    return "No model matches."
  elseif not define.can_pick() then
    return require("selkie.models.listing").format(models)
  end
  local _, index = selkie.ui.pick(lists.map(models, item_of), { title = "Model" })
  return index and session:model(models[index].id)
end)

command("effort", "how hard the model thinks: /effort [LEVEL]", function(name, session)
  return session:effort(name ~= "" and name or nil)
end, function()
  return { "default", "off", "low", "medium", "high", "max" }
end).at_once =
  true

command("usage", "show the session's tokens and cost", function(_, session)
  local usage = session:usage()
  return ("%d tokens in, %d of them cached%s; %d out%s\nContext: %d tokens%s"):format(
    usage.input_tokens,
    usage.cached_tokens,
    usage.cache_write_tokens > 0 and (" and %d written to the cache"):format(usage.cache_write_tokens) or "",
    usage.output_tokens,
    usage.cost and ("; $%.4f"):format(usage.cost) or "",
    usage.context,
    usage.window and " of " .. usage.window or ""
  )
end).at_once =
  true
