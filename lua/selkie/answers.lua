-- Sends a model back to work when its answer writes out or announces a tool call instead of making it.
-- A call in text is never run, since text can quote an untrusted page.

local has_any = require("selkie.patterns").has_any

local M = {}

---How often in a row a model that answers with nothing but a call is reminded, before the turn fails.
local MAX_REMINDERS = 2
---The occurrences of a tool's name that are looked at, and the bytes on each side.
local MAX_MENTIONS = 20
local AROUND = 60

local WRITTEN = "You wrote a tool call as text, so nothing ran. Make the call now as a real tool call, "
  .. "inside the tags for tool calls if you were given any. If you were only quoting it, give your answer again."
local ANNOUNCED = "You named a tool but did not call it, so nothing ran. If the task needs it, call it now. "
  .. "If the task is done, give your answer again."

---The usual forms of a call, as patterns for what stands before a tool's name and what stands after it.
---@type { before: string, after: string, is_json: boolean?, is_code: boolean? }[]
local FORMS = {
  { before = "[\"']name[\"']%s*:%s*[\"']$", after = "^[\"']", is_json = true }, -- "name": "grep"
  { before = "[\"']tool[_%a]*[\"']%s*:%s*[\"']$", after = "^[\"']", is_json = true }, -- "tool_name": "grep"
  { before = "[\"']function[\"']%s*:%s*[\"']$", after = "^[\"']", is_json = true }, -- "function": "grep"
  { before = "<[%w:_]+ name=[\"']$", after = "^[\"']>%s*<" }, -- <invoke name="grep"><parameter
  { before = "<function=$", after = "^>" }, -- <function=grep>
  { before = "<$", after = "^>%s*<" }, -- <grep><pattern>
  { before = "<tool_name>$", after = "^<" }, -- <tool_name>grep</tool_name>
  { before = "<tool_call>%s*$", after = "" }, -- <tool_call>grep
  { before = '<tool_call>%s*{%s*"name":%s*"$', after = "" }, -- <tool_call>{"name": "grep"
  { before = "%[TOOL_CALLS%]%s*$", after = "" }, -- [TOOL_CALLS]grep
  { before = "", after = "^%(%s*{", is_code = true }, -- read_file({
  { before = "", after = "^%(%s*[%w_]+%s*=%s*[\"']", is_code = true }, -- read_file(path="
}
---Without one of these keys, JSON that names a tool is just data.
local ARGUMENT_KEYS = { "arguments[\"']%s*:", "parameters[\"']%s*:", "args[\"']%s*:", "input[\"']%s*:" }
local INTENTS = { "i will ", "i'll ", "let me ", "let's ", "i need to ", "i am going to ", "i'm going to " }
local VERBS = { " use ", " using ", " call ", " run ", " try " }

---@param answer string
---@param tool string
---@param before string
---@param after string
---@return boolean
local function is_call(answer, tool, before, after)
  for _, form in ipairs(FORMS) do
    if after:find(form.after) and before:find(form.before) then
      -- A one-word name such as grep is a function in many languages.
      local is_ordinary_code = form.is_code and not tool:find("_")
      local is_ordinary_data = form.is_json and not has_any(answer, ARGUMENT_KEYS)
      if not is_ordinary_code and not is_ordinary_data then
        return true
      end
    end
  end
  return false
end

---@param before string What stands before a tool's name.
---@return boolean
local function is_announcement(before)
  local sentence = before:lower():match("[^.!?\n]*$"):gsub("let me know", "")
  return has_any(sentence, INTENTS) and has_any(sentence, VERBS)
end

---@param answer string
---@param tool string
---@return boolean written, boolean announced
local function mentions(answer, tool)
  local announced, from = false, 1
  for _ = 1, MAX_MENTIONS do
    local first, last = answer:find(tool, from, true)
    if not first then
      break
    end
    local before, after = answer:sub(math.max(first - AROUND, 1), first - 1), answer:sub(last + 1, last + AROUND)
    if not before:find("[%w_]$") and not after:find("^[%w_]") then
      if is_call(answer, tool, before, after) then
        return true, announced
      end
      announced = announced or is_announcement(before)
    end
    from = last + 1
  end
  return false, announced
end

---Whether the answer begins and ends as JSON, XML or a code fence does, with no sentence around it.
---@param answer string
---@return boolean
local function is_only_markup(answer)
  local first, last = answer:match("%S"), answer:sub(-AROUND):match("(%S)%s*$")
  return ("{[<`"):find(first, 1, true) ~= nil and ("}]>`"):find(last or "?", 1, true) ~= nil
end

---@param answer string
---@param turn { tools: string[], mode: selkie.Mode, reminders: integer } `reminders` counts those since the last call.
---@return string? reminder
function M.review(answer, turn)
  local announced = false
  for _, tool in ipairs({ "call_tool", table.unpack(turn.tools) }) do
    local is_written, is_announced = mentions(answer, tool)
    if is_written and is_only_markup(answer) then
      if turn.reminders >= MAX_REMINDERS then
        error("the model keeps writing its tool calls as text; check that its server has tool calling switched on", 0)
      end
      return turn.reminders == 0 and WRITTEN or WRITTEN .. " Put a sentence before a quote."
    elseif is_written and turn.reminders == 0 then
      return WRITTEN
    end
    announced = announced or is_announced
  end
  -- A plan rightly says what it will do.
  return announced and turn.reminders == 0 and turn.mode ~= "plan" and ANNOUNCED or nil
end

return M
