-- The browser's part in a login: opens the server's page, and takes the answer on a loopback port.

local selkie = require("selkie")

local M = {}

local PATIENCE = 300

---The address has been shown too, so a machine without a browser loses nothing.
---@param url string
function M.open_browser(url)
  if not url:find("^https?://") then
    error(("the server names %q, which is no web page"):format(url), 0)
  end
  local argv = selkie.text.words(os.getenv("BROWSER") or "") or {}
  argv[1] = argv[1] or selkie.platform == "macos" and "open" or "xdg-open"
  argv[#argv + 1] = url
  -- Selkie ends its processes when it ends, and this one may become the user's browser.
  if selkie.process.which("setsid") then
    argv = { "setsid", "--fork", "--wait", table.unpack(argv) }
  end
  pcall(selkie.process.start, argv)
end

---@param name string
---@param url string
---@param oauth table
function M.run(name, url, oauth)
  ---@type selkie.Authorization?
  local authorization
  local outcome
  local listener <close> = selkie.http.serve(math.tointeger(tonumber(oauth.callbackPort) or 0) or 0, function(request)
    local state = ("&" .. request.query):match("&state=([^&]+)")
    -- Any page can make a browser call this port, so only the answer to our own request counts.
    if not authorization or outcome or not state or state ~= authorization.url:match("[?&]state=([^&]+)") then
      return { status = 404 }
    end
    local ok, reason = pcall(authorization.finish, authorization, "http://localhost/callback?" .. request.query)
    local refusal = ("&" .. request.query):match("&error=([%w_]+)")
    local detail = ("&" .. request.query):match("&error_description=([^&]+)")
    refusal = refusal and detail and ("%s (%s)"):format(refusal, detail:gsub("%+", " "):gsub("%%20", " ")) or refusal
    outcome = { ok = ok, reason = refusal and "the login was refused: " .. refusal or reason }
    local body = ok and "Selkie is logged in. You can close this page." or "The login failed. Selkie says why."
    return { headers = { ["content-type"] = "text/plain" }, body = body }
  end)
  authorization = selkie.mcp.authorize({
    url = url,
    -- A client that was registered by hand has this form of address in Claude Code's instructions.
    redirect = ("http://%s:%d/callback"):format(oauth.callbackPort and "localhost" or "127.0.0.1", listener.port),
    client_id = oauth.clientId,
    client_secret = oauth.clientSecret,
    scope = type(oauth.scopes) == "table" and table.concat(oauth.scopes, " ") or oauth.scopes,
  })
  M.open_browser(authorization.url)
  selkie.log.info(("To log in to %s, open this page in a browser on this machine:\n%s"):format(name, authorization.url))
  local deadline = selkie.time.now() + PATIENCE
  repeat
    -- The pause after the answer lets the browser get its page.
    local is_over = outcome or selkie.time.now() > deadline
    selkie.sleep(0.05)
  until is_over
  if not outcome or not outcome.ok then
    error(outcome and outcome.reason or ("nobody logged in within %d minutes"):format(PATIENCE // 60), 0)
  end
end

return M
