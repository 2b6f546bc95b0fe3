-- What the scripts of `World::play` stand on. The model makes the calls that the user's message lists.

local inspect = require("selkie.inspect")
local selkie = require("selkie")

local M = { session = selkie.session({ name = "s" }), answer = "once" }

local asked = {}

selkie.setup({
  approve = function(question)
    asked[#asked + 1] = table.concat(question.reasons, "; ")
    return M.answer
  end,
})

-- The reasons of the questions since this was last called.
function M.asked()
  local since = asked
  asked = {}
  return since
end

-- One turn. Each step is a command, the arguments of shell_exec, or a tool's name and its arguments.
-- Gives all that the model was sent back.
function M.turn(...)
  local calls = {}
  for index, step in ipairs({ ... }) do
    step = type(step) == "string" and { command = step } or step
    calls[index] = step[1] and step or { "shell_exec", step }
  end
  local before, results = #M.session:history(), {}
  M.session:ask("CALLS " .. selkie.json.encode(calls) .. " END")
  for index, message in ipairs(M.session:history()) do
    results[#results + 1] = index > before and message.role == "tool" and message.text or nil
  end
  return table.concat(results, "\n")
end

-- Runs a command as the user would, beside Selkie.
function M.sh(command)
  local ended = selkie.process.run({ "bash", "-ec", command }, { merge = true })
  return (assert(ended.success and ended.stdout, ended.stdout))
end

-- Every entry of the workspace, with its kind, mode, target and content.
function M.files()
  return M.sh([[find . -name .git -prune -o -printf '%p %y %m %l\n' -type f -exec cksum {} \; | sort]])
end

function M.has(text, part)
  if not text:find(part, 1, true) then
    error(("%q is not in: %s"):format(part, text), 2)
  end
  return text
end

function M.lacks(text, part)
  if text:find(part, 1, true) then
    error(("%q is in: %s"):format(part, text), 2)
  end
  return text
end

function M.same(got, wanted)
  if inspect(got) ~= inspect(wanted) then
    error(("got %s\nwanted %s"):format(inspect(got), inspect(wanted)), 2)
  end
end

function M.eventually(holds)
  local deadline = selkie.time.now() + 60
  while not holds() do
    assert(selkie.time.now() < deadline, "gave up waiting")
    selkie.sleep(0.01)
  end
end

return M
