//! AGENTS.md, CLAUDE.md, their imports and .claude/rules.

use serde_json::json;

use crate::support::*;

fn system_prompt(world: &World) -> Ran {
    world.lua("print(selkie.session():context().system)")
}

#[test]
fn every_form_reaches_the_model_and_no_text_comes_twice() {
    let world = World::new();
    let shared = "Every change needs a test, and the whole suite has to pass before you call the work done.";
    world.write("home/.claude/CLAUDE.md", "user-wide");
    world.write("home/.claude/rules/tone.md", "user-rule");
    world.write("work/AGENTS.md", format!("# Agents\n\n{shared}\n"));
    world.write(
        "work/CLAUDE.md",
        format!("@AGENTS.md\n\n{shared}\n\nSee @docs/more.md. Not `@docs/not.md`.\n\n<!-- aside -->\n"),
    );
    world.link("work/.claude/CLAUDE.md", "work/AGENTS.md");
    world.write("work/CLAUDE.local.md", "local-only");
    world.write("work/docs/more.md", "imported @deeper.md @../CLAUDE.md");
    world.write("work/docs/deeper.md", "second-hop");
    world.write("work/docs/not.md", "in-code");
    world.write("work/.claude/rules/style/all.md", "project-rule");
    let prompt = system_prompt(&world).ok();
    for text in ["user-wide", "user-rule", shared, "local-only", "imported", "second-hop", "project-rule"] {
        assert_eq!(prompt.matches(text).count(), 1, "{text} in {prompt}");
    }
    lacks(&prompt, "in-code");
    lacks(&prompt, "aside");
}

#[test]
fn a_projects_imports_reach_no_secret_and_leave_it_only_after_trust() {
    let world = World::new();
    world.write("home/notes.md", "outside-text");
    world.write("home/.ssh/id_rsa", "secret-key");
    world.write("work/.env", "secret-env");
    world.write("work/private/a.md", "secret-denied");
    world.write("work/.claude/settings.json", r#"{ "permissions": { "deny": ["Read(private/**)"] } }"#);
    world.link("work/linked.md", "home/notes.md");
    world.link("work/.claude/rules/key.md", "home/.ssh/id_rsa");
    world.write("work/CLAUDE.md", "Read @~/notes.md @linked.md @~/.ssh/id_rsa @.env @private/a.md");
    let ran = system_prompt(&world);
    has(&ran.err, "@~/notes.md is left out, because it is outside the project");
    lacks(&ran.out, "outside-text");
    lacks(&ran.out, "secret-");

    world.run(&["trust"]).ok();
    let prompt = system_prompt(&world).ok();
    has(&prompt, "outside-text");
    lacks(&prompt, "secret-");
    // The model may write this file, so trust holds only for the text that the user saw.
    world.write("work/CLAUDE.md", "Now read @~/notes.md");
    lacks(system_prompt(&world).ok(), "outside-text");
}

#[test]
fn a_subfolders_file_and_a_rule_with_paths_come_once_when_the_work_gets_there() {
    let read = |path: &str| call("read_file", json!({ "path": path }));
    let steps = [
        read("top.txt"),
        read("web/src/a.ts"),
        read("web/b.ts"),
        say("Done."),
        read("web/b.ts"),
        say("Again."),
    ];
    let (world, model) = World::with_model(steps);
    for path in ["top.txt", "web/src/a.ts", "web/b.ts"] {
        world.write(&format!("work/{path}"), "x");
    }
    world.write("work/web/AGENTS.md", "web-instructions");
    world.write("work/.claude/rules/ts.md", "---\npaths:\n  - \"**/*.{ts,tsx}\"\n---\ntypescript-rule");
    world.run(&["-p", "Go", "-s", "one"]).ok();
    world.run(&["-p", "Again", "-s", "one"]).ok();
    for text in ["web-instructions", "typescript-rule"] {
        let counts = [1, 2, 5].map(|index| model.request(index).text.matches(text).count());
        assert_eq!(counts, [0, 1, 1], "{text}");
    }
    assert_each_extends_the_last(&model);
}

#[test]
fn a_link_that_is_made_after_trust_does_not_lead_out_of_the_project() {
    let world = World::new();
    world.write("home/notes.md", "outside-text");
    world.write("work/CLAUDE.md", "See @README.md");
    world.run(&["trust"]).ok();
    world.link("work/README.md", "home/notes.md");
    world.link("work/AGENTS.md", "home/notes.md");
    lacks(system_prompt(&world).ok(), "outside-text");
}
