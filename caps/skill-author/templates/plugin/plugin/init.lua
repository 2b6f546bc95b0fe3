local M = { name = "my-skill", tools = { "my_tool" } }

---@type selkie.Store
local store

---@param ctx selkie.PluginContext
function M.init(ctx)
  store = ctx.store
end

---@param _tool string
---@param args { word: string }
---@return selkie.ToolResult
function M.execute(_tool, args)
  local count = store:update(args.word, function(old)
    return (old or 0) + 1
  end)
  return { success = true, output = ("%s: %d"):format(args.word, count) }
end

function M.destroy() end

return M
