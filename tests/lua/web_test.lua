local selkie = require("selkie")
local test = require("selkie.test")

local function site(pages)
  return selkie.http.serve(0, function(request)
    return pages[request.path] or { status = 404, body = "gone" }
  end).url
end

local function allow(url)
  selkie.rule({ action = "allow", host = url:match("//(.*)") })
end

test("a page comes as Markdown, in parts", function(t)
  local html = "<script>bad()</script><h1>Caf\233</h1><a href='/x'>link</a>"
    .. ("<p>words words</p>"):rep(2000)
    .. "<p>END"
  local url = site({ ["/"] = { headers = { ["content-type"] = "text/html; charset=iso-8859-1" }, body = html } })
  allow(url)
  t.equal(t.call("web_fetch", { url = url }):match("^# Café.*(END)$"), "END")
  local first = t.call("web_fetch", { url = url, page = 1 })
  t.equal(first:sub(1, 19), "# Café\n\n[link](/x)")
  t.contains(first, "[Page 1 of 2")
  t.equal(t.call("web_fetch", { url = url, page = 2 }):sub(-3), "END")
  t.equal(selkie.call("web_fetch", { url = url .. "/none" }).error, "HTTP 404")
  t.contains(t.call("http_request", { url = url .. "/none", method = "DELETE" }), "HTTP 404\n")
end)

test("a host is approved once, its private address separately, and a redirect again", function(t)
  local far = site({ ["/"] = { body = "far" } })
  local near = site({ ["/"] = { body = "near" }, ["/go"] = { status = 302, headers = { location = far } } })
  t.contains(selkie.call("web_fetch", { url = near }).error, "nobody is there")
  local questions = t.approve("session")
  t.equal(
    { t.call("web_fetch", { url = near }), t.call("web_fetch", { url = near }), #questions },
    { "near", "near", 2 }
  )
  t.contains(questions[2].reasons[1], "private address 127.0.0.1")
  t.approve("no")
  t.contains(selkie.call("web_fetch", { url = near .. "/go" }).error, "the user refused")
end)

test("a page that is too large, binary or not HTTP is one clear error", function(t)
  local url = site({ ["/big"] = { body = ("x"):rep(11 << 20) }, ["/binary"] = { body = "\0" } })
  allow(url)
  t.contains(selkie.call("web_fetch", { url = url .. "/big" }).error, "larger than the limit")
  t.contains(selkie.call("web_fetch", { url = url .. "/binary" }).error, "not text")
  t.contains(selkie.call("web_fetch", { url = "file:///etc/passwd" }).error, "not an http")
end)

test("a page that would crash the parser is one clear error", function(t)
  local url = site({ ["/"] = { headers = { ["content-type"] = "text/html" }, body = ("<b>"):rep(200000) } })
  allow(url)
  t.contains(selkie.call("web_fetch", { url = url }).error, "too deeply nested")
end)

test("search speaks to each service", function(t)
  t.approve()
  local result = { title = "Title", url = "https://example.org" }
  local url = selkie.http.serve(0, function(request)
    result.content = ("%s %s%s %s"):format(
      request.path,
      request.query:match("q=%a+") or "",
      request.body,
      request.headers.authorization or request.headers["x-subscription-token"]
    )
    return { body = selkie.json.encode({ results = { result }, web = { results = { result } } }) }
  end).url
  for expected, env in pairs({
    ["/res/v1/web/search q=seals k"] = { BRAVE_API_KEY = "k", BRAVE_BASE_URL = url },
    ['/search {"max_results":8,"query":"seals"} Bearer k'] = { TAVILY_API_KEY = "k", TAVILY_BASE_URL = url },
    ["/search q=seals nil"] = { SEARXNG_URL = url },
  }) do
    -- selene: allow(incorrect_standard_library_use)
    os.getenv = function(name)
      return env[name]
    end
    t.equal(t.call("web_search", { query = "seals" }), "1. Title\nhttps://example.org\n" .. expected)
  end
end)
