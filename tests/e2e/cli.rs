//! The command line's contract.

use std::io::BufRead;

use crate::support::*;

#[test]
fn only_the_answer_goes_to_stdout_and_piped_input_joins_the_prompt() {
    let looking = Step::Reply {
        text: "Looking.".into(),
        calls: vec![("find_files".into(), json!({ "pattern": "*" }))],
        input_tokens: 100,
    };
    let (world, model) = World::with_model([looking, say("The answer.")]);
    let ran = world.pipe(&["-p", "Sum up"], b"\xef\xbb\xbfpiped text");
    assert_eq!(model.request(0).said(), "Sum up\n\npiped text");
    has(&ran.err, "Looking.");
    has(&ran.err, "find_files");
    assert_eq!(ran.ok(), "The answer.\n");
}

#[test]
fn json_events_are_all_that_stdout_has() {
    let (world, _model) = World::with_model([call("activate_skill", json!({ "name": "git" })), say("Done.")]);
    world.configure("print('noise') io.write('more noise')");
    let types = |out: String| {
        out.lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap()["type"].clone())
            .collect::<Vec<_>>()
    };
    let expected =
        ["turn_start", "reply", "tool_start", "activated", "tool_end", "text", "reply", "turn_end"];
    assert_eq!(types(world.run(&["--json", "-p", "Go"]).ok()), expected);
    assert_eq!(types(world.run(&["--json", "-p", "Go"]).fails("ended").out), ["turn_start", "error"]);
}

#[test]
fn a_schema_file_from_windows_gives_checked_json() {
    let (world, model) = World::with_model([say("{\"n\": \"one\"}"), say("Here:\n```json\n{\"n\": 1}\n```")]);
    let schema = json!({ "type": "object", "properties": { "n": { "type": "integer" } } }).to_string();
    world.write(
        "work/schema.json",
        format!("\u{feff}{schema}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    );
    assert_eq!(world.run(&["-p", "Count", "--schema", "schema.json"]).ok(), "{\"n\":1}\n");
    has(model.request(1).said(), "n: \"one\" is not of type \"integer\"");
}

#[test]
fn wrong_usage_exits_with_2() {
    let world = World::new();
    for args in [
        &["--nope"][..],
        &["-p", " "],
        &["call", "grep", "{"],
        &["call", "grep", "[]"],
        &["run"],
        &["-c", "-s", "x"],
        &["-p", "x", "trust"],
        &["--skill", "git", "trust"],
    ] {
        assert_eq!(world.run(args).status, 2, "{args:?}");
    }
}

#[test]
fn too_much_or_binary_input_is_refused() {
    let world = World::new();
    world
        .pipe(&["-m", "x/y", "-p", "Go"], vec![b'x'; 17 << 20])
        .fails("standard input is larger than the limit");
    world.pipe(&["-m", "x/y", "-p", "Go"], b"a\0b").fails("not text");
}

#[test]
fn a_broken_init_lua_stops_all_work_with_its_line_but_not_mending() {
    let world = World::new();
    world.configure("selkie.rule({ action = 'blok', command = 'rm' })");
    has(
        world.call("find_files", json!({ "pattern": "*" })).fails("init.lua:2: bad argument 'action'").err,
        "`block`",
    );
    world.run(&["session", "list"]).ok();
    world.run(&["approvals"]).ok();
}

#[test]
fn text_is_streamed_before_the_reply_ends() {
    let start = "HTTP/1.1 200 OK\r\n\r\ndata: {\"choices\":[{\"delta\":{\"content\":\"Early words\"}}]}\n\n";
    let (world, _model) = World::with_model([Step::Stall(start.into())]);
    assert_eq!(
        Terminal::start(world.command(&["-p", "Go"]), 80).expect("Early words").press("\x03").status(),
        Some(130)
    );
}

#[test]
fn a_closed_stdout_ends_a_script_quietly() {
    let world = World::new();
    let mut child = world.script("while true do print('y') end").spawn().unwrap();
    std::io::BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    let ran = Ran::from(child.wait_with_output().unwrap());
    assert_eq!((ran.status, ran.err.as_str()), (141, ""));
}

#[test]
fn another_closed_pipe_or_a_hangup_under_nohup_stops_nothing() {
    let world = World::new();
    world.script("print((io.popen('true', 'w'):write(('x'):rep(1 << 20)))) os.execute('kill -HUP $PPID') selkie.sleep(0.1) print('alive')");
    assert_eq!(world.sh(&format!("nohup {} run script.lua", env!("CARGO_BIN_EXE_selkie"))), "nil\nalive\n");
}

#[test]
fn doctor_completions_and_the_man_page_describe_this_selkie() {
    let (world, _model) = World::with_model([]);
    world.write("selkie/skills/bad/SKILL.md", "no frontmatter");
    world.plugin("typo", "", "return {");
    let report = world.run(&["doctor"]).ok();
    ["mock/m", "read sandbox", "bad/SKILL.md:1", "typo/plugin/init.lua:2"]
        .iter()
        .for_each(|part| has(&report, part));
    has(world.run(&["completions", "bash"]).ok(), "--continue");
    has(world.run(&["man"]).ok(), ".TH selkie 1");
}
