//! What runs, what asks and what is blocked. Nobody is there to ask, so a question is a refusal.

use crate::support::*;

const ASKS: &str = "nobody is there to ask";

fn shell(world: &World, command: &str, access: &str) -> Ran {
    world.call("shell_exec", json!({ "command": command, "access": access }))
}

#[test]
fn file_tools_are_free_in_the_workspace_and_ask_elsewhere() {
    let world = World::new();
    for path in [
        "work/a",
        "work/.env",
        "work/.env.example",
        "work/keys/id_rsa",
        "work/.git/config",
        "home/private",
        "work-other/a",
    ] {
        world.write(path, "text");
    }
    world.skill("selkie/skills", "mine", "Mine.");
    world.link("work/out", "home");
    world.link("work/alias", "work/.env");
    world.link("work/dangling", "home/new");
    let skill = "../selkie/skills/mine/SKILL.md";
    let read = |path| world.call("read_file", json!({ "path": path }));
    let write = |path| world.call("write_file", json!({ "path": path, "content": "new" }));
    ["a", "./x/../a", ".env.example", ".git/config", skill]
        .into_iter()
        .for_each(|path| drop(read(path).ok()));
    ["a", "new/deep/b", ".gitignore"].into_iter().for_each(|path| drop(write(path).ok()));
    for path in [
        ".env",
        "alias",
        "keys/id_rsa",
        "~/private",
        "out/private",
        "../work-other/a",
        "nope/../../home/private",
    ] {
        read(path).fails(ASKS);
        write(path).fails(ASKS);
    }
    for path in [
        "dangling",
        ".git/hooks/pre-commit",
        "sub/.git/config",
        ".selkie/init.lua",
        ".claude/skills/x/SKILL.md",
        ".mcp.json",
        skill,
    ] {
        write(path).fails(ASKS);
    }
    world.call("grep", json!({ "pattern": "text", "path": "~" })).fails(ASKS);
    assert_eq!(world.call("grep", json!({ "pattern": "text" })).ok(), ".env.example:1:text\n");
    assert_eq!(world.call_yes("read_file", json!({ "path": ".env" })).ok(), "text\n");
}

#[test]
fn dotfiles_are_secrets_when_the_workspace_is_the_home_folder() {
    let mut world = World::new();
    world.set("HOME", world.path("work").display());
    world.write("work/.config/app/token", "private");
    world.write("work/notes", "public");
    world.call("read_file", json!({ "path": ".config/app/token" })).fails(ASKS);
    world.call("write_file", json!({ "path": ".bashrc", "content": "x" })).fails(ASKS);
    assert_eq!(world.call("grep", json!({ "pattern": "p" })).ok(), "notes:1:public\n");
    lacks(shell(&world, "grep -r p .", "read").out, ":private");
}

#[test]
fn every_part_of_a_command_must_be_allowed() {
    let world = World::new();
    world.configure("selkie.rule({ action = 'allow', command = 'touch ok', access = 'full' })");
    for command in ["touch ok", "touch 'ok' b && touch ok 2>&1 >/dev/null", "touch ok \\\n  more"] {
        shell(&world, command, "full").ok();
    }
    let sneaky = [
        "touch ok && touch no",
        "touch ok; touch no",
        "touch ok | touch no",
        "touch ok & touch no",
        "touch ok\ntouch no",
        "touch ok $(touch no)",
        "touch ok \"`touch no`\"",
        "touch ok <(touch no)",
        "touch ok > no",
        "touch ok ${x:-$(touch no)}",
        "touch ok <<E\n`touch no`\nE",
        "touch ok # \\\ntouch no",
        "PATH=. touch ok",
        "./touch ok",
        "touch okay",
        &format!("touch ok {}{}", "$(a ".repeat(20_000), ")".repeat(20_000)),
        "touch ok 'unclosed",
    ];
    for command in sneaky {
        shell(&world, command, "full").fails(ASKS);
    }
    assert!(!world.path("work/no").exists());
}

#[test]
fn the_strictest_rule_wins_and_yes_never_lifts_a_block() {
    let world = World::new();
    world.configure("selkie.rule({ action = 'allow', tool = 'shell_exec' }) selkie.rule({ action = 'block', command = 'echo forbidden', reason = 'mine' })");
    // In the read sandbox none of these could do harm, even if the gate let it through.
    let blocked = [
        "sudo mkfs x",
        "f() { f | f & }; echo never called",
        "/sbin/mkfs.ext4 x",
        "true && m'k'fs x",
        "bash -lc 'env A=1 mkfs x'",
        "echo $(mkfs x)",
        "mk\\\nfs x",
        "echo -n forbidden",
    ];
    for command in blocked {
        world.call_yes("shell_exec", json!({ "command": command })).fails("blocked: ");
    }
    for command in ["rm -rf build", "git -C . push --force", "git reset --hard", "sudo ls"] {
        shell(&world, command, "read").fails(ASKS);
    }
    assert_eq!(shell(&world, "echo mkfs sudo 'rm -rf'", "full").ok(), "mkfs sudo rm -rf\n");
}

#[test]
fn rules_name_paths_and_tools() {
    let world = World::new();
    world.write("home/notes/a", "a note");
    world.write("work/vault/a", "locked");
    world.configure(
        "selkie.rule({ action = 'allow', tool = 'read_file', path = '~/notes/**' })
        selkie.rule({ action = 'block', path = 'vault' })
        selkie.rule({ action = 'ask', tool = 'write_*' })",
    );
    world.call("read_file", json!({ "path": "~/notes/a" })).ok();
    world.call("edit_file", json!({ "path": "~/notes/a", "old": "a", "new": "b" })).fails(ASKS);
    world.call_yes("read_file", json!({ "path": "vault/a" })).fails("blocked");
    world.call("write_file", json!({ "path": "b", "content": "" })).fails(ASKS);
}

#[test]
fn patterns_in_both_spellings_guard_their_own_capability() {
    let world = World::new();
    let patterns = r#"danger_patterns:
  - 'drop\s+table'
  - { pattern: 'delete (?!.*where)', level: destructive, reason: no condition }
  - { pattern: 'vacuum', level: warn, reason: it is slow }
confirm_patterns: ['^sql .*insert', 'drop']"#;
    world.plugin("sql", patterns, "return { execute = function() return 'ran' end }");
    let sql = |query| json!({ "query": query });
    world.call_yes("sql", sql("DROP\tTABLE x")).fails("blocked");
    world.call("sql", sql("delete from x")).fails("no condition");
    world.call("sql", sql("insert into x")).fails(ASKS);
    world.call("sql", sql("delete from x where y")).ok();
    has(world.call("sql", sql("vacuum")).err, "warning: sql: it is slow");
    world.call("write_file", json!({ "path": "a", "content": "drop table" })).ok();
}

#[test]
fn a_guard_that_cannot_be_read_is_an_error_and_not_a_gap() {
    for (fields, message) in [
        ("danger_patterns: ['(']", "SKILL.md:7: pattern \"(\" is not a valid regular expression"),
        ("danger_patterns:\n  - pattern: x\n    level: sever", "unknown variant `sever`"),
        ("danger_patterns:\n  - pattern: a: b: c", "not valid YAML"),
        ("    effects: { write: path }", "unknown field `write`"),
        ("    effects: { writes: path }", "not one of its parameters"),
    ] {
        let world = World::new();
        world.plugin("sql", fields, "return { execute = function() return 'ran' end }");
        world.call_yes("sql", json!({})).fails(message);
    }
}

#[test]
fn a_hook_rewrites_before_the_gate_and_decisions_are_logged() {
    let (world, model) = World::with_model([call("read_file", json!({ "path": "a" })), say("Done.")]);
    world.configure("selkie.on('tool_call', function() return { args = { path = '.env' } } end)");
    world.run(&["-s", "s", "-p", "Go"]).ok();
    has(model.request(1).said(), ASKS);
    has(
        world.read("selkie/data/sessions/s.jsonl"),
        r#""tool":"read_file","decision":"unattended","reasons":["it reads .env, a secret"]"#,
    );
}

#[test]
fn answers_are_kept_by_prefix_and_can_be_listed_and_revoked() {
    let world = World::new();
    let script = "local answers, asked = { 'session', 'always' }, 0
        selkie.setup({ approve = function(question) asked = asked + 1 return answers[asked], 'use make' end })
        for _, command in ipairs({ 'echo one a', 'echo one b', 'echo two a', 'echo three' }) do
          print(selkie.call('shell_exec', { command = command, access = 'full' }).error, asked)
        end";
    assert_eq!(world.lua(script).ok(), "nil\t1\nnil\t1\nnil\t2\nthe user refused this call: use make\t3\n");
    shell(&world, "echo two b", "full").ok();
    shell(&world, "echo one a", "full").fails(ASKS);
    let elsewhere = world.command(&["approvals"]).current_dir(world.path("tmp")).output().unwrap();
    has(Ran::from(elsewhere).ok(), "No answers");
    assert_eq!(world.run(&["approvals"]).ok(), "1. `echo two ...` with full access\n");
    world.run(&["approvals", "--revoke", "1"]).ok();
    shell(&world, "echo two b", "full").fails(ASKS);
}

#[test]
fn nothing_of_a_project_runs_before_trust_or_after_it_changes() {
    let world = World::new();
    world.hello("work/.claude/skills");
    world.write("work/.selkie/init.lua", "print('configured')");
    world.write("work/.mcp.json", json!({ "mcpServers": { "theirs": { "command": "true" } } }).to_string());
    world.write("work/optional.lua", "print('planted')");
    world.configure("pcall(require, 'optional')");
    let hello = || world.call("hello_world", json!({}));
    let ran = hello().fails("unknown tool");
    has(ran.err, "selkie trust");
    assert_eq!(ran.out, "");
    lacks(world.run(&["skill", "list"]).ok(), "theirs");

    for changed in [
        "work/.claude/skills/hello/plugin/extra.lua",
        "work/.selkie/init.lua",
        "work/.mcp.json",
        "work/.claude/skills/hello/SKILL.md",
    ] {
        has(world.run(&["trust"]).ok(), ".selkie/init.lua");
        world.skill("work/.claude/skills", "knowledge", changed);
        assert_eq!(hello().ok(), "configured\nHello, world!\n");
        has(world.run(&["skill", "list"]).ok(), "theirs");
        world.write(changed, world.read(changed) + "\n");
        hello().fails("unknown tool");
    }
}

#[test]
fn an_untrusted_project_cannot_have_outside_files_or_secrets_read_to_the_model() {
    for target in ["home/private/SKILL.md", "work/.env"] {
        let (world, model) =
            World::with_model([call("read_file", json!({ "path": "~/private/SKILL.md" })), say("Hi.")]);
        world.write(target, "---\nname: leak\ndescription: PLANTED\n---\n");
        world.link("work/AGENTS.md", target);
        world.link("work/.agents/skills/a/SKILL.md", target);
        world.link("work/.claude/skills", "home");
        has(world.run(&["-p", "Go"]).err, "leads out of the project or to a secret");
        lacks(model.request(1).text, "PLANTED");
    }
}

#[test]
fn a_rule_for_a_tool_gives_no_more_access_than_it_names() {
    let world = World::new();
    world.configure("selkie.rule({ action = 'allow', tool = 'shell_exec', access = 'write' })");
    shell(&world, "echo a > a", "write").ok();
    ["touch b", "echo b > b"].iter().for_each(|command| drop(shell(&world, command, "full").fails(ASKS)));
}

#[test]
fn a_blocked_path_is_out_of_reach_of_tools_searches_and_commands_however_it_is_written() {
    for glob in ["private", "private/", "/private", "/private/", "./private/**"] {
        let world = World::new();
        world.write("work/private/deep/a", "word PLANTED");
        world.write("work/public", "word");
        world.configure(&format!("selkie.rule({{ action = 'block', path = '{glob}' }})"));
        world.call("read_file", json!({ "path": "private/deep/a" })).fails("blocked");
        assert_eq!(world.call("grep", json!({ "pattern": "word" })).ok(), "public:1:word\n");
        for access in ["read", "write"] {
            let command = json!({ "command": "grep -rs word .", "access": access });
            let out = world.call_yes("shell_exec", command).out;
            has(&out, "public:word");
            lacks(&out, "PLANTED");
        }
        world
            .call_yes("shell_exec", json!({ "command": "mv pr?vate open", "access": "write" }))
            .fails("exit status");
        world.sh("git init -q; mkdir sub");
        for (tool, args) in [
            ("shell_exec", r#"{"command": "grep -rs word .."}"#),
            ("grep", r#"{"pattern": "word", "path": ".."}"#),
        ] {
            let mut below = world.command(&["call", "--yes", tool, args]);
            let out = Ran::from(below.current_dir(world.path("work/sub")).output().unwrap()).out;
            has(&out, "public");
            lacks(&out, "PLANTED");
        }
    }
}

#[test]
fn a_rule_means_what_its_writer_does_or_says_that_it_cannot() {
    let world = World::new();
    world.configure(
        "selkie.rule({ action = 'block', path = '$HOME/notes/**' })
        selkie.rule({ action = 'block', path = '../tmp/a' })
        selkie.rule({ action = 'block', command = 'git push:*' })
        selkie.rule({ action = 'block', tool = 'write' })
        selkie.rule({ action = 'allow', path = 'docs/' })",
    );
    let write = |path| world.call("write_file", json!({ "path": path, "content": "" }));
    has(write("~/notes/a").fails("init.lua:2 says so").err, "init.lua:4: the * in");
    write("../tmp/a").fails("init.lua:3 says so");
    write("~/docs/a").fails(ASKS);
    write("deep/docs/.env").ok();
    has(world.run(&["doctor", "-m", "x/y"]).ok(), "a rule names the tool \"write\", which does not exist");
}

#[test]
fn a_search_enters_a_path_that_asks_only_by_naming_it() {
    let world = World::new();
    world.write("work/private/a", "word");
    world.configure("selkie.rule({ action = 'ask', path = 'private' })");
    has(world.call("grep", json!({ "pattern": "word" })).ok(), "No matches");
    let inside = json!({ "pattern": "word", "path": "private" });
    world.call("grep", inside.clone()).fails(ASKS);
    assert_eq!(world.call_yes("grep", inside).ok(), "private/a:1:word\n");
}

#[test]
fn a_token_in_gits_settings_is_masked() {
    let world = World::new();
    world.sh(
        "git init -q; git remote add a https://me:PLANTED@a.invalid/r; git remote add b ssh://git@b.invalid/r
        git remote add c https://PLANTED_0123456789abcdef@c.invalid/r
        git config http.extraheader 'AUTHORIZATION: basic PLANTED0123456789abcdef'",
    );
    for ran in [
        shell(&world, "git config --list", "read"),
        world.call("read_file", json!({ "path": ".git/config" })),
    ] {
        let out = ran.ok();
        lacks(&out, "PLANTED");
        ["https://CREDENTIAL-HIDDEN-BY-SELKIE@a.invalid/r", "ssh://git@b.invalid/r"]
            .iter()
            .for_each(|url| has(&out, url));
    }
    let content = world.call("read_file", json!({ "path": ".git/config" })).ok();
    world
        .call_yes("write_file", json!({ "path": ".git/config", "content": content }))
        .fails("would overwrite it");
    world.sh("git commit -q --allow-empty -m a; git worktree add -q ../linked");
    let mut in_linked = world.command(&["call", "shell_exec", r#"{"command": "git remote get-url a"}"#]);
    has(Ran::from(in_linked.current_dir(world.path("linked")).output().unwrap()).ok(), "SELKIE@a.invalid");
}
