//! The permission rules in Claude Code's settings files.

use proptest::prelude::*;
use serde_json::{Value, json};

use crate::support::*;

fn with_rules(permissions: Value) -> World {
    let world = World::new();
    world.write("work/.claude/settings.json", format!("{:#}", json!({ "permissions": permissions })));
    world
}

/// Makes each call with nobody to ask, and gives `ran`, `asks` or `blocked` for each.
fn verdicts(world: &World, mode: &str, calls: &[(&str, Value)]) -> Vec<String> {
    world.write("calls.json", json!(calls).to_string());
    let script = format!(
        r#"local session = selkie.session({{ mode = "{mode}" }})
        for _, call in ipairs(selkie.json.decode(selkie.fs.read("../calls.json"))) do
          local refusal = session:call(call[1], call[2]).refusal
          print(refusal == "unattended" and "asks" or refusal or "ran")
        end"#
    );
    world.lua(&script).ok().lines().map(String::from).collect()
}

fn shell(command: &str) -> (&'static str, Value) {
    ("shell_exec", json!({ "command": command }))
}

fn write(path: &str) -> (&'static str, Value) {
    ("write_file", json!({ "path": path, "content": "x" }))
}

fn read(path: &str) -> (&'static str, Value) {
    ("read_file", json!({ "path": path }))
}

#[test]
fn a_denied_folder_is_closed_to_every_tool_without_trust() {
    for rule in
        ["Read(./private/**)", "Read(private/**)", "Read(/private/**)", "Read(private/)", "Read(**/plan.txt)"]
    {
        let world = with_rules(json!({ "deny": [rule] }));
        world.write("work/private/plan.txt", "the hidden plan");
        world.write("work/open.txt", "the open plan");
        world
            .call("read_file", read("private/plan.txt").1)
            .fails(&format!(".claude/settings.json:4 has {rule}"));
        lacks(world.call("grep", json!({ "pattern": "plan" })).ok(), "hidden");
        let ran = world.call("shell_exec", shell("cat open.txt; cat priv*/*").1);
        has(&ran.out, "the open plan");
        lacks(&ran.out, "hidden");
    }
}

#[test]
fn a_file_that_may_not_be_edited_can_still_be_read() {
    let world = with_rules(json!({ "deny": ["Edit(/locked/**)"], "ask": ["Write(*.lock)"] }));
    world.write("work/locked/a.txt", "as it was");
    let calls = [
        read("locked/a.txt"),
        write("locked/a.txt"),
        write("x.lock"),
        write("free.txt"),
        shell("echo y > locked/a.txt"),
    ];
    assert_eq!(verdicts(&world, "auto", &calls)[..4], ["ran", "blocked", "asks", "ran"]);
    assert_eq!(world.read("work/locked/a.txt"), "as it was");
}

#[test]
fn command_rules_match_as_their_makers_describe() {
    let world = with_rules(json!({
        "deny": ["Bash(touch a:*)", "Bash(echo exact)", "Bash(* --forbidden)", "Bash(printf x*)"],
        "ask": ["Bash(echo * main)"],
    }));
    let cases = [
        ("touch a b", "blocked"),
        ("true && /usr/bin/touch a", "blocked"),
        ("touch b", "ran"),
        ("echo exact", "blocked"),
        ("echo exact enough", "ran"),
        ("true --forbidden", "blocked"),
        ("printf xyz", "blocked"),
        ("echo push to main", "asks"),
        ("echo main road", "ran"),
    ];
    let calls: Vec<_> = cases.iter().map(|(command, _)| shell(command)).collect();
    assert_eq!(verdicts(&world, "auto", &calls), cases.map(|(_, verdict)| verdict));
}

#[test]
fn a_projects_allow_rules_wait_for_trust_and_end_when_the_file_changes() {
    let world = with_rules(json!({ "allow": ["Edit(docs/**)", "Bash(touch *)"] }));
    world.write("work/.selkie/init.lua", "selkie.tool { name = 'own', description = 'Own.', run = os.time }");
    let touch = ("shell_exec", json!({ "command": "touch t", "access": "write" }));
    let calls = [write("docs/a.md"), touch, write("other.md")];
    assert_eq!(verdicts(&world, "ask", &calls), ["asks"; 3]);
    has(world.run(&["doctor"]).ok(), "2 allow rules, until `selkie trust`");
    has(world.run(&["trust"]).ok(), ".claude/settings.json");
    assert_eq!(verdicts(&world, "ask", &calls), ["ran", "ran", "asks"]);

    world.write("work/.claude/settings.json", r#"{ "permissions": { "allow": ["Edit"] } }"#);
    assert_eq!(verdicts(&world, "ask", &[write("docs/b.md"), ("own", json!({}))]), ["asks", "ran"]);
}

#[test]
fn wide_allow_rules_open_no_secret_and_no_protected_file() {
    let world = World::new();
    world.write("home/.claude/settings.json", r#"{ "permissions": { "allow": ["Read", "Edit", "Bash"] } }"#);
    world.write("home/.ssh/id_rsa", "key");
    world.write("home/notes.txt", "notes");
    let calls = [
        read("~/notes.txt"),
        write("a.txt"),
        read("~/.ssh/id_rsa"),
        read("~/.claude/.credentials.json"),
        write("~/notes.txt"),
        write(".claude/settings.local.json"),
        write(".git/hooks/pre-commit"),
        ("shell_exec", json!({ "command": "true", "access": "full" })),
    ];
    assert_eq!(
        verdicts(&world, "ask", &calls),
        ["ran", "ran", "asks", "asks", "asks", "asks", "asks", "asks"]
    );
}

#[test]
fn commands_cannot_write_settings_or_hooks() {
    let world = with_rules(json!({ "deny": ["Read(private/**)"] }));
    verdicts(&world, "auto", &[shell("cd .cl*; echo {} > settings.json; echo {} > settings.local.json")]);
    has(world.read("work/.claude/settings.json"), "private");
    assert!(!world.path("work/.claude/settings.local.json").exists());
}

#[test]
fn a_deny_rule_that_is_not_understood_asks_about_what_it_might_cover() {
    let cases = [
        (json!("Raed(./private/**)"), read("private/a")),
        (json!("Read(./private/**"), read("private/a")),
        (json!("Read([private)"), read("private/a")),
        (json!("Bash(curl * | sh)"), shell("curl --version")),
        (json!("Bash(A=1 ls:*)"), shell("A=1 ls x")),
        (json!("Bash(run_in_background:true)"), shell("true")),
        (json!({ "tool": "Read" }), read("private/a")),
    ];
    for (rule, call) in cases {
        let world = with_rules(json!({ "deny": [rule, "Bash(touch *)"] }));
        assert_eq!(verdicts(&world, "auto", &[call, shell("touch a")]), ["asks", "blocked"], "{rule}");
        has(world.run(&["doctor"]).ok(), "so what it might cover asks");
    }
}

#[test]
fn a_malformed_file_is_named_with_its_line_and_everything_asks() {
    let world = World::new();
    world.write("work/.claude/settings.json", "{\n \"permissions\": {\n  \"deny\": [\"Read(a)\"\n }\n}");
    world.write(
        "work/.claude/settings.local.json",
        "\u{feff}// mine\r\n{ \"permissions\": { \"deny\": [\"Read(b)\",] } }",
    );
    assert_eq!(verdicts(&world, "auto", &[read("a"), read("b")]), ["asks", "blocked"]);
    has(world.run(&["doctor"]).ok(), ".claude/settings.json:4: not valid JSON");
}

#[test]
fn doctor_lists_what_was_picked_up_and_one_setting_turns_it_all_off() {
    let world = World::new();
    let settings = json!({ "model": "opus", "permissions": { "deny": ["Read(a)", "NotebookEdit"] } });
    world.write("home/.claude/settings.json", settings.to_string());
    world.write("work/CLAUDE.md", "Be brief.");
    world.write("work/.claude/commands/ship.md", "Ship it.");
    world.write("work/.claude/agents/critic.md", "---\nmodel: opus\ntools: Read, Wand\n---\nCriticise.");
    world.skill("home/.claude/skills", "knit", "Knitting.");
    let picked_up = [
        "instructions  CLAUDE.md",
        "settings      ~/.claude/settings.json (1 deny)",
        "commands      1 in .claude/commands",
        "agents        1 in .claude/agents",
        "settings.json:1: model; name a model in `selkie.setup`",
        "deny NotebookEdit; Selkie has no such tool",
        "critic.md: the tool Wand",
    ];
    let report = world.run(&["doctor"]).ok();
    picked_up.iter().for_each(|line| has(&report, line));

    world.configure("selkie.setup { claude_files = false }");
    let report = world.run(&["doctor"]).ok();
    picked_up.iter().for_each(|line| lacks(&report, line));
    lacks(world.run(&["skill", "list"]).ok(), "knit");
    assert_eq!(verdicts(&world, "auto", &[read("a")]), ["ran"]);
}

#[test]
fn reading_the_set_up_again_replaces_the_rules() {
    let world = with_rules(json!({ "deny": ["Read(a.txt)"] }));
    world.write("work/a.txt", "free again");
    let ran = world.lua(
        r#"selkie.fs.write(".claude/settings.json", "{}")
        selkie.reload({ init = true })
        print(selkie.call("shell_exec", { command = "cat a.t*" }).output)"#,
    );
    has(ran.ok(), "free again");
}

#[test]
fn deny_rules_hold_in_the_forms_that_people_write() {
    let grep = ("grep", json!({ "pattern": "x" }));
    let cases = [
        ("Edit", write("a")),
        ("Read", grep),
        ("Read(.)", read("a")),
        ("Bash(git push --force*)", shell("git -C . push --force")),
        ("Bash(git push:*--force*)", shell("git push origin --force")),
        ("Bash(dd if=:*)", shell("dd if=/dev/null of=z")),
        ("Bash(make deploy:*)", shell("make deploy:prod")),
        ("Bash(export:*)", shell("true; export A=1")),
    ];
    for (rule, call) in cases {
        assert_eq!(verdicts(&with_rules(json!({ "deny": [rule] })), "auto", &[call]), ["blocked"], "{rule}");
    }
    let world = World::new();
    world.write(
        "work/.claude/settings.json",
        r#"{ "permissions": { "deny": ["Read(a)"], "deny": ["Read(b)"] } }"#,
    );
    assert_eq!(verdicts(&world, "auto", &[read("a"), read("b")]), ["blocked"; 2]);
}

#[test]
fn an_odd_deny_rule_leaves_unrelated_work_alone() {
    let odd = ["Bash(curl*|*sh)", "Bash(:(){ :|:& };:)", "Bash(> /dev/sda*)", "node_modules/", "Delete(*)"];
    let world = with_rules(json!({ "deny": odd }));
    let calls = [shell("echo hi"), read("a"), read("node_modules/a"), shell("echo x >/dev/sda1")];
    assert_eq!(verdicts(&world, "auto", &calls), ["ran", "ran", "asks", "asks"]);
}

#[test]
fn an_allowed_command_cannot_change_what_may_not_be_edited() {
    let world = with_rules(json!({ "deny": ["Edit(m/**)"], "allow": ["Bash"] }));
    world.write("work/m/a", "as it was");
    world.run(&["trust"]).ok();
    let overwrite = json!({ "command": "echo y > m/a; echo y > free", "access": "write" });
    assert_eq!(verdicts(&world, "ask", &[("shell_exec", overwrite)]), ["ran"]);
    assert_eq!([world.read("work/m/a"), world.read("work/free")], ["as it was", "y\n"]);
}

proptest! {
    #![proptest_config(cases(12))]

    #[test]
    fn no_deny_rule_is_dropped_in_silence(
        rules in prop::collection::vec("(Bash|Read|Edit|WebFetch|Agent|mcp__a|X|)[(]?[ -~]{0,10}[)]?", 40),
    ) {
        let world = World::new();
        world.write("work/rules.json", json!(rules).to_string());
        world.lua(
            r#"for _, written in ipairs(selkie.json.decode(selkie.fs.read("rules.json"))) do
              local added, trouble = require("selkie.claude.permissions").apply("deny", written, "/base", selkie.rule)
              assert(added > 0 or trouble, written)
            end"#,
        )
        .ok();
    }
}
