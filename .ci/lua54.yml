# What selene's library for Lua 5.3 lacks of 5.4.
lua_versions: [lua54]
globals:
  assert:
    args: [{ type: "..." }]
  coroutine.isyieldable:
    args: []
  io.lines:
    args: [{ type: "...", required: false }]
  io.stderr.write:
    method: true
    args: [{ type: "..." }]
  load:
    args: [{ type: "..." }]
  math.type:
    args: [{ type: any }]
  package.searchpath:
    args: [{ type: string }, { type: string }]
  utf8.offset:
    args: [{ type: string }, { type: number }, { type: number, required: false }]
