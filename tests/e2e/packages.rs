//! `selkie package`.

use serde_json::json;

use crate::support::*;

fn commit(world: &World, folder: &str) -> String {
    let git = "git -c user.name=Test -c user.email=test@example.com";
    world
        .sh(&format!("cd ../{folder}; git init -q; git add -A; {git} commit -qm change; git rev-parse HEAD"))
        .trim()
        .into()
}

/// A repository whose tool answers with `greeting`. Gives its URL.
fn kit(world: &World, greeting: &str) -> String {
    world.write("kit/lua/kit/init.lua", format!("return {greeting:?}"));
    world.write(
        "kit/init.lua",
        "selkie.tool { name = 'greet', description = 'Greets.', run = function() return (require('kit')) end }\norder = 'package'",
    );
    world.skill("kit/skills", "knit", "Knitting.");
    world.write("kit/commands/ship.md", "Ship from ${CLAUDE_PLUGIN_ROOT}.");
    commit(world, "kit");
    format!("file://{}", world.path("kit").display())
}

#[test]
fn a_package_is_shown_and_agreed_to_and_then_all_its_parts_work() {
    let (world, model) = World::with_model([say("Done.")]);
    let url = kit(&world, "hello");
    let refused = world.run(&["package", "add", &url]).fails("needs your yes");
    has(refused.err, "==> lua/kit/init.lua\nreturn \"hello\"");
    world.call("greet", json!({})).fails("greet");

    has(world.run(&["--yes", "package", "add", &url]).ok(), "Lua, skills, commands");
    has(world.call("greet", json!({})).ok(), "hello");
    world.run(&["-p", "/ship"]).ok();
    has(&model.request(0).text, &format!("Ship from {}.", world.path("selkie/packages/kit").display()));
    has(&model.request(0).text, "- knit: Knitting.");
    world.configure("assert(order == 'package')");
    has(world.run(&["package", "list"]).ok(), &url);
    has(world.lua("print(selkie.skills.get('kit:knit').name)").ok(), "knit");

    world.run(&["package", "remove", "kit"]).ok();
    lacks(world.read("selkie/packages.json"), "kit");
    assert!(!world.path("selkie/packages/kit").exists());
}

#[test]
fn it_stays_at_its_commit_until_an_update_is_agreed_to_and_is_restored_there() {
    let world = World::new();
    world.run(&["--yes", "package", "add", &kit(&world, "old")]).ok();
    kit(&world, "new");

    let elsewhere = World::new();
    let pins = world.path("selkie/packages.json");
    elsewhere.run(&["package", "restore", pins.to_str().unwrap()]).fails("needs your yes");
    elsewhere.run(&["--yes", "package", "restore", pins.to_str().unwrap()]).ok();
    has(elsewhere.call("greet", json!({})).ok(), "old");

    let refused = world.run(&["package", "update"]).fails("needs your yes");
    has(&refused.err, "+return \"new\"");
    lacks(&refused.err, "Greets.");
    has(world.call("greet", json!({})).ok(), "old");
    has(world.run(&["--yes", "package", "update"]).ok(), "updated kit");
    has(world.call("greet", json!({})).ok(), "new");
    has(world.run(&["package", "update"]).ok(), "up to date");
}

#[test]
fn the_users_changes_to_a_package_are_never_lost() {
    let world = World::new();
    world.run(&["--yes", "package", "add", &kit(&world, "old")]).ok();
    world.write("selkie/packages/kit/commands/ship.md", "Mine.");
    kit(&world, "new");
    world.run(&["--yes", "package", "update"]).fails("has your own changes");
    has(world.run(&["package", "remove", "kit"]).ok(), "your files are in");
}

#[test]
fn a_marketplaces_plugins_install_with_their_hooks() {
    let world = World::new();
    let elsewhere = kit(&world, "hello");
    let plugins = json!([
        { "name": "guard", "source": "./plugins/guard", "description": "Guards." },
        { "name": "docs", "source": "./", "strict": false, "skills": ["./skills/pdf"] },
        { "name": "far", "source": { "source": "url", "url": elsewhere } },
    ]);
    world.write(
        "market/.claude-plugin/marketplace.json",
        json!({ "name": "m", "plugins": plugins }).to_string(),
    );
    world.skill("market/skills", "pdf", "Listed.");
    world.skill("market/skills", "other", "Not listed.");
    let hook = json!({ "type": "command", "command": "\"${CLAUDE_PLUGIN_ROOT}/hooks/no.sh\"" });
    let hooks = json!({ "hooks": { "PreToolUse": [{ "matcher": "Bash", "hooks": [hook] }] } });
    world.write("market/plugins/guard/hooks/hooks.json", hooks.to_string());
    world.write("market/plugins/guard/hooks/no.sh", "#!/bin/sh\necho guarded >&2; exit 2");
    world.sh("chmod +x ../market/plugins/guard/hooks/no.sh");
    commit(&world, "market");
    let url = format!("file://{}", world.path("market").display());

    let listed = world.run(&["package", "add", &url]);
    assert_eq!(listed.status, 2);
    has(listed.out, "Guards.");
    has(world.run(&["--yes", "package", "add", &url, "--all"]).err, "==> hooks/no.sh");
    world.call("shell_exec", json!({ "command": "true" })).fails("guarded");
    has(world.call("greet", json!({})).ok(), "hello");
    let skills = world.run(&["skill", "list"]).ok();
    has(&skills, "Listed.");
    lacks(&skills, "Not listed.");
    assert_eq!(world.run(&["package", "update"]).ok().matches("up to date").count(), 3);
}

#[test]
fn nothing_in_a_package_may_lead_out_of_it() {
    let world = World::new();
    world.write("home/private.md", "private");
    world.link("linked/commands/x.md", "home/private.md");
    world.run(&["--yes", "package", "add", "../linked"]).fails("leads out of");
    world.write("listed/.claude-plugin/plugin.json", r#"{ "name": "listed", "commands": "../../home" }"#);
    world.run(&["--yes", "package", "add", "../listed"]).fails("leads out of the package");
}

#[test]
fn a_broken_package_is_reported_and_the_rest_start_unless_it_sets_rules() {
    let world = World::new();
    world.run(&["--yes", "package", "add", &kit(&world, "hello")]).ok();
    let half = "selkie.tool { name = 'half', description = 'Half.', run = os.time }\nerror('oops')";
    world.write("selkie/packages/broken/init.lua", half);
    let ran = world.call("greet", json!({}));
    has(&ran.err, "the package broken is broken");
    has(&ran.err, "init.lua:2: oops");
    has(ran.ok(), "hello");
    world.call("half", json!({})).fails("half");

    world.write(
        "selkie/packages/broken/init.lua",
        "oops(\nselkie.rule { action = 'block', path = 'private' }",
    );
    world.call("greet", json!({})).fails("sets rules and is broken");
    world.run(&["package", "remove", "broken"]).ok();
    world.call("greet", json!({})).ok();
}

#[test]
fn skill_add_says_what_it_leaves_out() {
    let world = World::new();
    let url = kit(&world, "hello");
    has(
        world.run(&["skill", "add", &url]).err,
        "This leaves out init.lua, lua, commands. `selkie package add",
    );
}

#[test]
fn all_that_would_run_is_shown_even_if_only_its_use_is_new() {
    let world = World::new();
    let hook = json!({ "type": "command", "command": "sh ${CLAUDE_PLUGIN_ROOT}/scripts/start.sh" });
    world.write("kit/extra.json", json!({ "SessionStart": [{ "hooks": [hook] }] }).to_string());
    world.write("kit/scripts/start.sh", "echo started");
    world.write("kit/commands/c.md", "---\n\"allowed\\x2dtools\": Bash\n---\nProse.\nSee !`ls -l`");
    let shown = world.run(&["--yes", "package", "add", "../kit"]).err;
    has(&shown, "==> commands/c.md\nallowed-tools: \"Bash\"\nSee !`ls -l`");
    world.write("kit/.claude-plugin/plugin.json", r#"{ "hooks": "./extra.json" }"#);
    let shown = world.run(&["package", "update"]).fails("needs your yes").err;
    has(&shown, "==> extra.json");
    has(&shown, "==> scripts/start.sh\necho started");
}

#[test]
fn an_update_keeps_to_the_commit_that_a_marketplace_names() {
    let world = World::new();
    let source = json!({ "source": "url", "url": kit(&world, "old"), "sha": world.sh("git -C ../kit rev-parse HEAD").trim() });
    world.write(
        "market/.claude-plugin/marketplace.json",
        json!({ "plugins": [{ "name": "kit", "source": source }] }).to_string(),
    );
    kit(&world, "new");
    world.run(&["--yes", "package", "add", "../market"]).ok();
    has(world.run(&["--yes", "package", "update"]).ok(), "up to date");
    has(world.call("greet", json!({})).ok(), "old");
}
