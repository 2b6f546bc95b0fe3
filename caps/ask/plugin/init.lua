local selkie = require("selkie")

local tools = {}

---@param args { question: string, choices: string[]? }
function tools.ask_user(args)
  return selkie.prompt(args.question, args.choices),
    "nobody is there to answer; decide yourself, and say what you assumed"
end

return require("selkie.plugin")(tools)
