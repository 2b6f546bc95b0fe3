-- Runs in stock Lua 5.4 once the rock is installed:  SELKIE_MODEL=ollama/qwen3 lua5.4 stock.lua

local selkie = require("selkie")

selkie.tool({
  name = "lua_version",
  description = "The version of Lua that the host program runs.",
  run = function()
    return _VERSION
  end,
})

print(selkie.session():ask("Which Lua is this?").text)
