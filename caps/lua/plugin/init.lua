local running = require("selkie.running")

local TIMEOUT = 30
local MAX_TIMEOUT = 3600

local tools = {}

---@param args { code: string?, path: string?, args: table?, timeout: number? }
---@param call selkie.Call
function tools.lua_run_script(args, call)
  local timeout = math.min(args.timeout and args.timeout > 0 and args.timeout or TIMEOUT, MAX_TIMEOUT)
  local script <close> = running.lua(args, running.kept(call))
  local ended = script:wait({
    timeout = timeout,
    on_output = function(text)
      call:progress(text)
    end,
  })
  if ended.status == 1 then
    -- Its error is the last thing that it printed.
    local last = ended.stdout:sub(1, -2):match("^.*\n()") or 1
    return { success = false, output = ended.stdout:sub(1, last - 1), error = ended.stdout:sub(last, -2) }
  end
  return running.result(ended, timeout, nil, call)
end

return require("selkie.plugin")(tools)
