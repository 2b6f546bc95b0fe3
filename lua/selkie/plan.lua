-- Plan mode: changes are refused, and accepting the plan switches the mode. It is loaded when a session first needs it.

local selkie = require("selkie")

---Tools that declare no effects, and change nothing themselves. The calls that they lead to are judged in their turn.
local HARMLESS = {
  activate_skill = true,
  ask_user = true,
  lua_run_script = true,
  job_stop = true,
  agent_spawn = true,
  agent_send = true,
  agent_await = true,
  agent_cancel = true,
}

local REFUSAL = "this is plan mode, in which nothing is changed. Finish reading, then answer with your plan"

local CHOICES = { "yes, and make the changes", "yes, but ask before each change", "no, keep planning" }
local MODES = { [CHOICES[1]] = "auto", [CHOICES[2]] = "ask", yes = "auto" }

---@param name string
---@param effects selkie.CallEffects
---@return boolean
local function changes_nothing(name, effects)
  if #effects.writes > 0 then
    return false
  elseif #effects.commands > 0 then
    -- In this mode a command that names no access only reads.
    return effects.access == nil or effects.access == "read"
  end
  return effects.read_only or HARMLESS[name] == true
end

selkie.on("tool_call", function(event)
  local mode = event.session and event.session:mode() or selkie.mode()
  if mode == "plan" and not changes_nothing(event.name, event.effects) then
    return { block = REFUSAL }
  end
end)

selkie.on("turn_end", function(event)
  local session = event.session
  if session:mode() ~= "plan" or session.parent then
    return
  end
  local answer = selkie.prompt("Go ahead with this plan?", CHOICES) or ""
  if MODES[answer] then
    session:mode(MODES[answer])
    return { continue = "The user has accepted the plan, and plan mode is over. Carry it out." }
  elseif answer ~= "" and answer ~= "no" and answer ~= CHOICES[3] then
    return { continue = "The user has not accepted the plan, and says: " .. answer }
  end
end)
