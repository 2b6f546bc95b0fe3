//! `selkie run` and `selkie test`, and what of the Lua API needs more than one process.

use crate::support::*;

#[test]
fn the_lua_tests_pass() {
    let folders = ["tests/lua", "examples"].map(|folder| format!("{ROOT}/{folder}"));
    let out = World::new().run(&["test", &folders[0], &folders[1]]).ok();
    assert!(out.lines().filter(|line| line.starts_with("ok ")).count() > 40, "{out}");
}

#[test]
fn a_failing_lua_test_is_shown_with_its_line() {
    let world = World::new();
    world.run(&["test"]).fails("there are no tests");
    world.write(
        "work/a_test.lua",
        "local test = require('selkie.test')\ntest('sums', function(t)\n  t.equal({ 1 + 1 }, { 3 })\nend)",
    );
    let ran = world.run(&["test"]);
    has(&ran.out, "a_test.lua:3: expected { 3 }\n     got { 2 }");
    assert!(ran.status == 1 && ran.out.ends_with("0 passed, 1 failed\n"));
}

#[test]
fn a_script_has_a_shebang_arguments_input_neighbours_and_a_status() {
    let world = World::new();
    world.write("tools/near.lua", "return 'near'");
    let code = "print(table.concat(arg, ','), select('#', ...), io.read('a'), (require('near')))\nreturn 3";
    world.write("tools/tool", format!("#!{} run\n{code}", env!("CARGO_BIN_EXE_selkie")));
    assert_eq!(
        world.sh("chmod +x ../tools/tool; printf in | ../tools/tool --yes -m 'b c' || echo $?"),
        "--yes,-m,b c\t3\tin\tnear\n3\n"
    );
}

#[test]
fn a_traceback_shows_the_users_lines_and_no_others() {
    let ran = World::new().lua(
        "\nlocal function inner()\n  selkie.fs.read(nil)\nend\nselkie.map({ 1 }, function()\n  inner()\nend)",
    );
    let err = ran
        .fails("item 1: script.lua:3: bad argument 'path' to selkie.fs.read: expected a string, got nil")
        .err;
    has(&err, "\tscript.lua:6:");
    lacks(&err, "[C]");
}

#[test]
fn ctrl_c_ends_a_script_however_it_is_stuck() {
    let stuck = [
        "while true do pcall(function() while true do end end) end",
        "while true do pcall(selkie.sleep, 600) end",
        "coroutine.wrap(function() selkie.sleep(600) end)()",
        "coroutine.wrap(function() while true do end end)()",
        "string.find(('a'):rep(100), ('a*'):rep(50) .. 'b')",
    ];
    for code in stuck {
        let world = World::new();
        let child = world.script(&format!("selkie.fs.write('stuck', 'yes') {code}")).spawn().unwrap();
        world.await_file("work/stuck");
        assert_eq!(stop(child, libc::SIGINT).status, 130, "{code}");
    }
}

const BATCH: &str = "local results = selkie.map(selkie.json.decode(selkie.fs.read('items')), function(item)
      if item == 'c' and selkie.fs.stat('hang') then selkie.fs.write('hanging', 'yes') selkie.sleep(600) end
      io.write(item) return { item:upper() }
    end, { limit = 1, checkpoint = 'job' })
    print(selkie.json.encode(results))";

fn kill_halfway(world: &World) {
    world.write("work/items", r#"["a", "b", "c"]"#);
    world.write("work/hang", "");
    let child = world.script(BATCH).spawn().unwrap();
    world.await_file("work/hanging");
    stop(child, libc::SIGKILL);
    world.sh("rm hang hanging");
}

#[test]
fn a_killed_map_does_only_the_rest_and_a_finished_one_starts_afresh() {
    let world = World::new();
    kill_halfway(&world);
    world.write("work/items", r#"["a", "x", "c"]"#);
    let ran = world.lua(BATCH);
    has(&ran.err, "reused 1 of 3 items");
    assert_eq!(ran.ok(), "xc[[\"A\"],[\"X\"],[\"C\"]]\n");
    assert!(world.lua(BATCH).ok().starts_with("axc["));
}

#[test]
fn a_checkpoint_belongs_to_its_script_arguments_model_and_workspace() {
    let world = World::new();
    kill_halfway(&world);
    let edited = world.lua(&format!("{BATCH} -- edited"));
    has(&edited.err, "has 2 finished items, but the script");
    assert!(edited.ok().starts_with("abc["));
    assert!(
        Ran::from(world.script(BATCH).env("SELKIE_MODEL", "other/m").output().unwrap())
            .ok()
            .starts_with("abc[")
    );
    assert!(Ran::from(world.script(BATCH).arg("German").output().unwrap()).ok().starts_with("abc["));
    world.sh("cp items script.lua ../tmp");
    assert!(
        Ran::from(world.script(BATCH).current_dir(world.path("tmp")).output().unwrap())
            .ok()
            .starts_with("abc[")
    );
    assert!(world.lua(BATCH).ok().starts_with("c["));
}

#[test]
fn a_map_shows_a_progress_bar_on_a_terminal() {
    let world = World::new();
    let mut terminal = Terminal::start(
        world.script("selkie.map({ 1, 2, 3 }, function() selkie.sleep(0.2) end, { limit = 1 })"),
        80,
    );
    assert_eq!(terminal.expect("2/3").status(), Some(0));
}

#[test]
fn hundreds_of_sessions_need_few_file_handles() {
    let (world, model) = (World::new(), Model::answering(|_| say("Hi.")));
    world.use_model(&model, "");
    world.script("local all = {} for n = 1, 300 do all[n] = selkie.session() all[n]:ask('Go') end print(all[200]:ask('Again').text)");
    assert_eq!(world.sh(&format!("ulimit -n 128; {} run script.lua", env!("CARGO_BIN_EXE_selkie"))), "Hi.\n");
}

#[test]
fn a_started_process_goes_on_while_lua_never_waits() {
    let script = "local child = selkie.process.start({ 'head', '-c', '1000000', '/dev/zero' })
        while not child:status() do end print(#child:read())";
    assert_eq!(World::new().lua(script).ok(), "1000000\n");
}

#[test]
fn work_in_the_background_ends_and_is_cancelled_while_lua_is_blocked() {
    let script = "local cancelled = selkie.spawn(selkie.process.run, { 'sh', '-c', 'echo $$ > pid; exec sleep 600' })
        while not selkie.fs.stat('pid') or selkie.fs.read('pid') == '' do selkie.sleep(0.001) end
        cancelled:cancel() pcall(cancelled.await, cancelled)
        local flood = selkie.spawn(selkie.process.run, { 'sh', '-c', 'touch began; until [ -e go ]; do sleep 0.01; done; head -c 1000000 /dev/zero; touch done' })
        while not selkie.fs.stat('began') do selkie.sleep(0.001) end
        os.execute('touch go; while [ ! -e done ] || kill -0 $(cat pid) 2>/dev/null; do sleep 0.01; done')
        print(#flood:await().stdout)";
    assert_eq!(World::new().lua(script).ok(), "1000000\n");
}

#[test]
fn a_flag_or_a_command_that_will_have_no_effect_is_pointed_out() {
    let (world, _model) = World::with_model([say("Sent.")]);
    world.write("work/s.lua", "local own = '--mode'");
    let ran = world.run(&["run", "s.lua", "--max-cost=1", "--mode", "--other"]);
    assert_eq!(ran.err.lines().count(), 1);
    has(ran.err, "--max-cost is passed to the script");
    has(world.run(&["-p", "/nosuch thing"]).err, "/nosuch is no skill");
}
