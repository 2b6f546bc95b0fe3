-- What a *_test.lua file requires: `test(name, function(t) ... end)`, with a model that plays a script.

local inspect = require("selkie.inspect")
local selkie = require("selkie")

local names, bodies = {}, {}

---@param a any
---@param b any
---@return boolean
local function same(a, b)
  if type(a) ~= "table" or type(b) ~= "table" then
    return a == b
  end
  for _, pair in ipairs({ { a, b }, { b, a } }) do
    for key, value in pairs(pair[1]) do
      if pair[2][key] == nil or pair[1] == a and not same(value, b[key]) then
        return false
      end
    end
  end
  return true
end

---@param reply selkie.ScriptedReply
---@param number integer
---@return table response
local function play(reply, number)
  reply = type(reply) == "string" and { text = reply } or reply
  local calls = selkie.json.array()
  for index, call in ipairs(reply.calls or { reply.call and { name = reply.call, args = reply.args } }) do
    calls[index] =
      { id = ("call_%d_%d"):format(number, index), ["function"] = { name = call.name, arguments = call.args } }
  end
  local text = reply.data ~= nil and selkie.json.encode(reply.data) or reply.text
  return { choices = { { message = { content = text, tool_calls = calls }, finish_reason = "stop" } } }
end

---@param folder string Where the test file is.
---@return selkie.Test
local function context(folder)
  local t, script = { requests = {} }, {}

  local server = selkie.http.serve(0, function(request)
    local body = selkie.json.decode(request.body)
    table.insert(t.requests, body)
    local number, reply = #t.requests, nil
    if type(script) == "function" then
      reply = script(body.messages[#body.messages].content, body)
    else
      reply = table.remove(script, 1)
    end
    local answer = reply and play(reply, number) or { error = { message = "the test has no more replies" } }
    return {
      status = reply and 200 or 400,
      headers = { ["content-type"] = "application/json" },
      body = selkie.json.encode(answer),
    }
  end)
  selkie.provider({ name = "test", base_url = server.url, direct = true })

  function t.replies(replies)
    script = replies
  end

  function t.replay(path)
    selkie.replay(path:find("^/") and path or folder .. "/" .. path)
  end

  function t.approve(answer)
    local questions = {}
    selkie.setup({
      approve = function(question)
        questions[#questions + 1] = question
        return answer or "once"
      end,
    })
    return questions
  end

  function t.call(name, args)
    local result = selkie.call(name, args)
    return result.success and result.output or error(("%s failed: %s"):format(name, result.error), 2)
  end

  function t.run(path, ...)
    local printed, file = {}, path:find("^/") and path or folder .. "/" .. path
    local globals = setmetatable({ arg = { ... } }, { __index = _G })
    globals.arg[0] = file
    function globals.print(...)
      local words = table.pack(...)
      for index = 1, words.n do
        words[index] = tostring(words[index])
      end
      printed[#printed + 1] = table.concat(words, "\t") .. "\n"
    end
    local returned = assert(load(selkie.fs.text(file):gsub("^#", "--"), "@" .. path, "t", globals))(...)
    return table.concat(printed), returned
  end

  function t.equal(actual, expected)
    if not same(actual, expected) then
      error(("expected %s\n     got %s"):format(inspect(expected), inspect(actual)), 2)
    end
  end

  function t.contains(text, part)
    if type(text) ~= "string" or not text:find(part, 1, true) then
      error(("expected %s\n      in %s"):format(inspect(part), inspect(text)), 2)
    end
  end

  function t.raises(fn, part)
    local ok, reason = pcall(fn)
    if ok or not tostring(reason):find(part, 1, true) then
      error(("expected an error with %s, got %s"):format(inspect(part), ok and "none" or inspect(reason)), 2)
    end
  end

  return t
end

local M = {}

---@return string[]
function M.names()
  return names
end

---@param number integer
---@param folder string
function M.run(number, folder)
  bodies[number](context(folder))
end

return setmetatable(M, {
  __call = function(_, name, body)
    assert(type(name) == "string" and type(body) == "function", "write test(name, function(t) ... end)")
    names[#names + 1], bodies[#bodies + 1] = name, body
  end,
})
