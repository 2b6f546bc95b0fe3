rockspec_format = "3.0"
package = "selkie-client"
version = "scm-1"

-- Built from a checkout, with `luarocks make`.
source = { url = "." }

description = {
  summary = "An LLM agent for LuaJIT and Lua 5.1, as a client of the selkie program",
  license = "MIT",
}

dependencies = { "lua >= 5.1" }
supported_platforms = { "linux", "macosx" }

build = {
  type = "builtin",
  modules = {
    selkie = "client/selkie.lua",
    ["selkie.child"] = "client/selkie/child.lua",
    ["selkie.connection"] = "client/selkie/connection.lua",
    ["selkie.finaliser"] = "client/selkie/finaliser.lua",
    ["selkie.json"] = "client/selkie/json.lua",
    ["selkie.session"] = "client/selkie/session.lua",
    ["selkie.tasks"] = "client/selkie/tasks.lua",
  },
  copy_directories = {},
}
