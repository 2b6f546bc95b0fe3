local selkie = require("selkie")
local test = require("selkie.test")

local json = selkie.json

test("values survive a round trip", function(t)
  for _, text in ipairs({
    '{"a":[],"b":{},"c":null,"d":[null,1,null],"e":[[],{}]}',
    "[9223372036854775807,-9223372036854775808,9007199254740993,1.0,0.1,1e+300]",
    '"\\u0000é表😀\\n"',
    "null",
  }) do
    t.equal(json.encode(json.decode(text)), text)
  end
  t.equal(json.encode({ json.array(), {} }), "[[],{}]")
end)

test("what JSON cannot hold is refused", function(t)
  local cyclic, deep = {}, {}
  cyclic.self = cyclic
  for _ = 1, 100000 do
    deep = { deep }
  end
  for value, reason in pairs({
    [cyclic] = "cyclic",
    [deep] = "nested more than",
    [{ 1, nil, 3 }] = "gaps",
    [{ [1] = 1, a = 2 }] = "only string keys",
    [{ 0 / 0 }] = "JSON has no",
    ["\255"] = "UTF-8",
    [print] = "cannot hold a function",
  }) do
    t.raises(function()
      json.encode(value)
    end, reason)
  end
  t.raises(function()
    json.decode(("["):rep(100000))
  end, "not valid JSON")
end)
