local page = require("manual")("docs/models.md")
local selkie = require("selkie")

local add_provider = selkie.provider

local CHAT_REPLY = {
  choices = { { message = { content = "Hello." }, finish_reason = "stop" } },
  usage = { prompt_tokens = 1000000, completion_tokens = 500000 },
}

---Runs a sample, and gives the providers that it declares by name, without adding them.
local function providers_of(run)
  local providers = {}
  rawset(selkie, "provider", function(provider)
    providers[provider.name] = provider
  end)
  run()
  return providers
end

---In a test every model name leads to the provider "test". This puts `provider` there, with `changes`, and points it
---at a server that gives `answers` by path. Returns the latest request to each path.
local function serve(provider, changes, answers)
  local requests = {}
  local server = selkie.http.serve(0, function(request)
    requests[request.path] =
      { headers = request.headers, body = request.body ~= "" and selkie.json.decode(request.body) }
    local answer = answers[request.path]
    return {
      status = answer and 200 or 404,
      headers = { ["content-type"] = "application/json" },
      body = selkie.json.encode(answer or {}),
    }
  end)
  local fields = {}
  for _, layer in ipairs({ provider, changes, { name = "test", base_url = server.url .. "/v1", direct = true } }) do
    for key, value in pairs(layer) do
      fields[key] = value
    end
  end
  add_provider(fields)
  return requests
end

---Has one turn, and gives its usage.
local function converse(t)
  local session = selkie.session()
  t.equal(session:ask("Hi.").text, "Hello.")
  return session:usage()
end

page.sample("a provider's window, prices and body are used", "WORK_KEY", function(t, run)
  local work = providers_of(run).work
  local requests = serve(work, { api_key = "key" }, { ["/v1/chat/completions"] = CHAT_REPLY })
  local usage = converse(t)
  t.equal(requests["/v1/chat/completions"].body.temperature, 0.2)
  t.equal({ usage.window, usage.cost }, { 128000, 1.5 })
end)

page.sample("a preset keeps its API under the user's fields", "x-team", function(t, run)
  local providers = providers_of(run)
  local requests = serve(providers.anthropic, { extends = "anthropic", api_key = "key" }, {
    ["/v1/messages"] = { content = { { type = "text", text = "Hello." } }, stop_reason = "end_turn" },
  })
  t.equal(converse(t).window, 200000)
  t.equal(requests["/v1/messages"].headers["x-team"], "blue")

  local message = { type = "message", role = "assistant", content = { { type = "output_text", text = "Hello." } } }
  serve(providers.gateway, { api_key = "key" }, { ["/v1/responses"] = { status = "completed", output = { message } } })
  converse(t)
end)

page.sample("the first line of a command's output is the key", "pass show", function(t, run)
  -- The real programs would print real keys.
  local outputs = {
    ["sh -c pass show openai"] = "from-pass\nnotes\n",
    ["gcloud auth application-default print-access-token"] = "from-gcloud\n",
  }
  rawset(selkie.process, "run", function(argv)
    return { success = true, stdout = outputs[table.concat(argv, " ")] }
  end)
  local providers = providers_of(run)
  for name, key in pairs({ openai = "from-pass", vertex = "from-gcloud" }) do
    local requests = serve(providers[name], { extends = false }, { ["/v1/chat/completions"] = CHAT_REPLY })
    converse(t)
    t.equal(requests["/v1/chat/completions"].headers.authorization, "Bearer " .. key)
  end
end)

page.sample("Ollama is asked for a copy with the larger window", "65536", function(t, run)
  local requests = serve(providers_of(run).ollama, { extends = "ollama" }, {
    ["/api/show"] = { capabilities = { "tools" } },
    ["/api/ps"] = { models = { { name = "scripted:latest", context_length = 4096 } } },
    ["/api/create"] = { status = "success" },
    ["/v1/chat/completions"] = CHAT_REPLY,
  })
  t.equal(converse(t).window, 65536)
  t.equal(requests["/api/create"].body.parameters, { num_ctx = 65536 })
  t.equal(requests["/v1/chat/completions"].body.model, "scripted:latest-selkie65536")
end)

page.done()
