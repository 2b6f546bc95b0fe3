-- For init.lua: keeps the model out of lock files, and tokens out of what it reads.

local selkie = require("selkie")

selkie.on("tool_call", function(call)
  if (call.name == "write_file" or call.name == "edit_file") and call.args.path:find("%.lock$") then
    return { block = "lock files are generated; run the package manager" }
  end
end)

selkie.on("tool_result", function(result)
  return { output = result.output:gsub("ghp_%w+", "[a GitHub token]") }
end)
