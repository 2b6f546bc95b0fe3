-- Takes in Claude Code's settings.json files and the hooks of packages, after the init.lua files have run.

local selkie = require("selkie")

local M = {}

---Takes off what the last load set up.
---@type fun()[]
local offs = {}

function M.load()
  for _, off in ipairs(offs) do
    off()
  end
  offs = {}
  ---@param off fun()
  local function keep(off)
    offs[#offs + 1] = off
  end
  for _, package in ipairs(selkie.packages()) do
    if #package.hooks > 0 then
      require("selkie.claude.settings").load_package(package, keep)
    end
  end
  for _, place in ipairs(require("selkie.places").claude()) do
    for _, name in ipairs({ "/settings.json", "/settings.local.json" }) do
      if selkie.fs.stat(place.folder .. name) then
        require("selkie.claude.settings").load_file(place.folder .. name, place, keep)
      end
    end
  end
end

return M
