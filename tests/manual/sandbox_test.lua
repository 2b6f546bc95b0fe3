local page = require("manual")("docs/sandbox.md")
local selkie = require("selkie")

page.sample("commands get the added folders and variable", "~/datasets", function(t, run)
  local home = selkie.folders.home
  selkie.fs.write(home .. "/datasets/rows.csv", "1,2\n")
  selkie.fs.write(home .. "/scratch/out.txt", "")
  selkie.fs.write(home .. "/other/notes.txt", "private\n")
  run()

  t.approve()
  local function shell(command)
    return selkie.call("shell_exec", { command = ("cd %s && %s"):format(home, command), access = "write" })
  end
  t.equal(shell("cat datasets/rows.csv").output, "1,2\n")
  t.equal(shell("echo $APP_ENV > scratch/out.txt").success, true)
  t.equal(selkie.fs.read(home .. "/scratch/out.txt"), "test\n")
  t.equal(shell("echo 3,4 > datasets/rows.csv").success, false)
  t.equal(shell("cat other/notes.txt").success, false)
end)

page.done()
