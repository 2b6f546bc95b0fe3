-- `selkie daemon`: runs the schedule, and turns webhook requests into events.

local selkie = require("selkie")

local M = {}

---@param port integer
local function listen(port)
  local token = os.getenv("SELKIE_WEBHOOK_TOKEN") or ""
  if #token < 16 then
    error("a webhook needs a secret of 16 characters or more in SELKIE_WEBHOOK_TOKEN", 0)
  end
  -- Digests are compared, so the time that takes tells nothing of the token.
  local expected = selkie.text.digest("Bearer " .. token)
  local server = selkie.http.serve(port, function(request)
    if selkie.text.digest(request.headers.authorization or "") ~= expected then
      return { status = 401 }
    elseif request.method ~= "POST" then
      return { status = 405 }
    end
    local ok, payload = pcall(selkie.json.decode, request.body == "" and "{}" or request.body)
    if not ok then
      return { status = 400, body = payload }
    end
    selkie.spawn(selkie.emit, request.path:sub(2), payload)
    return { status = 202 }
  end)
  selkie.log.info("listening on " .. server.url)
end

---@param command string[] How to start Selkie.
---@param options { webhook: integer?, model: string? }
function M.run(command, options)
  if options.webhook then
    listen(options.webhook)
  end
  selkie.log.info(("the daemon is running, with %d jobs"):format(#selkie.schedule.list()))
  selkie.schedule.run(command, options.model)
end

return M
