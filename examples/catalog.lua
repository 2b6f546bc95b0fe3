-- For init.lua: in place of the whole catalog, names only the skills that fit each message.

local selkie = require("selkie")

selkie.context.add({
  name = "skills",
  scope = "turn",
  provide = function(_, message)
    local lines = {}
    for index, skill in ipairs(selkie.skills.search(message, 3)) do
      lines[index] = ("- %s: %s"):format(skill.name, skill.description)
    end
    return #lines > 0 and "Skills that you can activate for this:\n" .. table.concat(lines, "\n")
  end,
})
