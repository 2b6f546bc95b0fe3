-- What the model is told of the project: its files, its git state and how it is tested. It holds names only. Secrets
-- and what the user's rules guard are left out, as they are from find_files.

local selkie = require("selkie")

local M = {}

local MAX_FILES = 60
local MAX_CHANGED = 10
local MAX_NAME = 120

---A project's own command comes before its language's. `has` is a pattern that the file must hold.
---@type { file: string, has: string?, command: string }[]
M.tests = {
  { file = "Makefile", has = "\ntest%s*:", command = "make test" },
  { file = "justfile", has = "\ntest[%s:]", command = "just test" },
  { file = "Cargo.toml", command = "cargo test" },
  { file = "go.mod", command = "go test ./..." },
  { file = "pnpm-lock.yaml", command = "pnpm test" },
  { file = "yarn.lock", command = "yarn test" },
  { file = "package.json", has = '"test"%s*:', command = "npm test" },
  { file = "pytest.ini", command = "python3 -m pytest" },
  { file = "conftest.py", command = "python3 -m pytest" },
  { file = "pyproject.toml", has = "pytest", command = "python3 -m pytest" },
  { file = "tox.ini", has = "%[testenv", command = "tox" },
  { file = "gradlew", command = "./gradlew test" },
  { file = "pom.xml", command = "mvn test" },
  { file = "mix.exs", command = "mix test" },
  { file = ".rspec", command = "bundle exec rspec" },
}

---A stranger may have chosen the name, so one with unusual characters is quoted.
---@param name string
---@return string
local function shown(name)
  if #name <= MAX_NAME and not name:find('[%c%s<>%[%]",]') then
    return name
  end
  return (selkie.json.encode(selkie.text.clip(name, MAX_NAME)):gsub("<", "\\u003c"))
end

---@param names string[]
---@param limit integer
---@return string
function M.list(names, limit)
  local parts = {}
  for index = 1, math.min(#names, limit) do
    parts[index] = shown(names[index])
  end
  return table.concat(parts, ", ") .. (#names > limit and (" and %d more"):format(#names - limit) or "")
end

---@param with_changes boolean
---@return string?
local function git_line(with_changes)
  local git = selkie.fs.git({ tool = "find_files", unstaged = with_changes })
  if not git then
    return nil
  end
  local parts = { git.branch and "on branch " .. shown(git.branch) or "a repository" }
  if git.operation then
    parts[#parts + 1] = ("a %s is in progress"):format(git.operation)
  end
  if git.unstaged then
    parts[#parts + 1] = #git.unstaged == 0 and "no unstaged changes"
      or "unstaged changes in " .. M.list(git.unstaged, MAX_CHANGED)
  end
  return "Git: " .. table.concat(parts, "; ")
end

---@param note string
---@return string?
local function branch_in(note)
  return note:match("\nGit: ([^;\n]*)")
end

---@param test { file: string, has: string? }
---@return boolean
local function applies(test)
  if not selkie.fs.stat(test.file) then
    return false
  elseif not test.has then
    return true
  end
  local is_read, text = pcall(selkie.fs.text, test.file, { project = true })
  return is_read and ("\n" .. text):find(test.has) ~= nil
end

---@return string?
local function test_line()
  for _, test in ipairs(M.tests) do
    if applies(test) then
      return ("To run its tests, use the shell command: %s"):format(test.command)
    end
  end
end

---@return string?
function M.describe()
  local tree = selkie.fs.tree({ limit = MAX_FILES, tool = "find_files" })
  if #tree.items == 0 then
    return nil
  end
  local lines = { ("Files in the project: %s%s"):format(M.list(tree.items, MAX_FILES), tree.cut and " and more" or "") }
  lines[#lines + 1] = git_line(true)
  lines[#lines + 1] = test_line()
  return table.concat(lines, "\n")
end

---An earlier note with the present branch. That is all that `news` tells, so the files are not looked at again.
---@param note string
---@return string
function M.update(note)
  local line = git_line(false)
  if not line or branch_in("\n" .. line) == branch_in(note) then
    return note
  end
  return note:gsub("\nGit: [^\n]*", "") .. "\n" .. line
end

---Files come and go by the model's own hand, so only a change of branch is worth its tokens.
---@param old string
---@param new string
---@return string?
function M.news(old, new)
  if old == "" then
    return new
  end
  local before, now = branch_in(old), branch_in(new)
  return now and now ~= before and ("[Git: now %s]"):format(now) or nil
end

return M
