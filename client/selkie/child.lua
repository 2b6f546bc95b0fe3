-- The `selkie acp` child process, as lines in and out.
--
-- Standard Lua can neither open two pipes to a process nor read one without blocking. So the child's input is a pipe,
-- and its output goes to a private temporary file, which never blocks a reader. The file is unlinked at once.

local CHUNK_BYTES = 65536
local LAST_WORDS = 1000

---The shell reports the child's end. It then goes on taking input, since a write to a closed pipe would kill the host.
local SCRIPT = [[
trap : INT TERM HUP; exec >>%s 2>>%s 3<&0; rm -f %s %s; echo "pid $$"
%s 3<&-
printf '\nexit %%s\n' $?; cat <&3 >/dev/null 2>&1 &]]

---@class selkie.client.Child
---@field ended string? Why it has ended, if it has.
---@field private input file*
---@field private output file*
---@field private errors file*
---@field private pieces string[] The start of a line whose end has not come yet.
---@field private status_path string?
---@field private checked integer?
local Child = {}
Child.__index = Child

---@param word string
---@return string
local function quoted(word)
  return "'" .. word:gsub("'", [['\'']]) .. "'"
end

---@param argv string[]
---@return selkie.client.Child
function Child.start(argv)
  local words, output, errors = {}, os.tmpname(), os.tmpname()
  for index, word in ipairs(argv) do
    words[index] = quoted(word)
  end
  local child = { output = assert(io.open(output, "rb")), errors = assert(io.open(errors, "rb")), pieces = {} }
  local script = SCRIPT:format(quoted(output), quoted(errors), quoted(output), quoted(errors), table.concat(words, " "))
  child.input = assert(io.popen(script, "w"))
  return setmetatable(child, Child)
end

---@param cause string
function Child:finish(cause)
  if self.ended then
    return
  end
  local said = (self.errors:read("*a") or ""):sub(-LAST_WORDS):match("^%s*(.*%S)")
  self.ended = cause .. (said and ": " .. said or "")
  for _, file in ipairs({ self.input, self.output, self.errors }) do
    file:close()
  end
end

---Whether the shell is gone too, as after a kill of the whole group. Only Linux can tell.
---@private
---@return boolean
function Child:is_killed()
  local file = self.status_path and io.open(self.status_path)
  if not file then
    return self.status_path ~= nil
  end
  local status = file:read("*a") or ""
  file:close()
  return status:match(".*%) (%a)") == "Z"
end

---@param line string
function Child:write(line)
  if not self.ended and not self:is_killed() then
    self.input:write(line, "\n")
    self.input:flush()
  end
end

---The lines that have come, without waiting.
---@return string[]? lines Nil if nothing has come.
function Child:read()
  -- The shell is looked at first, so that all that it wrote before its end is still read.
  local is_killed = self.checked ~= os.time() and self:is_killed()
  local chunk = not self.ended and self.output:read(CHUNK_BYTES)
  if not chunk then
    self.checked = os.time()
    if is_killed then
      self:finish("selkie was killed")
    end
    return nil
  end
  local lines, from = {}, 1
  while chunk:find("\n", from, true) do
    local stop = chunk:find("\n", from, true)
    local line = table.concat(self.pieces) .. chunk:sub(from, stop - 1)
    self.pieces, from = {}, stop + 1
    if line:find("^pid %d+$") then
      self:watch("/proc/" .. line:sub(#"pid " + 1) .. "/stat")
    elseif line:find("^exit %d+$") then
      self:finish("selkie ended with status " .. line:sub(#"exit " + 1))
    elseif line ~= "" then
      lines[#lines + 1] = line
    end
  end
  self.pieces[#self.pieces + 1] = chunk:sub(from)
  return lines
end

---@private
---@param status_path string
function Child:watch(status_path)
  local own = io.open("/proc/self/stat")
  if own then
    own:close()
    self.status_path = status_path
  end
end

return Child
