//! A plugin's life, and the retry rule.

use crate::support::*;

const NOTE: &str = "local function note(word) io.open('notes', 'a'):write(word, ' '):close() end\n";

fn noting(world: &World, version: &str, execute: &str) {
    let lua = format!(
        "{NOTE} return {{ init = function() note('init{version}') end, destroy = function() note('destroy{version}') end,
        execute = function() {execute} return 'v{version}' end }}"
    );
    world.plugin("life", "", &lua);
}

#[test]
fn init_runs_once_at_first_use_and_destroy_at_exit() {
    let world = World::new();
    noting(&world, "", "");
    world.lua("selkie.call('find_files', { pattern = '*' })").ok();
    assert_eq!(world.read("work/notes"), "");
    assert_eq!(world.lua("selkie.map({ 1, 2, 3 }, function() selkie.call('life') end) os.exit(7)").status, 7);
    assert_eq!(world.read("work/notes"), "init destroy ");
}

#[test]
fn destroy_runs_after_a_signal_even_if_the_tool_never_waits() {
    for (signal, execute) in [
        (libc::SIGINT, "selkie.sleep(600)"),
        (libc::SIGTERM, "selkie.sleep(600)"),
        (libc::SIGINT, "while true do end"),
    ] {
        let world = World::new();
        noting(&world, "", &format!("selkie.fs.write('running', 'yes') {execute}"));
        let child = world.command(&["call", "life"]).spawn().unwrap();
        world.await_file("work/running");
        assert_eq!(stop(child, signal).status, 128 + signal);
        assert_eq!(world.read("work/notes"), "init destroy ");
    }
}

#[test]
fn a_reload_destroys_then_inits_and_a_broken_edit_changes_nothing() {
    let world = World::new();
    noting(&world, "2", "");
    world.write("work/second.lua", world.read("selkie/caps/life/plugin/init.lua"));
    noting(&world, "1", "");
    let ran = world.lua(
        "local function edit(file, text)
          selkie.fs.write(selkie.folders.config .. '/caps/life/' .. file, text)
          selkie.reload()
          print(selkie.call('life').output)
        end
        print(selkie.call('life').output)
        edit('plugin/init.lua', 'return {')
        edit('plugin/init.lua', selkie.fs.read('second.lua'))
        edit('SKILL.md', 'half an edit')",
    );
    has(&ran.err, "init.lua:1: unexpected symbol near <eof> (the working version stays)");
    assert_eq!(ran.ok(), "v1\nv1\nv2\nv2\n");
    assert_eq!(world.read("work/notes"), "init1 destroy1 init2 destroy2 ");
}

#[test]
fn a_throw_is_retried_unless_the_attempt_changed_something() {
    let server = Model::answering(|_| raw(200, "", "ok"));
    let request = |method| format!("selkie.http.request('{}', {{ method = '{method}' }})", server.url);
    let cases = [
        ("", "", 4),
        ("", "io.open('script.lua'):close() selkie.call('find_files', { pattern = '*' })", 4),
        ("", &request("GET"), 4),
        ("    idempotent: true", "selkie.fs.write('a', 'a')", 4),
        ("", "do return { success = false, error = 'boom' } end", 1),
        ("", &request("POST"), 1),
        ("", "selkie.fs.write('a', 'a')", 1),
        ("", "io.open('a', 'w'):close()", 1),
        ("", "log:write('a')", 1),
        ("", "os.execute('true')", 1),
        ("", "selkie.process.run({ 'true' })", 1),
        ("", "store:set('a', 1)", 1),
        ("", "selkie.call('write_file', { path = 'a', content = 'a' })", 1),
    ];
    std::thread::scope(|scope| {
        for (fields, action, attempts) in cases {
            scope.spawn(move || {
                let world = World::new();
                let plugin = format!(
                    "local store, log
                    return {{ init = function(ctx) store, log = ctx.store, io.open('log', 'w') end,
                      execute = function() print('attempt') {action} error('boom') end }}"
                );
                world.plugin("flaky", fields, &plugin);
                let out = world.lua("print(selkie.call('flaky').error)").ok();
                has(&out, "boom");
                assert_eq!(out.matches("attempt\n").count(), attempts, "{action}");
            });
        }
    });
}

#[test]
fn a_broken_plugin_is_reported_with_its_line_and_the_rest_goes_on() {
    let world = World::new();
    world.hello("selkie/caps");
    world.plugin("syntax", "", "\nreturn {{");
    world.plugin("start", "", "return { execute = print, init = function()\nerror('no start') end }");
    world.plugin("shape", "", "return 3");
    world.plugin("vague", "  - name: hi", "return { execute = print }");
    world.call("syntax", json!({})).fails("syntax/plugin/init.lua:3:");
    world.call("start", json!({})).fails("start/plugin/init.lua:3: no start");
    world.call("shape", json!({})).fails("must return a table with an execute function");
    world.call("hi", json!({})).fails("vague/SKILL.md:7: tool \"hi\" has no description");
    assert_eq!(world.call("hello_world", json!({})).ok(), "Hello, world!\n");
}

#[test]
fn a_plugin_has_its_folders_its_own_globals_and_modules_beside_it() {
    let world = World::new();
    let lua = "leak = true local ctx
        return { init = function(given) ctx = given end,
          execute = function() return ctx.plugin_dir .. ' ' .. ctx.workspace_root .. ' ' .. require('part') end }";
    world.plugin("where", "", lua);
    world.write("selkie/caps/where/plugin/part.lua", b"\xef\xbb\xbfreturn 'part'\r\n");
    let expected = format!(
        "{} {} part\tnil\n",
        world.path("selkie/caps/where/plugin").display(),
        world.path("work").display()
    );
    assert_eq!(world.lua("print(selkie.call('where').output, leak)").ok(), expected);
}

#[test]
fn only_a_folder_with_a_plugin_replaces_a_capability_and_other_clashes_are_errors() {
    let world = World::new();
    world.skill("selkie/skills", "shell", "Only knowledge.");
    assert_eq!(world.call_yes("shell_exec", json!({ "command": "echo real" })).ok(), "real\n");
    world.plugin("files", "visible: true", "return { execute = function() return 'mine' end }");
    assert_eq!(world.call("files", json!({})).ok(), "mine\n");
    world.call("read_file", json!({ "path": "a" })).fails("unknown tool");
    world.hello("selkie/caps");
    world.plugin("hello_world", "", "return { execute = print }");
    world.call("hello_world", json!({})).fails("both have a tool named hello_world");
    world.lua("selkie.session():activate('hello')").fails("both have a tool named hello_world");
}

#[test]
fn a_users_file_replaces_a_module_of_the_standard_library() {
    let (world, model) = World::with_model([say("Hi.")]);
    world.write("selkie/lua/selkie/catalog.lua", "return { render = function() return 'MY OWN' end }");
    world.run(&["-p", "Go"]).ok();
    has(model.request(0).text, "MY OWN");
}

#[test]
fn output_for_a_model_is_bounded_with_its_head_and_tail() {
    let world = World::new();
    world.plugin(
        "loud",
        "",
        "return { execute = function() return 'HEAD' .. ('é'):rep(500000) .. 'TAIL' end }",
    );
    let out = world.call_as_model("loud", json!({}));
    assert!(out.starts_with("HEAD") && out.contains("TAIL\n[The output is too long") && out.len() < 51_000);
    has(out, "bytes cut");
}
