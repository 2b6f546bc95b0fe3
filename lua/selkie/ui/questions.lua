-- Puts the gate's questions and those of `selkie.prompt`.

local dialog = require("selkie.ui.dialog")
local draft = require("selkie.ui.draft")
local parts = require("selkie.ui.parts")
local scrollback = require("selkie.ui.scrollback")
local strings = require("selkie.strings")
local terminal = require("selkie.ui.terminal")

local MAX_ROWS = 10
local MAX_CHOICE_ROWS = 4

local M = {}

---@param wording any
---@return integer
local function rows_of(wording)
  local rows = 0
  for _, field in ipairs({ "title", "reason", "choices", "prompt" }) do
    rows = rows + terminal.rows(wording[field] or "")
  end
  return rows
end

---@param prompt selkie.Text
---@param above selkie.Text[]
---@param print_it fun()
---@param stop fun() Stops the work that is asking.
---@return string?
local function ask(prompt, above, print_it, stop)
  ---@param finish fun(answer: string?)
  local function refuse(finish)
    finish(nil)
    stop()
  end
  local answer = dialog.run({
    is_question = true,
    prompt = prompt,
    above = above,
    on_open = function()
      print_it()
      terminal.hold(true)
    end,
    keys = {
      enter = function(finish)
        finish(strings.trim(draft.unfold((terminal.input()))))
      end,
      escape = refuse,
      ["ctrl-c"] = refuse,
    },
  })
  if answer and answer ~= "" then
    scrollback.print("question", { text = "  → " .. answer, style = "muted", cut = true })
  end
  return answer
end

---@param asked table
---@param stop fun()
---@return string?
local function consent(asked, stop)
  local question = asked.question
  -- They are taken before a renderer can get at them.
  local tool, preview = question.tool, question.preview
  question.for_sub_agent = asked.for_sub_agent
  local wording = parts.draw({ "question" }, rows_of, question) or {}
  -- A long wording goes before the command or the diff, which must stay in sight.
  local is_long = rows_of(wording) > MAX_ROWS
  local choices = terminal.rows(wording.choices or "") <= MAX_CHOICE_ROWS and wording.choices or ""
  return ask(wording.prompt or "  y or n: ", { choices }, function()
    if not asked.is_repeated then
      scrollback.end_reply()
      scrollback.print("question", wording.title or tool)
      if is_long then
        terminal.print(wording.reason or "")
      end
      terminal.print_exactly(preview)
      if not is_long then
        terminal.print(wording.reason or "")
      end
      require("selkie.ui.api").alert(tool .. " needs your answer")
    end
  end, stop)
end

---@param asked table
---@param stop fun()
---@return string?
local function choice(asked, stop)
  return ask({ text = "  > ", style = "accent" }, {}, function()
    scrollback.end_reply()
    scrollback.print("question", { { text = "? ", style = "warning" }, asked.question })
    for number, text in ipairs(asked.choices) do
      terminal.print(("  %d. %s"):format(number, text))
    end
    require("selkie.ui.api").alert(asked.question)
  end, stop)
end

---@param asked table
---@param stop fun()
---@return string? answer
function M.ask(asked, stop)
  return (asked.kind == "consent" and consent or choice)(asked, stop)
end

return M
