//! Stored sessions.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

const LOG: &str = "selkie/data/sessions/s.jsonl";

#[test]
fn sessions_are_continued_listed_shown_forked_and_deleted() {
    let (world, model) = World::with_model([
        call("activate_skill", json!({ "name": "git" })),
        say("One."),
        say("Two."),
        say("Three."),
    ]);
    world.lua("selkie.session({ skills = { 'git' } })").ok();
    world.run(&["-c", "-p", "Go"]).fails("no earlier session");
    world.run(&["-s", "../odd name", "-p", "First"]).ok();
    world.run(&["-c", "-p", "Second"]).ok();
    let listed = world.run(&["session", "list", "--json"]).json();
    assert_eq!(
        [&listed[0]["name"], &listed[0]["title"], &listed[0]["skills"][0]],
        ["../odd name", "First", "git"]
    );
    has(world.run(&["session", "show", "../odd name"]).ok(), "[user]\nSecond\n\n[assistant]\nTwo.");
    assert_eq!(world.run(&["session", "fork", "../odd name", "copy"]).ok(), "copy\n");
    world.run(&["session", "delete", "../odd name"]).ok();
    world.run(&["session", "show", "../odd name"]).fails("there is no session named");
    world.run(&["-s", "copy", "-p", "Third"]).ok();
    assert_each_extends_the_last(&model);
    let count = |args| world.run(args).ok().lines().count();
    assert_eq!([count(&["session", "list"]), count(&["session", "list", "--all"])], [1, 2]);
    world.run(&["session", "delete", "--scripted"]).ok();
    assert_eq!(count(&["session", "list", "--all"]), 1);
}

#[test]
fn logs_are_private() {
    let (world, _model) = World::with_model([say("Hi.")]);
    world.run(&["-s", "s", "-p", "Go"]).ok();
    for path in [LOG, "selkie/data/sessions", "selkie/data"] {
        assert_eq!(world.path(path).metadata().unwrap().permissions().mode() & 0o077, 0, "{path}");
    }
}

#[test]
fn a_session_keeps_its_model_until_another_is_named() {
    let (world, first) =
        World::with_model([call("activate_skill", json!({ "name": "lua" })), say("One."), say("Two.")]);
    world.run(&["-s", "s", "-m", "mock/chosen", "-p", "Go"]).ok();
    world.run(&["-s", "s", "-p", "Go"]).ok();
    assert_eq!(first.request(2).body["model"], "chosen");

    let second = Model::new([say("Three.")]);
    world.write("selkie/init.lua", "local selkie = require('selkie')\n");
    world.configure(&format!("selkie.provider({{ name = 'b', api = 'anthropic', base_url = '{}' }}) selkie.setup({{ model = 'b/m' }})", second.url));
    world.run(&["-s", "s", "-p", "Go"]).fails("unknown model \"mock/chosen\"");
    world.run(&["-s", "s", "-m", "b/m", "-p", "Go"]).ok();
    assert_eq!(second.request(0).items()[2]["content"][0]["type"], "tool_result");
    assert!(second.request(0).tool_names().contains(&"lua_run_script"));
}

#[test]
fn a_second_process_is_refused_and_a_stopped_tool_gets_a_result() {
    for signal in [libc::SIGINT, libc::SIGKILL] {
        let command = json!({ "command": "sleep 600 & echo $! > pid; wait", "access": "full" });
        let (world, model) = World::with_model([
            calls([("shell_exec", command), ("grep", json!({ "pattern": "x" }))]),
            say("Back."),
        ]);
        let child = world.command(&["--yes", "-s", "s", "-p", "Go"]).spawn().unwrap();
        let pid = world.await_file("work/pid");
        world.run(&["-s", "s", "-p", "Me too"]).fails("session \"s\" is in use by another process");
        assert_eq!(stop(child, signal).status, if signal == libc::SIGINT { 130 } else { -1 });
        await_death(&pid);
        world.run(&["-s", "s", "-p", "Go on"]).ok();
        model.request(1).assert_acceptable();
        has(&model.request(1).items()[3], "interrupted");
        assert_each_extends_the_last(&model);
    }
}

#[test]
fn a_torn_or_damaged_line_is_reported_and_the_rest_is_kept() {
    let (world, model) = World::with_model([
        call("find_files", json!({ "pattern": "*" })),
        say("One."),
        say("Two."),
        say("Three."),
    ]);
    world.run(&["-s", "s", "-p", "Go"]).ok();
    world.write(LOG, world.read(LOG) + "{\"message\":{\"mess");
    has(world.run(&["-s", "s", "-p", "More"]).err, "half-written last line");
    assert_each_extends_the_last(&model);
    world.write(LOG, world.read(LOG).replace("{\"call\":", "{\"c@ll\"!"));
    has(world.run(&["-s", "s", "-p", "More"]).err, "skipped a damaged line");
    model.request(3).assert_acceptable();
    has(model.request(3).text, "Two.");
}

#[test]
fn a_log_of_a_newer_format_is_left_alone() {
    let (world, _model) = World::with_model([]);
    world.write(LOG, "{\"version\":99}\n{\"half");
    world.run(&["-s", "s", "-p", "Go"]).fails("needs a newer Selkie");
    assert_eq!(world.read(LOG), "{\"version\":99}\n{\"half");
}

#[test]
fn a_full_disk_stops_the_turn_before_anything_unrecorded_runs() {
    let write = call("write_file", json!({ "path": "big", "content": "x".repeat(100_000) }));
    let (world, model) = World::with_model([say("One."), write, say("Two.")]);
    world.run(&["-s", "s", "-p", "Go"]).ok();
    let mut limited = world.program("/bin/sh");
    limited.args([
        "-c",
        "trap '' XFSZ; ulimit -f 64; exec \"$0\" -s s -p Write",
        env!("CARGO_BIN_EXE_selkie"),
    ]);
    Ran::from(limited.output().unwrap()).fails("cannot save the session");
    assert!(!world.path("work/big").exists());
    assert_eq!(world.run(&["-s", "s", "-p", "Again"]).err, "");
    assert_each_extends_the_last(&model);
}

#[test]
fn a_folder_that_cannot_be_written_is_named_before_any_request() {
    let (world, model) = World::with_model([]);
    world.write("selkie/data", "a file is in the way");
    world.run(&["-p", "Go"]).fails("cannot save the session");
    assert!(model.requests().is_empty());
}

#[test]
fn activations_survive_a_damaged_store_and_are_rebuilt_from_the_log() {
    let hello = || call("hello_world", json!({}));
    let (world, model) = World::with_model([
        call("activate_skill", json!({ "name": "hello" })),
        say("1"),
        hello(),
        say("2"),
        say("3"),
    ]);
    world.hello("selkie/caps");
    world.run(&["-s", "s", "-p", "Go"]).ok();
    world.write("selkie/data/store/conf", "damage, and long enough to have a checksum");
    has(world.run(&["-s", "s", "-p", "Go"]).err, "is damaged. Move that folder away");
    assert_eq!(model.request(3).said(), "Hello, world!");
    std::fs::remove_dir_all(world.path("selkie/data/store")).unwrap();
    world.run(&["-s", "s", "-p", "Go"]).ok();
    assert_eq!(world.run(&["session", "list", "--json"]).json()[0]["skills"], json!(["hello"]));
}

#[test]
fn undo_works_after_a_restart_and_spares_the_users_later_work() {
    let write = |path, content| ("write_file", json!({ "path": path, "content": content }));
    let edit = |path, old, new| ("edit_file", json!({ "path": path, "old": old, "new": new }));
    let second = calls([edit("a", "1", "2"), edit("a", "2", "3"), edit("b", "0", "2"), write("new/c", "c")]);
    let (world, model) =
        World::with_model([calls([write("a", "a1")]), say("1"), second, say("2"), say("3"), say("4")]);
    world.write("work/b", "b0");
    (0..3).for_each(|_| drop(world.run(&["-s", "s", "-p", "Go"]).ok()));
    world.write("work/b", "the user's");
    has(world.run(&["session", "undo"]).ok(), "b, which has changed since");
    assert_eq!([world.read("work/a"), world.read("work/b")], ["a1", "the user's"]);
    assert!(!world.path("work/new/c").exists());
    has(world.run(&["session", "undo"]).ok(), "Removed a.");
    has(world.run(&["session", "undo"]).ok(), "nothing to undo");
    world.run(&["-s", "s", "-p", "Go"]).ok();
    has(model.request(5).text, "The user undid");
}

#[test]
fn a_resumed_session_does_not_pass_for_one_with_fewer_tools() {
    let (world, _model) = World::with_model([say("Done.")]);
    world.run(&["-s", "s", "-p", "Go"]).ok();
    world.lua("selkie.session({ name = 's', tools = {} })").fails("began with other tools");
    has(world.lua("selkie.session({ name = 's', system = 'New.' })").err, "keeps the system prompt");
}

#[test]
fn the_log_has_each_turn_and_keeps_notes_apart_from_the_users_words() {
    let (world, model) = World::with_model([say("One."), say("not JSON"), say("2")]);
    world.configure("selkie.context.remove('project') selkie.context.add({ name = 'n', scope = 'turn', provide = function(_, said) return #said .. ' bytes' end })");
    world.lua("local s = selkie.session({ name = 's' }) s:ask('First') s:activate('git') s:ask('Second', { schema = { type = 'integer' } })").ok();
    assert_eq!(model.request(0).said(), "5 bytes\n\nFirst");
    assert!(model.request(1).said().starts_with("6 bytes\n\nSecond\n\nGive your final answer"));

    let turns = world.lua("print(selkie.json.encode(selkie.session({ name = 's' }):turns()))").json();
    assert_eq!(
        turns,
        json!([
            { "number": 1, "words": "First", "time": turns[0]["time"], "files": [] },
            { "number": 2, "words": "Second", "time": turns[1]["time"], "files": [] },
        ])
    );
    assert!(turns[0]["time"].as_i64() > Some(1_700_000_000));
    let history = world.run(&["session", "show", "s", "--json"]).json();
    let words: Vec<_> =
        history.as_array().unwrap().iter().filter_map(|message| message["words"].as_str()).collect();
    assert_eq!(words, ["First", "Second"]);
    has(world.run(&["session", "show", "s"]).ok(), "[note]\n5 bytes\n\n[user]\nFirst\n");
}

#[test]
fn sessions_that_are_let_go_of_end_without_waiting_for_the_exit() {
    let (world, model) = (World::new(), Model::answering(|_| say("Hi.")));
    world.use_model(&model, "");
    let script = "local ended, kept = {}, selkie.session()
        selkie.on('session_end', function(event) table.insert(ended, event.session.name) print('end') end)
        kept:ask('Go')
        for _ = 1, 100 do selkie.session():ask('Go') collectgarbage() end
        assert(#ended > 80 and not table.concat(ended):find(kept.name), #ended)";
    assert_eq!(world.lua(script).ok(), "end\n".repeat(101));
}
