local running = require("selkie.running")
local selkie = require("selkie")

local TIMEOUT = 120
local MAX_TIMEOUT = 24 * 3600

local CD_NOTE = "[cd does not last: the next command starts in the workspace again. Write cd FOLDER && COMMAND.]"

local tools = {}

---Whether the command changes its folder and then does nothing there but look around.
---@param command string
---@return boolean
local function ends_with_cd(command)
  local rest = (";" .. command:sub(-1000)):match("^.*[;&\n]%s*cd%s+[^;&|\n]+(.*)$")
  return rest ~= nil and not rest:gsub("%f[%w]pwd%f[%W]", ""):gsub("%f[%w]ls%f[%W]", ""):find("[^;&%s]")
end

---@param args { command: string, timeout: number? }
---@param call selkie.Call
function tools.shell_exec(args, call)
  local argv, options = running.shell(args.command, call, running.kept(call))
  options.timeout = args.timeout and args.timeout > 0 and math.min(args.timeout, MAX_TIMEOUT) or TIMEOUT
  function options.on_output(text)
    call:progress(text)
  end
  local result = running.result(selkie.process.run(argv, options), options.timeout, call.sandbox, call)
  if result.success and not call.whole and ends_with_cd(args.command) then
    result.output = result.output .. CD_NOTE
  end
  return result
end

return require("selkie.plugin")(tools)
