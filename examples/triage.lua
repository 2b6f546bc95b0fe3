#!/usr/bin/env -S selkie run
-- Labels a JSON list of tickets, 32 at a time. After a crash, a rerun does only the rest:  ./triage.lua tickets.json

local selkie = require("selkie")

local schema = {
  type = "object",
  properties = { label = { enum = { "bug", "feature", "question" } }, urgent = { type = "boolean" } },
  required = { "label", "urgent" },
}

local tickets = selkie.json.decode(selkie.fs.text(arg[1]))
local labels = selkie.map(tickets, function(ticket)
  local session = selkie.session({ tools = {}, system = "You triage support tickets." })
  return { id = ticket.id, triage = session:ask(ticket.text, { schema = schema }).data }
end, { limit = 32, checkpoint = "triage" })

print(selkie.json.encode(labels))
