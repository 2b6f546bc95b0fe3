local page = require("manual")("docs/safety.md")
local selkie = require("selkie")

page.sample("each rule changes what the gate decides", "terraform apply", function(t, run)
  -- The gate judges these two by their effects, and they run no command and send no request.
  local function pretend(name, effects)
    selkie.tool({
      name = name,
      description = "Does nothing.",
      parameters = { target = { type = "string" }, access = { type = "string", required = false } },
      effects = effects,
      run = function()
        return "done"
      end,
    })
  end
  pretend("pretend_run", { commands = "target", access = "access" })
  pretend("pretend_fetch", { urls = "target" })

  local function decisions()
    local function decide(tool, args)
      return selkie.call(tool, args).refusal or "allowed"
    end
    return {
      test = decide("pretend_run", { target = "cargo test", access = "write" }),
      test_unsandboxed = decide("pretend_run", { target = "cargo test", access = "full" }),
      fetch = decide("pretend_run", { target = "git fetch", access = "full" }),
      notes = decide("read_file", { path = selkie.folders.home .. "/notes/no-such-file.md" }),
      host = decide("pretend_fetch", { target = "https://en.wikipedia.org/" }),
      write_migration = decide("write_file", { path = "migrations/1.sql", content = "" }),
      read_migration = decide("read_file", { path = "migrations/1.sql" }),
      apply = decide("pretend_run", { target = "terraform apply", access = "full" }),
    }
  end

  -- "unattended" means that the gate would ask, but nobody is there.
  t.equal(decisions(), {
    test = "unattended",
    test_unsandboxed = "unattended",
    fetch = "unattended",
    notes = "unattended",
    host = "unattended",
    write_migration = "allowed",
    read_migration = "allowed",
    apply = "unattended",
  })
  run()
  t.equal(decisions(), {
    test = "allowed",
    test_unsandboxed = "unattended",
    fetch = "allowed",
    notes = "allowed",
    host = "allowed",
    write_migration = "unattended",
    read_migration = "allowed",
    apply = "blocked",
  })
  t.contains(selkie.call("pretend_run", { target = "terraform apply" }).error, "use the pipeline")
end)

page.done()
