-- The rules that `--allow` and `--add-dir` stand for.

local selkie = require("selkie")

local M = {}

local FIELDS = { command = true, host = true, path = true, tool = true }

---@param name string
---@return boolean
local function names_tool(name)
  for _, capability in ipairs(selkie.capabilities()) do
    -- An MCP server's tools are not known before it starts.
    if #capability.tools == 0 and name:sub(1, #capability.name + 1) == capability.name .. "_" then
      return true
    end
    for _, tool in ipairs(capability.tools) do
      if tool.name == name then
        return true
      end
    end
  end
  return name:find("^[%w_-]+_%*$") ~= nil
end

---@param written string
local function allow(written)
  local field, value = written:match("^(%a+)=(.+)$")
  if FIELDS[field] then
    selkie.rule({ action = "allow", [field] = value })
  elseif names_tool(written) then
    selkie.rule({ action = "allow", tool = written, access = "write" })
  elseif written:find("^%u%a*%f[(,%z]") or written:find("^mcp__") then
    for _, entry in ipairs(require("selkie.claude.tools").split(written)) do
      local _, trouble =
        require("selkie.claude.permissions").apply("allow", entry, selkie.folders.workspace, selkie.rule)
      if trouble then
        error(trouble, 0)
      end
    end
  elseif field then
    error("the fields of a rule are command, host, path and tool", 0)
  else
    selkie.rule({ action = "allow", command = (written:gsub("%s+%*$", "")) })
  end
end

---@param rules string[]
function M.allow(rules)
  for _, written in ipairs(rules) do
    local ok, reason = pcall(allow, written)
    if not ok then
      error(("--allow %s: %s"):format(written, (tostring(reason):gsub("^.-to selkie.rule: ", ""))), 0)
    end
  end
end

---@param folder string
function M.add_folder(folder)
  selkie.setup({ sandbox = { write = { folder } } })
  selkie.rule({ action = "allow", path = folder:gsub("[*?%[%]{}\\]", "\\%0") .. "/", only = "writes" })
end

return M
