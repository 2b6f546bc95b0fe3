//! The command hooks in Claude Code's settings files.

use serde_json::{Value, json};

use crate::support::*;

fn settings(hooks: &[(&str, &str, &str)]) -> String {
    let mut events = json!({});
    for (event, matcher, command) in hooks {
        events[event] = json!([{ "matcher": matcher, "hooks": [{ "type": "command", "command": command }] }]);
    }
    json!({ "hooks": events }).to_string()
}

fn with_hooks(hooks: &[(&str, &str, &str)], steps: impl IntoIterator<Item = Step>) -> (World, Model) {
    let (world, model) = World::with_model(steps);
    world.write("home/.claude/settings.json", settings(hooks));
    (world, model)
}

fn write_a() -> Step {
    call("write_file", json!({ "path": "a.txt", "content": "text" }))
}

#[test]
fn a_hook_gets_the_input_that_it_expects_and_status_2_blocks() {
    let hook = r#"cat > "$CLAUDE_PROJECT_DIR/input.json"; echo 'not that file' >&2; exit 2"#;
    let (world, model) = with_hooks(&[("PreToolUse", "Edit|Write", hook)], [write_a(), say("Done.")]);
    world.run(&["-p", "Go", "-s", "one"]).ok();
    has(model.request(1).said(), "not that file");
    assert!(!world.path("work/a.txt").exists());
    let input: Value = serde_json::from_str(&world.read("work/input.json")).unwrap();
    assert_eq!(input["tool_input"], json!({ "content": "text", "file_path": world.path("work/a.txt") }));
    let fields = ["hook_event_name", "tool_name", "session_id"].map(|name| &input[name]);
    assert_eq!(fields, ["PreToolUse", "Write", "one"]);
}

#[test]
fn another_status_is_reported_and_the_call_goes_on() {
    let (world, _model) =
        with_hooks(&[("PreToolUse", "*", "echo oops >&2; exit 1")], [write_a(), say("Done.")]);
    has(
        world.run(&["-p", "Go"]).err,
        "a PreToolUse hook of ~/.claude/settings.json failed: exit status 1: oops",
    );
    assert_eq!(world.read("work/a.txt"), "text");
}

#[test]
fn a_hook_can_ask_allow_deny_and_change_the_input() {
    let decide = |output: Value, mode: &str, path: &str| {
        let world = World::new();
        let hook = format!("echo '{}'", json!({ "hookSpecificOutput": output }));
        world.write("home/.claude/settings.json", settings(&[("PreToolUse", "Write", &hook)]));
        let ran = world.run(&[
            "--mode",
            mode,
            "call",
            "write_file",
            &json!({ "path": path, "content": "x" }).to_string(),
        ]);
        (world, ran)
    };
    decide(json!({ "permissionDecision": "ask", "permissionDecisionReason": "Sure?" }), "auto", "a")
        .1
        .fails("Sure?");
    decide(json!({ "permissionDecision": "deny", "permissionDecisionReason": "No." }), "auto", "a")
        .1
        .fails("No.");
    decide(json!({ "permissionDecision": "allow" }), "ask", "a").1.ok();
    decide(json!({ "permissionDecision": "allow" }), "ask", ".env").1.fails("a secret");
    decide(json!({ "permissionDecision": "allow" }), "auto", ".git/hooks/x").1.fails("decides what runs");
    let (world, _) = decide(json!({ "updatedInput": { "file_path": "b", "content": "y" } }), "auto", "a");
    assert_eq!(world.read("work/b"), "y");
}

#[test]
fn hooks_add_context_object_to_results_and_send_the_model_back_to_work() {
    let hooks = [
        ("SessionStart", "startup", "echo the branch is main"),
        ("UserPromptSubmit", "", "grep -o '\"prompt\":\"Go\"' | tr -d '\"'"),
        ("PostToolUse", "Write", "echo 'lint failed' >&2; exit 2"),
        ("Stop", "", "grep -q '\"stop_hook_active\":true' || { echo 'run the tests' >&2; exit 2; }"),
        ("SessionEnd", "", "touch ended"),
    ];
    let (world, model) = with_hooks(&hooks, [write_a(), say("Done."), say("Tested.")]);
    has(world.run(&["-p", "Go"]).ok(), "Tested.");
    has(&model.request(0).text, "the branch is main");
    has(&model.request(0).text, "prompt:Go");
    has(model.request(1).said(), "lint failed");
    has(model.request(2).said(), "run the tests");
    assert!(world.path("work/ended").exists());
    assert_each_extends_the_last(&model);
}

#[test]
fn a_hook_with_a_condition_runs_only_for_what_that_names() {
    let world = World::new();
    let hook = json!({ "type": "command", "command": "exit 2", "if": "Bash(echo no *)" });
    world.write(
        "home/.claude/settings.json",
        json!({ "hooks": { "PreToolUse": [{ "hooks": [hook] }] } }).to_string(),
    );
    world.call("shell_exec", json!({ "command": "echo yes" })).ok();
    world.call("shell_exec", json!({ "command": "true && echo no way" })).fails("blocked");
}

#[test]
fn a_projects_hooks_wait_for_trust_in_them_and_in_their_scripts() {
    let world = World::new();
    world.write("work/.claude/settings.json", settings(&[("PreToolUse", "", "sh .claude/hooks/log.sh")]));
    world.write("work/.claude/hooks/log.sh", "echo ran >> log");
    let list = || world.call("find_files", json!({ "pattern": "*" }));
    has(list().err, "its hooks do not run until");
    assert!(!world.path("work/log").exists());
    has(world.run(&["trust"]).ok(), ".claude/hooks/log.sh");
    list().ok();
    world.write("work/.claude/hooks/log.sh", "echo changed >> log");
    has(list().err, "its hooks do not run until");
    assert_eq!(world.read("work/log"), "ran\n");
}

#[test]
fn a_projects_hook_runs_once_from_its_folder_and_stays_trusted_as_it_logs() {
    let world = World::new();
    world.sh("git init -q; mkdir sub");
    let hooks = settings(&[("PreToolUse", "", "echo ran >> .claude/hooks/calls.log")]);
    world.write("work/.claude/settings.json", &hooks);
    world.write("work/.claude/settings.local.json", &hooks);
    world.write("work/.claude/hooks/README", "");
    world.run(&["trust"]).ok();
    for _ in 0..2 {
        let mut command = world.command(&["call", "find_files", r#"{ "pattern": "*" }"#]);
        assert!(command.current_dir(world.path("work/sub")).output().unwrap().status.success());
    }
    world.write("home/.claude/settings.json", r#"{ "disableAllHooks": true }"#);
    world.call("find_files", json!({ "pattern": "*" })).ok();
    assert_eq!(world.read("work/.claude/hooks/calls.log"), "ran\nran\n");
}
