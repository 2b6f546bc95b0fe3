-- What is hardest for the native module: maps, processes and the confined child, and `destroy` as the state closes.

local selkie = require("selkie")

selkie.fs.write(
  "caps/compute/SKILL.md",
  "---\ndescription: A.\nvisible: true\ntools: [{ name: compute, description: A. }]\n---"
)
selkie.fs.write(
  "caps/compute/plugin/init.lua",
  [[
local selkie = require("selkie")
return {
  execute = function()
    local results = selkie.map({ { "lua_run_script", { code = "print(4)" } }, { "shell_exec", { command = "echo 2" } } }, function(call)
      return selkie.call(table.unpack(call)).output:match("%d")
    end)
    return table.concat(results)
  end,
  destroy = function()
    print(selkie.store:get("answer"))
  end,
}]]
)
selkie.reload()
selkie.store:set("answer", selkie.session():ask("Go").text)
