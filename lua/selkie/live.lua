-- `selkie doctor --live`: a short conversation with a model, and a report on what worked.
--
-- The model is sent none of the user's files or instructions. The report holds no key, and no address or account
-- that can be recognised as one.

local format = require("selkie.ui.format")
local selkie = require("selkie")

---A PNG file of a red square, in hexadecimal.
local RED_SQUARE = "89504e470d0a1a0a0000000d4948445200000020000000200802000000fc18eda3000000274944415478daedcdb10900"
  .. "0008c0b0feffb45ee12004b2a7a953090402814020100804822fc10232c3fc2e70fd233d0000000049454e44ae426082"
local CODE = "4719"
---Hosted providers cache nothing shorter than 1,024 to 4,096 tokens. Each line has about 15.
local PADDING_LINES = 320
local MAX_STEPS = 5

local M = {}

---@class selkie.LiveFacts
---@field id string
---@field api string
---@field reveal string
---@field window? integer
---@field is_local boolean

---@alias selkie.LiveVerdict "ok"|"failed"|"unclear"

---What has happened in the conversation so far.
---@class selkie.LiveRun
---@field session selkie.Session
---@field called table<string, table> The last arguments of each tool.
---@field notes string[] The retries and warnings of the current check.
---@field reasoning integer Bytes of reasoning text.

---@param called table<string, table>
local function add_tools(called)
  ---@param name string
  ---@param description string
  ---@param parameters table
  ---@param result string
  ---@return selkie.Tool
  local function tool(name, description, parameters, result)
    return {
      name = name,
      description = description,
      parameters = parameters,
      effects = "read_only",
      run = function(args)
        called[name] = args
        return result
      end,
    }
  end
  selkie.tool(
    tool("door_code", "Get the code of a door.", { door = { type = "string" } }, "The code is " .. CODE .. ".")
  )
  selkie.capability({
    name = "doctor-bell",
    description = "Rings a bell.",
    instructions = "Ring the bell with the tool ring_bell.",
    tools = { tool("ring_bell", "Ring the bell.", {}, "The bell has rung.") },
  })
end

---@param is_padded boolean
---@return string
local function system_prompt(is_padded)
  local lines = { "You are testing a connection. Do as you are asked, with your tools, and answer in one sentence." }
  for index = 1, is_padded and PADDING_LINES or 0 do
    lines[#lines + 1] = ("Line %d only makes this prompt long enough for the cache."):format(index)
  end
  return table.concat(lines, "\n")
end

---@param run selkie.LiveRun
---@return selkie.LiveVerdict, string
local function streaming(run)
  local start, first, pieces = selkie.time.now(), nil, 0
  run.session:ask("Count from one to twenty in words. Use no tool.", {
    on_text = function()
      first, pieces = first or selkie.time.now() - start, pieces + 1
    end,
  })
  if pieces < 2 then
    return "unclear", "the text came in one piece; something on the way may hold it back"
  end
  return "ok", ("%d pieces, the first after %.1f s"):format(pieces, first)
end

---@param run selkie.LiveRun
---@return selkie.LiveVerdict, string
local function tool_call(run)
  local reply = run.session:ask("Call door_code for the door named north, and tell me the code.")
  if not run.called.door_code then
    return "failed", "the model did not call the tool"
  elseif not reply.text:find(CODE, 1, true) then
    return "failed", "the model called the tool, but did not repeat its result"
  end
  return "ok", "the model called it and read its result"
end

---@param run selkie.LiveRun
---@return selkie.LiveVerdict, string
local function activation(run)
  run.session:ask('Call activate_skill with the name "doctor-bell", and then ring the bell.')
  if #run.session:skills() == 0 then
    return "failed", "the model did not activate the skill"
  end
  -- A small model may need telling, and it is the endpoint that is being checked.
  if not run.called.ring_bell then
    run.session:ask("Now call the tool ring_bell.")
  end
  if not run.called.ring_bell then
    return "failed", "the model activated the skill, but did not call the tool that it revealed"
  end
  return "ok", "the model called the tool that a skill revealed"
end

---@param run selkie.LiveRun
---@return selkie.LiveVerdict, string
local function cache(run)
  local usage = run.session:usage()
  if usage.cached_tokens == 0 then
    return "unclear", "the server reported no cached tokens"
  end
  return "ok", ("%d of %d input tokens were read from it"):format(usage.cached_tokens, usage.input_tokens)
end

---@param run selkie.LiveRun
---@return selkie.LiveVerdict, string
local function image(run)
  local path = os.tmpname()
  local bytes = RED_SQUARE:gsub("..", function(digits)
    return string.char(tonumber(digits, 16))
  end)
  selkie.fs.write(path, bytes)
  local has_replied, reply =
    pcall(run.session.ask, run.session, "Name the one colour of this image.", { images = { path } })
  os.remove(path)
  if not has_replied then
    error(reply, 0)
  elseif not reply.text:lower():find("%f[%a]red%f[%A]") then
    return "unclear", "the model did not name its colour; it may not be able to see"
  end
  return "ok", "the model named its colour"
end

local CHECKS = {
  { name = "streaming", run = streaming },
  { name = "tool call", run = tool_call },
  { name = "activation", run = activation },
  { name = "cache", run = cache },
  { name = "image", run = image },
}

---Keys have been taken out of errors already. This also takes out what could tell whose account it is.
---@param text string
---@return string
local function without_details(text)
  return (
    text
      :gsub("%a+://[^%s,;)\"']*[^%s,;)\"'.:]", "[address]")
      :gsub("[%w._+-]+@[%w-]+%.[%w.]+", "[address]")
      :gsub("%f[%w]user_%w+", "[account]")
      :gsub("%f[%w]" .. ("%d"):rep(12) .. "%f[%W]", "[account]")
      :gsub("arn:%S+", "[account]")
      :gsub("projects/[^/%s]+", "projects/[account]")
      :gsub("%f[%w]org[-_]%w+", "[account]")
      :gsub("%x+%-%x+%-%x+%-%x+%-%x+", "[account]")
      :gsub("%S*%*%*%*%S*", "[hidden]")
  )
end

---@param facts selkie.LiveFacts
---@return selkie.LiveRun
local function begin(facts)
  local called = {}
  add_tools(called)
  local options = {
    model = facts.id,
    system = system_prompt(not facts.is_local),
    tools = { "door_code", "activate_skill" },
    max_steps = MAX_STEPS,
  }
  for _, name in ipairs(selkie.context.list()) do
    if name ~= "system" then
      selkie.context.remove(name)
    end
  end
  local run = { session = selkie.session(options), called = called, notes = {}, reasoning = 0 }
  selkie.on("event", function(event)
    if event.type == "reasoning" then
      run.reasoning = run.reasoning + #event.text
    elseif event.type == "retry" then
      table.insert(run.notes, "retried after " .. event.reason)
    elseif event.type == "log" and event.level == "warn" then
      table.insert(run.notes, event.message)
    end
  end)
  return run
end

---@param run selkie.LiveRun
---@return string
local function totals(run)
  local usage = run.session:usage()
  return ("%d tokens in, %d out, %s; %s"):format(
    usage.input_tokens,
    usage.output_tokens,
    usage.cost and ("$%.4f"):format(usage.cost) or "cost not known",
    run.reasoning > 0 and "reasoning was shown" or "no reasoning was shown"
  )
end

---@param facts selkie.LiveFacts
---@return string report
---@return boolean passed
function M.check(facts)
  local run, has_passed = begin(facts), true
  local lines = {
    ("Selkie %s on %s, with %s"):format(selkie.version, selkie.platform, facts.id),
    ("API %s, reveal %s, effort %s, window %s"):format(
      facts.api,
      facts.reveal,
      run.session:effort(),
      facts.window or "not known"
    ),
  }
  for index, check in ipairs(CHECKS) do
    local has_run, verdict, detail = pcall(check.run, run)
    if not has_run then
      verdict, detail = "failed", format.without_place(verdict)
    end
    has_passed = has_passed and verdict ~= "failed"
    lines[#lines + 1] = ("%-8s %-11s %s"):format(verdict, check.name, without_details(detail))
    selkie.sleep(0)
    for _, note in ipairs(run.notes) do
      lines[#lines + 1] = (" "):rep(21) .. without_details(note)
    end
    run.notes = {}
    if index == 1 and not has_run then
      lines[#lines + 1] = "The other checks were left out."
      break
    end
  end
  lines[#lines + 1] = totals(run)
  run.session:close()
  pcall(selkie.sessions.delete, run.session.name)
  -- A local model may be named by its path.
  local short_id = facts.id:gsub("^([^/]*)/.*/([^/]*%.gguf)$", "%1/%2")
  local report = table.concat(lines, "\n"):gsub(facts.id:gsub("%p", "%%%0"), function()
    return short_id
  end)
  return report, has_passed
end

return M
