local selkie = require("selkie")

local tools = {}

---@param args { path: string }
function tools.skill_check(args)
  local lines, wrong = {}, false
  for index, finding in ipairs(selkie.skills.check(args.path)) do
    lines[index], wrong = finding.level .. ": " .. finding.message, wrong or finding.level == "error"
  end
  return { output = #lines > 0 and table.concat(lines, "\n") or "ok", error = wrong and "the skill has errors" or nil }
end

---@param args { path: string }
function tools.skill_install(args)
  local checked = tools.skill_check(args)
  return checked.error and checked or "Installed " .. table.concat(selkie.skills.install(args.path), ", ") .. "."
end

local M = require("selkie.plugin")(tools)

function M.preview(tool, args)
  local shown = { args.path }
  for _, path in ipairs(tool == "skill_install" and selkie.skills.files(args.path) or {}) do
    shown[#shown + 1] = ("==> %s\n%s"):format(path, selkie.fs.text(path))
  end
  return table.concat(shown, "\n")
end

return M
