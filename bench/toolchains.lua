-- The script of toolchains.py: asks arg[2], arg[3]... in one session, rewinds it, and writes a report to arg[1].

local selkie = require("selkie")

---@type { tool: string, preview: string, reasons: string[] }[]
local questions = {}
---@type { success: boolean, output: string }[]
local results = {}
---@type string[]
local errors = {}

selkie.setup({
  approve = function(question)
    table.insert(questions, { tool = question.tool, preview = question.preview or "", reasons = question.reasons })
    return "session"
  end,
})

local start = selkie.time.now()
local session = selkie.session()
for turn = 1, #arg - 1 do
  local asked, reason = pcall(session.ask, session, arg[turn + 1])
  if not asked then
    table.insert(errors, ("turn %d failed: %s"):format(turn, reason))
    break
  end
end
local seconds = selkie.time.now() - start

for _, message in ipairs(session:history()) do
  if message.role == "tool" then
    table.insert(results, { success = message.success == true, output = message.text })
  end
end

local rewound, reason = pcall(function()
  session:rewind(1)
end)
if not rewound then
  table.insert(errors, ("the rewind failed: %s"):format(reason))
end

local report <close> = assert(io.open(arg[1], "w"))
report:write(selkie.json.encode({ questions = questions, results = results, errors = errors, seconds = seconds }))
