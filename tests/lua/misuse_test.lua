local selkie = require("selkie")
local test = require("selkie.test")

test("misuse names the argument", function(t)
  local session = selkie.session()
  for _, case in ipairs({
    { "'path' to selkie.fs.read: expected a string, got table", selkie.fs.read, {} },
    { "'seconds' to selkie.sleep", selkie.sleep, -1 },
    { "'fn' to selkie.map: expected a function", selkie.map, {}, 3 },
    { "'items' to selkie.map", selkie.map, { a = 1 }, print },
    { "'limit' to selkie.map", selkie.map, {}, print, { limit = 0 } },
    { "'modle' to selkie.session: there is no such option", selkie.session, { modle = "x" } },
    { "'skills' to selkie.session: expected a list", selkie.session, { skills = "git" } },
    { 'no tool or capability named "nope"', selkie.session, { tools = { "nope" } } },
    { "'self' to session:ask: call it with a colon", session.ask, "hello" },
    { "'text' to session:ask", session.ask, session },
    { "schema: not a valid JSON Schema", session.ask, session, "hi", { schema = { type = "thing" } } },
    { "'run' to selkie.tool", selkie.tool, { name = "a", description = "A." } },
    { "both have a tool named grep", selkie.tool, { name = "grep", description = "A.", run = print } },
    { "'argv' to selkie.process.run: expected a list", selkie.process.run, "ls -l" },
    { "'url' to selkie.http.request", selkie.http.request, "nowhere" },
    { "'api' to selkie.provider", selkie.provider, { name = "a", base_url = "http://a.invalid", api = "soap" } },
    { "'scope' to selkie.context.add", selkie.context.add, { name = "a", scope = "step", provide = print } },
    { 'did you mean "tool_call"', selkie.on, "toolcall", print },
    { "'args' to selkie.call", selkie.call, "grep", "x" },
    { "not a valid regular expression", selkie.rule, { action = "block", pattern = "(" } },
    { "path cannot be negated", selkie.rule, { action = "allow", path = "!private/**" } },
  }) do
    t.raises(function()
      case[2](table.unpack(case, 3))
    end, case[1])
  end
end)
