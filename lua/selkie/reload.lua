-- Lets `require` load the user's own modules anew, when init.lua is read again.

local selkie = require("selkie")

local M = {}

---Selkie's own modules stay, since they hold what is running.
function M.forget_modules()
  for name in pairs(package.loaded) do
    local is_own = type(name) == "string" and not name:find("^selkie%f[.\0]")
    if is_own and selkie.fs.stat(("%s/lua/%s.lua"):format(selkie.folders.config, (name:gsub("%.", "/")))) then
      package.loaded[name] = nil
    end
  end
end

return M
