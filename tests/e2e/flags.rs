//! The flags for automation.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::json;

use crate::support::*;

#[test]
fn a_limit_that_is_hit_exits_with_1_and_says_which() {
    let write = |path: &str| call("write_file", json!({ "path": path, "content": "x" }));
    let (world, model) = World::with_model([write("a"), write("b"), say("Caught.")]);
    world.use_model(&model, "prices = { input = 0, output = 1e6 }");
    assert_eq!(world.run(&["--max-steps", "1", "-p", "Go"]).fails("limit of 1 steps").status, 1);
    assert_eq!(world.run(&["--max-cost", "0.5", "-p", "Go"]).fails("$0.5 (--max-cost)").status, 1);
    assert!(world.path("work/a").exists() && world.path("work/b").exists());

    world.write("work/catch.lua", "for _ = 1, 3 do pcall(function() selkie.session():ask('x') end) end");
    world.run(&["run", "--max-cost", "0.5", "catch.lua"]).fails("--max-cost");
    assert_eq!(model.requests().len(), 3);
}

#[test]
fn tools_and_system_shape_the_session_and_no_session_keeps_none() {
    let (world, model) = World::with_model([say("One."), say("Two.")]);
    world
        .run(&[
            "--tools",
            "read_file,grep",
            "--system",
            "You audit.",
            "--no-session",
            "--skill",
            "git",
            "-p",
            "Go",
        ])
        .ok();
    assert_eq!(model.request(0).tool_names(), ["read_file", "grep", "call_tool"]);
    has(&model.request(0).text, "You audit.");
    assert!(!world.path("selkie/data/sessions").exists() && !world.path("selkie/data/store").exists());
    assert_eq!(world.sh("find ../tmp -name '*.jsonl'"), "");

    world.run(&["--tools", "", "-p", "Go"]).ok();
    assert!(model.request(1).tool_names().is_empty());
    world.run(&["--tools", "raed_file", "-p", "Go"]).fails("no tool or capability");
}

#[test]
fn allow_takes_each_form_of_rule() {
    let world = World::new();
    let touch = json!({ "command": "touch made", "access": "write" }).to_string();
    let write = json!({ "path": "docs/a", "content": "x" }).to_string();
    let call = |rule: &str, tool: &str, args: &str| {
        world.run(&["--mode", "ask", "--allow", rule, "call", tool, args])
    };
    for rule in ["touch", "touch made *", "command=touch", "Bash(touch:*)", "shell_exec"] {
        call(rule, "shell_exec", &touch).ok();
    }
    for rule in ["write_file", "path=docs/**", "Read, Edit(docs/**)"] {
        call(rule, "write_file", &write).ok();
    }
    call("touch other", "shell_exec", &touch).fails("--yes");
    call("Wand(x)", "shell_exec", &touch).fails("--allow Wand(x): Selkie does not know this tool");
}

#[test]
fn add_dir_opens_a_folder_to_tools_and_commands_but_not_its_secrets() {
    let both = calls([
        ("write_file", json!({ "path": "../other/a", "content": "x" })),
        ("shell_exec", json!({ "command": "touch ../other/b" })),
        ("read_file", json!({ "path": "../other/.env" })),
    ]);
    let (world, model) = World::with_model([both, say("Done.")]);
    world.write("other/.env", "KEY=hush");
    world.run(&["--add-dir", "../other", "-p", "Go"]).ok();
    assert!(world.path("other/a").exists() && world.path("other/b").exists());
    lacks(&model.request(1).text, "hush");
    world.run(&["--add-dir", "nowhere", "-p", "Go"]).fails("is not a folder");
}

#[test]
fn a_prompt_says_that_it_waits_for_standard_input() {
    let (world, _model) = World::with_model([say("Done.")]);
    let mut child =
        world.command(&["-p", "Go"]).stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut said, mut errors) = (String::new(), BufReader::new(child.stderr.take().unwrap()));
    errors.read_line(&mut said).unwrap();
    has(said, "Waiting for standard input to end");
    drop(child.stdin.take());
    assert!(child.wait().unwrap().success());
}
