-- The built-in rules for destructive commands, in the form that `selkie.rule` takes.
-- A pattern is matched against the command's words, without their quotes and joined by spaces.

---@type selkie.Rule[]
local rules = {}

---@param action "ask"|"block"
---@param reason string
---@param commands string[]
---@param pattern string?
local function add(action, reason, commands, pattern)
  for _, command in ipairs(commands) do
    rules[#rules + 1] = { action = action, command = command, pattern = pattern, reason = reason }
  end
end

---For what harms only the workspace's files. It asks unless a snapshot can take it back.
---@param reason string
---@param commands string[]
---@param pattern string?
local function ask_unless_undoable(reason, commands, pattern)
  local first = #rules + 1
  add("ask", reason, commands, pattern)
  for index = first, #rules do
    rules[index].unless_undoable = true
  end
end

local RECURSIVE = [[\s(-[a-z]*r[a-z]*|--recursive)(\s|$)]]
local EVERYTHING = [[\s(/|~|\$HOME|\$\{HOME\}|/(bin|boot|etc|home|lib|root|usr|var))/*\*?(\s|$)]]

add("block", "it would erase a disk", { "mkfs", "mke2fs", "mkswap", "wipefs", "blkdiscard" })
add("block", "it would overwrite a disk", { "dd" }, [[\sof=/dev/(sd|hd|vd|xvd|nvme|mmcblk|r?disk|mapper)]])
add(
  "block",
  "it would wreck the system or the home folder",
  { "rm", "chmod", "chown" },
  ("^(?=.*%s).*%s"):format(RECURSIVE, EVERYTHING)
)

add("ask", "it runs as another user", { "sudo", "doas", "su" })
add("ask", "it stops the machine", { "shutdown", "reboot", "halt", "poweroff" })

local DISCARDS = "it throws away work that is not committed"
ask_unless_undoable("it deletes folders with all that is in them", { "rm" }, RECURSIVE)
ask_unless_undoable("it destroys files", { "shred", "find -delete" })
ask_unless_undoable(DISCARDS, { "git checkout --", "git checkout ." })
ask_unless_undoable(
  DISCARDS,
  { "git checkout", "git switch", "git rm" },
  [[\s(-[a-z]*f[a-z]*|--force|--discard-changes)(\s|$)]]
)
ask_unless_undoable(DISCARDS, { "git restore" }, [[^(?!.*\s--staged\b)|\s--worktree\b]])
ask_unless_undoable("it deletes files that git does not track", { "git clean" }, [[\s(-[a-z]*f|--force)]])

add("ask", DISCARDS, { "git reset --hard", "git stash drop", "git stash clear" })
add(
  "ask",
  "it throws away git's way back",
  { "git reflog expire", "git reflog delete", "git prune", "git filter-branch" }
)
add("ask", "it throws away git's way back", { "git gc" }, [[\s--prune]])
add(
  "ask",
  "it rewrites or deletes a remote branch",
  { "git push" },
  [[\s(-[a-z]*[fd][a-z]*(\s|$)|--force|--delete|--mirror|[+:])]]
)
add(
  "ask",
  "it deletes a branch that may not be merged",
  { "git branch -D", "git branch -M", "git checkout -B", "git switch -C", "git update-ref -d" }
)
add("ask", "it deletes or moves a branch or a tag", { "git branch" }, [[\s(-[a-z]*f[a-z]*|--force)(\s|$)]])
add("ask", "it deletes or moves a branch or a tag", { "git tag" }, [[\s(-[a-z]*[df][a-z]*|--force|--delete)(\s|$)]])
add("ask", "it publishes a package", { "npm publish", "cargo publish", "twine upload" })

return rules
