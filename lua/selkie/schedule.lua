-- `selkie.schedule`: jobs kept in the store, and the loop that runs them when they are due.

local selkie = require("selkie")

local VERSION = 1
local KEPT_RESULTS = 5
local RESULT_BYTES = 4000
local TIMEOUT = 3600
local POLL = 0.25
---Seconds between two tries while the store fails, as on a full disk.
local RETRY = 1

local store = selkie.store:open("schedule")
---Written at each change, so that a waiting daemon need not open the store to notice one.
local stamp = selkie.folders.data .. "/schedule.stamp"

local M = {}

---@param job table
---@param fields string[]
---@return string?
local function only_one(job, fields)
  local found = {}
  for _, field in ipairs(fields) do
    found[#found + 1] = job[field] ~= nil and field or nil
  end
  return #found == 1 and found[1] or error("a job needs exactly one of " .. table.concat(fields, ", "), 0)
end

---When a job is next due after `now`. However many times were missed, none of them is made up for twice.
---@param job selkie.ScheduledJob
---@param now number
---@return number?
local function next_time(job, now)
  if job.every then
    local last = job.due or now
    return last + job.every * (math.floor((now - last) / job.every) + 1)
  end
  return job.cron and selkie.time.next(job.cron, now, job.zone)
end

---@param job selkie.ScheduledJob
---@return table
local function settings(job)
  local copy = selkie.json.decode(selkie.json.encode(job))
  copy.due, copy.results = nil, nil
  return copy
end

---@param folder string
---@return boolean
local function is_here(folder)
  return (folder .. "/"):find(selkie.folders.project[1] .. "/", 1, true) == 1
end

local function touch()
  selkie.fs.write(stamp, tostring(selkie.time.now()))
end

---@param given selkie.ScheduledJob
---@return selkie.ScheduledJob
function M.add(given)
  if type(given) ~= "table" or type(given.name) ~= "string" then
    error("bad argument 'name' to selkie.schedule.add: expected a string", 2)
  end
  local job, now = settings(given), selkie.time.now()
  only_one(job, { "prompt", "script", "tool", "event" })
  if only_one(job, { "at", "every", "cron" }) == "every" and not (type(job.every) == "number" and job.every >= 1) then
    error("bad argument 'every' to selkie.schedule.add: expected seconds, 1 or more", 2)
  end
  job.version, job.script = VERSION, job.script and selkie.fs.resolve(job.script)
  local at = type(job.at) == "string" and selkie.time.parse(job.at, job.zone) or job.at
  local due, changed = at or next_time(job, now), false
  local kept = store:update(job.name, function(old)
    -- init.lua adds the same job at each start, in any folder. That must not move it, put it off or run it anew.
    job.workspace = given.workspace and selkie.fs.resolve(given.workspace)
      or old and old.workspace
      or selkie.folders.workspace
    changed = not old or selkie.json.encode(settings(old)) ~= selkie.json.encode(settings(job))
    if changed and old and not given.workspace and not is_here(old.workspace) then
      local advice = "choose another name, or give its workspace"
      selkie.log.warn(("job %q runs in %s and stays as it is; %s"):format(job.name, old.workspace, advice))
      changed = false
    end
    job.due, job.results = due, selkie.json.array()
    return changed and job or old
  end)
  if changed then
    touch()
    for _, path in ipairs({ kept.workspace, kept.script }) do
      if not selkie.fs.stat(path) then
        selkie.log.warn(("job %q needs %s, which does not exist"):format(job.name, path))
      end
    end
  end
  return kept
end

---@return selkie.ScheduledJob[]
function M.list()
  local jobs = selkie.json.array()
  for _, job in pairs(store:list()) do
    jobs[#jobs + 1] = job
  end
  table.sort(jobs, function(a, b)
    return a.name < b.name
  end)
  return jobs
end

---@param name string
---@return boolean existed
function M.remove(name)
  local existed = store:get(name) ~= nil
  store:delete(name)
  touch()
  return existed
end

---@param time number?
---@return string
function M.when(time)
  return time and os.date("%Y-%m-%d %H:%M:%S %Z", math.floor(time)) --[[@as string]] or "never"
end

---A line for each job, and one for each of its last results.
---@param workspace string? Only the jobs of this folder show their results.
---@return string[]
function M.describe(workspace)
  local lines = {}
  for _, job in ipairs(M.list()) do
    lines[#lines + 1] = ("%s, next %s (%s, in %s): %s"):format(
      job.name,
      M.when(job.due),
      job.cron or job.every and ("every %.10g s"):format(job.every) or "once",
      job.workspace,
      job.prompt or job.script or job.tool or job.event
    )
    for _, result in ipairs((not workspace or job.workspace == workspace) and job.results or {}) do
      local outcome = result.success and "ran" or "failed"
      lines[#lines + 1] = ("  %s %s: %s"):format(M.when(result.time), outcome, selkie.text.clip(result.output, 500))
    end
  end
  return lines
end

---Runs a job in a Selkie of its own, in the job's folder, with nobody to ask.
---@param job selkie.ScheduledJob
---@param command string[]
---@return boolean, string
local function perform(job, command)
  if job.event then
    return true, selkie.emit(job.event, job.args) .. " handlers"
  end
  local argv = { table.unpack(command) }
  local task = job.prompt and { "-p" }
    or job.script and { "run", job.script, table.unpack(job.args or {}) }
    or { "call", job.tool, "-" }
  table.move(task, 1, #task, #argv + 1, argv)
  local ended = selkie.process.run(argv, {
    cwd = job.workspace,
    stdin = job.prompt or job.tool and selkie.json.encode(job.args or {}),
    env = { SELKIE_MODEL = job.model },
    timeout = job.timeout or TIMEOUT,
    limit = RESULT_BYTES,
  })
  return ended.success,
    ended.stdout .. (ended.success and "" or ended.stderr) .. (ended.timed_out and "timed out" or "")
end

---Moves a job's time on before it runs, so that a crash cannot make it run twice.
---@param job selkie.ScheduledJob
---@return boolean claimed False if it has been changed or removed meanwhile.
local function claim(job)
  local claimed = false
  store:update(job.name, function(now)
    claimed = now ~= nil and now.due == job.due
    if claimed then
      now.due = next_time(now, selkie.time.now())
    end
    return now
  end)
  return claimed
end

---@param job selkie.ScheduledJob
---@param command string[]
---@return table result
local function run_claimed(job, command)
  -- The daemon and `selkie schedule run` may both want it.
  local _alone <close> = selkie.fs.lock(("%s/locks/job-%s"):format(selkie.folders.data, selkie.text.digest(job.name)))
  local began = selkie.time.now()
  local ok, success, output = pcall(perform, job, command)
  local result = {
    time = began,
    success = ok and success,
    output = selkie.text.clip(ok and output or tostring(success), RESULT_BYTES),
  }
  return result
end

---@param name string
---@param result table
local function keep_result(name, result)
  store:update(name, function(now)
    if now then
      table.insert(now.results, 1, result)
      now.results[KEPT_RESULTS + 1] = nil
    end
    return now
  end)
end

---Calls `work` until it succeeds, and warns of its first failure.
---@generic T
---@param work fun(...): T
---@return T
local function persist(work, ...)
  local ok, result = pcall(work, ...)
  if not ok then
    selkie.log.warn(result, "(trying again)")
  end
  while not ok do
    selkie.sleep(RETRY)
    ok, result = pcall(work, ...)
  end
  return result
end

---@param job selkie.ScheduledJob
---@param command string[]
local function run_one(job, command)
  if persist(claim, job) then
    local result = run_claimed(job, command)
    local outcome = result.success and "ran" or "failed: " .. result.output
    selkie.log.info(("%s %s %s"):format(os.date("%F %T"), job.name, outcome))
    persist(keep_result, job.name, result)
  end
end

---Runs a job at once, and leaves its schedule as it is.
---@param name string
---@param command string[] How to start Selkie.
---@param model string? If the job names none.
---@return boolean success
---@return string output
function M.run_now(name, command, model)
  local job = store:get(name) or error(("there is no job %q"):format(name), 0)
  job.model = job.model or model
  local result = run_claimed(job, command)
  keep_result(name, result)
  return result.success, result.output
end

---@param command string[] How to start Selkie.
---@param model string? For the jobs that name none.
function M.run(command, model)
  local jobs, running, seen = nil, {}, nil
  while true do
    local changed = selkie.fs.stat(stamp) and selkie.fs.read(stamp)
    for name, task in pairs(running) do
      if task:done() then
        running[name], jobs = nil, nil
      end
    end
    if not jobs or changed ~= seen then
      jobs, seen = persist(M.list), changed
    end
    for _, job in ipairs(jobs) do
      if job.due and job.due <= selkie.time.now() and not running[job.name] then
        job.model = job.model or model
        running[job.name] = selkie.spawn(run_one, job, command)
      end
    end
    selkie.sleep(POLL)
  end
end

return M
