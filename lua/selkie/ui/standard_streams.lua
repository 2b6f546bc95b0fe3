-- Has Lua's own ways to the terminal, such as `print` and `os.execute`, get along with the live input line.

local terminal = require("selkie.ui.terminal")

local usual = { print = print, write = io.write, read = io.read, execute = os.execute }
local shared = {}

local M = {}

function shared.print(...)
  if not terminal.is_open then
    return usual.print(...)
  end
  local words = table.pack(...)
  for index = 1, words.n do
    words[index] = tostring(words[index])
  end
  terminal.write(table.concat(words, "\t") .. "\n")
end

function shared.write(...)
  if not terminal.is_open or io.output() ~= io.stdout then
    return usual.write(...)
  end
  terminal.write(table.concat({ ... }))
  return io.stdout
end

function M.share()
  rawset(_G, "print", shared.print)
  rawset(io, "write", shared.write)
  rawset(io, "read", function(...)
    return terminal.lend(usual.read, ...)
  end)
  rawset(os, "execute", function(...)
    return terminal.lend(usual.execute, ...)
  end)
end

return M
