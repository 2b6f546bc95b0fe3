local page = require("manual")("docs/mcp.md")
local selkie = require("selkie")

local RESULTS = {
  initialize = {
    protocolVersion = "2025-06-18",
    capabilities = { tools = {} },
    serverInfo = { name = "tracker", version = "1" },
  },
  ["tools/list"] = {
    tools = {
      { name = "get_ticket", description = "Read a ticket.", inputSchema = { type = "object" } },
      { name = "file_ticket", description = "File a ticket.", inputSchema = { type = "object" } },
    },
  },
  ["tools/call"] = { content = { { type = "text", text = "It crashes." } } },
}

local function tracker(request)
  if request.headers.authorization ~= "Bearer the-token" then
    return { status = 403 }
  elseif request.method ~= "POST" then
    return { status = 405 }
  end
  local message = selkie.json.decode(request.body)
  if not message.id then
    return { status = 202 }
  end
  local answer = { jsonrpc = "2.0", id = message.id, result = RESULTS[message.method] }
  if not answer.result then
    answer.error = { code = -32601, message = "no such method" }
  end
  return { headers = { ["content-type"] = "application/json" }, body = selkie.json.encode(answer) }
end

page.sample("the server gets the token, and only its get_ tools run unasked", "selkie.mcp.add", function(t, run)
  local server <close> = selkie.http.serve(0, tracker)
  -- The sample gets this server's address, and a value for its variable.
  local add = selkie.mcp.add
  function selkie.mcp.add(name, settings)
    settings.url = server.url
    add(name, settings, { TRACKER_TOKEN = "the-token" })
  end
  run()

  t.equal(selkie.skills.get("tracker").description, "Read and file tickets.")
  t.equal(t.call("tracker_get_ticket"), "It crashes.")
  t.equal(selkie.call("tracker_file_ticket").refusal, "unattended")
end)

page.done()
