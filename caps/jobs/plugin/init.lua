local line = require("selkie.jobs").line
local running = require("selkie.running")
local selkie = require("selkie")
local stops = require("selkie.stops")

---Bytes kept of each job's output.
local KEPT = 1024 * 1024

local tools = {}

---@param args table
---@param call selkie.Call
function tools.job_start(args, call)
  if (args.command == nil) == ((args.code or args.path) == nil) then
    error("give one of command, code and path", 0)
  end
  local options = {
    name = args.name,
    exclusive = args.exclusive,
    replace = args.replace,
    what = args.command or args.path or args.code,
  }
  return line(selkie.jobs.start(options, function()
    return args.command and selkie.process.start(running.shell(args.command, call, KEPT)) or running.lua(args, KEPT)
  end))
end

function tools.job_list()
  local lines = {}
  for index, job in ipairs(selkie.jobs.list()) do
    lines[index] = line(job)
  end
  return #lines > 0 and table.concat(lines, "\n") or "There are no jobs."
end

---@param args { job: string, cursor: integer?, wait: number? }
---@param call selkie.Call
function tools.job_tail(args, call)
  local deadline = selkie.time.now() + (args.wait or 0)
  while true do
    local output, cursor, job = selkie.jobs.tail(args.job, args.cursor)
    if output ~= "" or not job.running or selkie.time.now() >= deadline then
      local remarks = stops.sentences(job.stopped, job.running and call.session or nil)
      table.insert(remarks, 1, line(job))
      return ("%s\n[cursor %d; %s]"):format(output, cursor, table.concat(remarks, "\n"))
    end
    selkie.sleep(0.02)
  end
end

---@param args { job: string }
function tools.job_stop(args)
  return line(selkie.jobs.stop(args.job))
end

return require("selkie.plugin")(tools)
