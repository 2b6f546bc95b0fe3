-- Uses examples/neovim in a real Neovim. tests/e2e/hosts.rs runs it.

-- selene: allow(undefined_variable)
local vim = vim

vim.cmd.edit("shop.lua")
vim.api.nvim_buf_set_lines(0, 0, -1, false, { "local a", "return totl" })
vim.diagnostic.set(vim.api.nvim_create_namespace("test"), 0, { { lnum = 1, col = 0, message = "undefined totl" } })

local function answers()
  return table.concat(vim.api.nvim_buf_get_lines(vim.fn.bufnr("selkie://answers"), 0, -1, false), "\n")
end

local function await(part)
  assert(
    vim.wait(60000, function()
      return answers():find(part, 1, true) ~= nil
    end, 5),
    answers()
  )
end

vim.cmd("2SelkieAsk call:diagnostics")
await("shop.lua:2: ERROR: undefined totl")
vim.wait(200)

-- This reply takes far longer than the test, so all that follows happens in the middle of it.
vim.cmd("2SelkieAsk slow " .. ("word "):rep(2000))
local length = #answers()
assert(vim.wait(60000, function()
  return #answers() > length + 20
end))
vim.api.nvim_feedkeys(vim.keycode("Otyped meanwhile<Esc>"), "x", false)
assert(vim.api.nvim_get_current_line() == "typed meanwhile")
vim.cmd("SelkieStop")
await("**interrupted**")

-- The next question comes from another project, after the answers were thrown away.
vim.cmd.bdelete(vim.fn.bufnr("selkie://answers"))
vim.fn.mkdir("other")
vim.fn.writefile({ "Rules of the other project." }, "other/AGENTS.md")
vim.cmd.cd("other")
vim.cmd("SelkieAsk hello again")
assert(vim.wait(60000, function()
  return select(2, answers():gsub("hello again", "")) == 2
end))
assert(vim.bo[vim.fn.bufnr("selkie://answers")].buftype == "nofile")
print("all passed")
