-- `selkie.jobs`: processes that run in the background, under names.

local MAX_RUNNING = 32
local MAX_KEPT = 100

---@type { id: string, name: string?, group: string?, what: string, process: selkie.Process }[]
local jobs = {}
local started = 0
---The options of the jobs that are being launched, which takes a wait.
---@type table<selkie.JobOptions, boolean>
local launching = {}

local M = {}

---@param job table
---@return selkie.Job
local function describe(job)
  local status = job.process:status()
  return {
    id = job.id,
    name = job.name,
    what = job.what,
    running = status == nil,
    status = status,
    stopped = job.process:stopped(),
  }
end

---The job of that id, or the latest of that name.
---@param wanted string
---@return table
local function find(wanted)
  for index = #jobs, 1, -1 do
    if jobs[index].id == wanted or jobs[index].name == wanted then
      return jobs[index]
    end
  end
  error(("there is no job %q"):format(wanted), 0)
end

---@param options selkie.JobOptions
---@param name string?
---@param group string?
---@return boolean
local function are_rivals(options, name, group)
  return name ~= nil and name == options.name or group ~= nil and group == options.exclusive
end

---@param options selkie.JobOptions
---@return table[] running, table? rival
local function survey(options)
  local running, rival = {}, nil
  for _, job in ipairs(jobs) do
    if not job.process:status() then
      running[#running + 1] = job
      rival = are_rivals(options, job.name, job.group) and job or rival
    end
  end
  return running, rival
end

---@param options selkie.JobOptions
---@param launch fun(): selkie.Process
---@return selkie.Job
function M.start(options, launch)
  for other in pairs(launching) do
    if are_rivals(options, other.name, other.exclusive) then
      error(("job %s is being started"):format(other.name or other.exclusive), 0)
    end
  end
  local claim = { name = options.name, exclusive = options.exclusive }
  launching[claim] = true
  local _launched <close> = setmetatable({}, {
    __close = function()
      launching[claim] = nil
    end,
  })
  local running, rival = survey(options)
  while rival do
    if not options.replace then
      error(("job %s is still running; stop it, or start with replace"):format(rival.name or rival.id), 0)
    end
    M.stop(rival.id)
    running, rival = survey(options)
  end
  local count = #running
  for _ in pairs(launching) do
    count = count + 1
  end
  if count > MAX_RUNNING then
    error(("%d jobs are running already"):format(count - 1), 0)
  end
  jobs = #jobs < MAX_KEPT and jobs or running
  local process = launch()
  started = started + 1
  jobs[#jobs + 1] = {
    id = "job" .. started,
    name = options.name,
    group = options.exclusive,
    what = options.what or "",
    process = process,
  }
  return describe(jobs[#jobs])
end

---@return selkie.Job[]
function M.list()
  local list = {}
  for index, job in ipairs(jobs) do
    list[index] = describe(job)
  end
  return list
end

---@param wanted string
---@param cursor integer?
---@return string output, integer cursor, selkie.Job job
function M.tail(wanted, cursor)
  local job = find(wanted)
  local output, next_cursor = job.process:read(cursor)
  return output, next_cursor, describe(job)
end

---@param wanted string
---@return selkie.Job
function M.stop(wanted)
  local job = find(wanted)
  job.process:stop()
  job.process:wait()
  return describe(job)
end

---A job in one line.
---@param job selkie.Job
---@return string
function M.line(job)
  local state = job.running and "running" or "ended with status " .. job.status
  return ("%s%s %s: %s"):format(
    job.id,
    job.name and " (" .. job.name .. ")" or "",
    state,
    (job.what:gsub("%s+", " "):sub(1, 100))
  )
end

return M
