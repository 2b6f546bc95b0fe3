# What Lua 5.4 adds to selene's library for 5.3.
base: lua53
lua_versions: [lua54]
globals:
  coroutine.close:
    args: [{ type: any }]
