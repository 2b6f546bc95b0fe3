-- For init.lua or a plugin: shows the first matches of a search.

require("selkie").ui.render("grep", function(call, result)
  if not (result and result.success) then
    return nil -- The built-in display takes these.
  end
  local text = { { text = "⌕ " .. call.args.pattern, style = "accent" } }
  for line in result.output:gmatch("[^\n]+") do
    if #text <= 3 then
      text[#text + 1] = { text = "\n  " .. line, style = "muted", cut = true }
    end
  end
  return text
end)
