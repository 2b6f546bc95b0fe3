-- Tests the Lua samples of a page of the manual. Each page has a file here, which says what its samples must do.
--
--   local page = require("manual")("docs/batches.md")
--   page.sample("what it does", "text that only this sample has", function(t, run) ... end)
--   page.done()
--
-- `run(...)` runs the sample as `t.run` does. A sample whose fence names a file, as in "```lua caps/x/plugin/init.lua",
-- belongs in the config folder, and `page.install()` puts all of those there.

local selkie = require("selkie")
local test = require("selkie.test")

local ROOT = arg[0]:gsub("[^/]*$", "") .. "../../"

local function blocks_of(path)
  local file <close> = assert(io.open(ROOT .. path))
  local blocks = {}
  for language, name, code in file:read("a"):gmatch("\n```(%w*) ?([^\n]*)\n(.-\n)```") do
    blocks[#blocks + 1] = { language = language, file = name ~= "" and name or nil, code = code }
    -- tests/e2e/manual.rs runs the samples that are tests themselves.
    blocks[#blocks].is_tested = name:find("_test%.lua$") ~= nil
  end
  return blocks
end

return function(path)
  local page, blocks = {}, blocks_of(path)

  function page.sample(name, part, body)
    local found
    for _, block in ipairs(blocks) do
      if block.language == "lua" and block.code:find(part, 1, true) then
        assert(not found, ("two samples in %s have %q"):format(path, part))
        found = block
      end
    end
    assert(found, ("no sample in %s has %q"):format(path, part))
    found.is_tested = true
    test(name, function(t)
      local script = selkie.folders.config .. "/sample.lua"
      selkie.fs.write(script, found.code)
      body(t, function(...)
        return t.run(script, ...)
      end)
    end)
  end

  function page.install()
    for _, block in ipairs(blocks) do
      if block.file then
        selkie.fs.write(selkie.folders.config .. "/" .. block.file, block.code)
      end
    end
    selkie.reload()
  end

  function page.done()
    for _, block in ipairs(blocks) do
      assert(
        block.language ~= "lua" or block.is_tested,
        ("%s has a sample without a test:\n%s"):format(path, block.code)
      )
    end
  end

  return page
end
