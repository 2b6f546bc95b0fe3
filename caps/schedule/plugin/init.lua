local schedule = require("selkie.schedule")
local selkie = require("selkie")

local when = schedule.when

local tools = {}

---@param args table
---@param call selkie.Call
function tools.schedule_add(args, call)
  local job = {
    name = args.name,
    at = args.at,
    every = args.every,
    cron = args.cron,
    prompt = args.prompt,
    tool = args.tool,
    args = args.args,
  }
  if args.script and (args.tool or args.prompt) then
    error("a job needs exactly one of prompt, script, tool", 0)
  elseif args.script then
    -- The model's script is not trusted, so it runs confined.
    job.tool, job.args = "lua_run_script", { path = selkie.fs.resolve(args.script), args = args.args }
  end
  if args.at and selkie.time.parse(args.at) < selkie.time.now() then
    error(("%s is in the past; it is now %s"):format(args.at, when(selkie.time.now())), 0)
  end
  job.workspace = selkie.folders.workspace
  for _, other in ipairs(selkie.schedule.list()) do
    if other.name == job.name and other.workspace ~= job.workspace then
      error(("another folder has a job named %q; choose another name"):format(job.name), 0)
    end
  end
  job.model = args.prompt and call.session and call.session:model() or nil
  return ("%s is due at %s, if `selkie daemon` is running."):format(args.name, when(selkie.schedule.add(job).due))
end

function tools.schedule_list()
  -- What a job found in another folder is not this conversation's to read.
  local lines = schedule.describe(selkie.folders.workspace)
  table.insert(lines, 1, "It is " .. when(selkie.time.now()) .. ".")
  return table.concat(lines, "\n")
end

---@param args { name: string }
function tools.schedule_remove(args)
  return selkie.schedule.remove(args.name) and "Removed." or nil, ("there is no job %q"):format(args.name)
end

return require("selkie.plugin")(tools)
