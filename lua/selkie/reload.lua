-- Lets `require` load the user's own modules anew, when init.lua is read again.

local selkie = require("selkie")

local M = {}

---Selkie's own modules stay, since they hold what is running.
function M.forget_modules()
  local folders = { selkie.folders.config }
  for _, installed in ipairs(selkie.packages()) do
    folders[#folders + 1] = installed.folder
  end
  for name in pairs(package.loaded) do
    local is_own = type(name) == "string" and not name:find("^selkie%f[.\0]")
    for _, folder in ipairs(is_own and folders or {}) do
      local path = ("%s/lua/%s"):format(folder, (name:gsub("%.", "/")))
      if selkie.fs.stat(path .. ".lua") or selkie.fs.stat(path .. "/init.lua") then
        package.loaded[name] = nil
      end
    end
  end
end

return M
