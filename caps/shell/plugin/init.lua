local running = require("selkie.running")
local selkie = require("selkie")

local TIMEOUT = 120
local MAX_TIMEOUT = 24 * 3600

local tools = {}

---@param args { command: string, timeout: number? }
---@param call selkie.Call
function tools.shell_exec(args, call)
  local argv, options = running.shell(args.command, call, call.limit * 3 // 5)
  options.timeout = args.timeout and args.timeout > 0 and math.min(args.timeout, MAX_TIMEOUT) or TIMEOUT
  function options.on_output(text)
    call:progress(text)
  end
  return running.result(selkie.process.run(argv, options), options.timeout, call.sandbox, call)
end

return require("selkie.plugin")(tools)
