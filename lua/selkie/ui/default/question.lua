-- The built-in wording of the gate's questions. The command or diff itself is printed between title and reason.

require("selkie").ui.question(function(question)
  local reason = ("  Asked because %s."):format(table.concat(question.reasons, "; "))
  local choices = "  [y] once  [n] no"
  if #question.keeps > 0 then
    reason = ("%s\n  s and a allow %s."):format(reason, table.concat(question.keeps, " and "))
    choices = "  [y] once  [s] this session  [a] always here  [n] no"
  end
  return {
    title = {
      { text = "? ", style = "warning" },
      { text = question.tool, style = "tool" },
      question.for_sub_agent and ", for a sub-agent" or "",
    },
    reason = { text = reason, style = "muted" },
    choices = choices,
    prompt = { text = "  Answer, or say why not: ", style = "accent" },
  }
end)
