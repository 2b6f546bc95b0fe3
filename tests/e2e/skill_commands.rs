//! Writing, checking and sharing skills.

use crate::support::*;

#[test]
fn a_new_plugin_passes_its_check_and_its_tests_and_works() {
    let world = World::new();
    world.run(&["skill", "new", "my-words", "--plugin"]).ok();
    assert_eq!(world.run(&["skill", "check", "my-words"]).ok(), "ok\n");
    has(world.run(&["test", "my-words"]).ok(), "2 passed, 0 failed");
    assert_eq!(world.call("my_words_count", json!({ "word": "a" })).ok(), "a: 1\n");
    world.run(&["skill", "new", "my-words"]).fails("exists already");
    assert_eq!(world.run(&["skill", "new", "../Out"]).status, 2);
    let plain = world.run(&["skill", "new", "notes"]).ok();
    assert_eq!(world.run(&["skill", "check", &format!("{}/SKILL.md", plain.trim())]).ok(), "ok\n");
}

#[test]
fn the_built_in_skills_pass_the_check() {
    assert_eq!(
        World::new().run(&["skill", "check", &format!("{ROOT}/caps"), &format!("{ROOT}/skills")]).ok(),
        "ok\n"
    );
}

#[test]
fn check_gives_file_and_line_and_does_not_run_the_plugin() {
    let world = World::new();
    let front = "name: Bad Name\ndescription: Use when: asked\nmetadata:\n  cap_groups: nope\ntrigers: [a]\ntools:\n  - name: one\n    description: One.\n    params: {}";
    world.write("work/s/SKILL.md", format!("---\n{front}\n---\nBody"));
    has(world.run(&["skill", "check", "s"]).out, "SKILL.md:7: declares tools but has no Lua plugin");
    world
        .write("work/s/plugin/init.lua", "io.open('ran', 'w') return { tools = { 'two' }, execute = print }");
    let ran = world.run(&["skill", "check", "s"]);
    let expected = [
        "SKILL.md:2: the name must be",
        "SKILL.md:3: not valid YAML",
        "SKILL.md:5: there is no capability named \"nope\"",
        "SKILL.md:6: the field trigers is ignored; did you mean \"triggers\"?",
        "SKILL.md:8: tool \"one\" is declared but not implemented",
        "SKILL.md:10: a tool's field params is ignored",
        "init.lua:1: tool \"two\" is implemented but not declared",
    ];
    expected.iter().for_each(|finding| has(&ran.out, finding));
    assert_eq!(ran.status, 1);
    assert!(!world.path("work/ran").exists());
}

#[test]
fn add_asks_only_about_code_and_update_follows_the_repository() {
    let world = World::new();
    world.skill("source/skills", "plain", "First.");
    world.hello("source/deep/er");
    let commit = world.sh("cd ../source; git init -q; git add .; git commit -qm one; git rev-parse HEAD");
    let url = format!("file://{}", world.path("source").display());
    let ran = world.run(&["skill", "add", &url]).fails("hello was not installed: it brings code");
    has(ran.err, "execute = function");
    has(world.read("selkie/skills/plain/.source.json"), commit.trim());
    world.call("hello_world", json!({})).fails("unknown tool");
    has(world.run(&["skill", "add", "--yes", &url]).ok(), "plain is up to date");
    world.call("hello_world", json!({})).ok();

    world.skill("source/skills", "plain", "Second.");
    world.sh("cd ../source; git commit -qam two");
    world.run(&["skill", "update"]).ok();
    has(world.read("selkie/skills/plain/SKILL.md"), "Second.");
    world.skill("selkie/skills", "plain", "My edit.");
    world.skill("source/skills", "plain", "Third.");
    world.sh("cd ../source; git commit -qam three");
    world.run(&["skill", "update", "plain"]).fails("has your own changes");
    has(world.run(&["skill", "remove", "plain"]).ok(), "your files are in");
    assert_eq!(world.run(&["skill", "remove", "hello"]).ok(), "removed hello\n");
}

#[test]
fn an_added_skill_cannot_reach_outside_its_source_or_its_folder() {
    let world = World::new();
    world.write("home/private", "private");
    world.skill("source", "leaky", "Leaks.");
    world.link("source/leaky/notes", "home/private");
    world.write("source/x/SKILL.md", "---\nname: ../../escape\ndescription: Climbs.\n---\n");
    world.run(&["skill", "add", "../source"]).fails("is a link that leads out");
    assert!(
        world.path("selkie/skills/escape/SKILL.md").exists() && !world.path("selkie/skills/leaky").exists()
    );
}

#[test]
fn a_skill_is_switched_off_and_on() {
    let world = World::new();
    world.hello("selkie/caps");
    world.run(&["skill", "disable", "hello"]).ok();
    world.call("hello_world", json!({})).fails("unknown tool");
    world.run(&["skill", "enable", "hello"]).ok();
    world.call("hello_world", json!({})).ok();
    world.run(&["skill", "disable", "nope"]).fails("unknown skill");
}

#[test]
fn the_agent_installs_a_capability_through_the_gate_and_uses_it_at_once() {
    let activate = |name| call("activate_skill", json!({ "name": name }));
    let install = || call("skill_install", json!({ "path": "hello" }));
    let steps = [
        activate("skill-author"),
        install(),
        say("Refused."),
        install(),
        activate("hello"),
        call("hello_world", json!({})),
        say("Done."),
    ];
    let (world, model) = World::with_model(steps);
    world.hello("work");
    world.run(&["-s", "s", "-p", "Go"]).ok();
    has(model.request(1).said(), "templates/plugin/plugin/init.lua");
    has(model.request(2).said(), "nobody is there to ask");
    world.run(&["-s", "s", "--yes", "-p", "Go"]).ok();
    assert_eq!(model.request(6).said(), "Hello, world!");
    assert_each_extends_the_last(&model);
}
