rockspec_format = "3.0"
package = "selkie"
version = "scm-1"

-- Built from a checkout, with `luarocks make`.
source = { url = "." }

description = {
  summary = "An LLM agent as a Lua library",
  license = "MIT",
}

dependencies = { "lua ~> 5.4" }
supported_platforms = { "linux", "macosx" }

local cargo = "cargo rustc --locked --lib --crate-type cdylib --no-default-features --features module"
  .. " --profile ${SELKIE_PROFILE:-release} --target-dir target/module -- "
local built = "target/module/$(echo ${SELKIE_PROFILE:-release} | sed s/^dev$/debug/)/libselkie"

build = {
  type = "command",
  -- Lua unloads its C modules when it closes, which must not pull the code from under Selkie's threads.
  build_command = cargo .. "-C link-arg=-Wl,-z,nodelete",
  install_command = 'cp ' .. built .. '.so "$(LIBDIR)/selkie.so"',
  copy_directories = {},
  platforms = {
    macosx = {
      build_command = cargo .. "-C link-arg=-undefined -C link-arg=dynamic_lookup",
      install_command = 'cp ' .. built .. '.dylib "$(LIBDIR)/selkie.so"',
    },
  },
}
