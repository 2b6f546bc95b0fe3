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
  local files = {}
  for _, place in ipairs(require("selkie.places").claude()) do
    for _, path in ipairs({ place.folder .. "/settings.json", place.folder .. "/settings.local.json" }) do
      files[#files + 1] = selkie.fs.stat(path) and { path = path, place = place } or nil
    end
  end
  if #files > 0 then
    require("selkie.claude.settings").load_files(files, keep)
  end
end

return M
