//! Nobody waits for a stranger. Each test hangs, or sees the wrong order, if one piece of work holds up another.

use crate::support::*;

const ASKS: &str = "    effects: { asks: it is new }";
/// A tool that asks, and an `approve` that notes each question and takes a moment over it.
const ASKING: &str = "selkie.tool({ name = 'risky', description = 'Risky.', effects = { asks = 'it is risky' }, run = function() return 'ran' end })
    selkie.setup({ approve = function(question) print('asked ' .. question.tool) selkie.sleep(0.02) return 'once' end })";

#[test]
fn calls_that_come_while_a_plugin_starts_wait_for_its_one_init() {
    let world = World::new();
    let plugin = "print('load') selkie.sleep(0.02) local ready = false
        return { init = function() print('init') selkie.sleep(0.05) ready = true end, execute = function() return ready end }";
    world.plugin("slow", "", plugin);
    let script = "local first = selkie.spawn(selkie.call, 'slow')
        local second, third = selkie.spawn(selkie.call, 'slow'), selkie.spawn(coroutine.wrap(selkie.call), 'slow')
        selkie.spawn(function() selkie.sleep(0.01) first:cancel() end)
        print(second:await().output, third:await().output)";
    assert_eq!(world.lua(script).ok(), "load\ninit\ntrue\ttrue\n");
}

#[test]
fn calls_that_come_during_a_reload_wait_for_the_new_version() {
    let world = World::new();
    let plugin = "local state = 'loaded'
        return { init = function() selkie.sleep(0.02) state = 'ready 1' end, execute = function() return state end,
          destroy = function() state = 'destroyed' selkie.emit('destroying') selkie.sleep(0.02) end }";
    world.plugin("life", "", plugin);
    let script = "local path, during = selkie.folders.config .. '/caps/life/plugin/init.lua', false
        selkie.call('life')
        selkie.on('destroying', function() during = true end)
        selkie.fs.edit(path, 'ready 1', 'ready 2')
        selkie.spawn(selkie.reload)
        while not during do selkie.sleep(0.001) end
        print(selkie.call('life').output)";
    assert_eq!(world.lua(script).ok(), "ready 2\n");
}

#[test]
fn plugins_whose_inits_call_themselves_and_each_other_start() {
    let world = World::new();
    for (name, other) in [("ping", "pong"), ("pong", "ping")] {
        let init = format!(
            "selkie.sleep(0.01) assert(selkie.call('{name}').success and selkie.call('{other}').success)"
        );
        world.plugin(
            name,
            "",
            &format!("return {{ init = function() {init} end, execute = function() return '{name}' end }}"),
        );
    }
    let script = "print(table.unpack(selkie.map({ 'ping', 'pong' }, function(name) return selkie.call(name).output end)))";
    assert_eq!(world.lua(script).ok(), "ping\tpong\n");
}

#[test]
fn a_call_that_asks_and_a_neighbours_init_that_asks_are_both_asked() {
    for calling in ["selkie.call", "coroutine.wrap(selkie.call)"] {
        let (world, model) =
            World::with_model([calls([("first", json!({})), ("second", json!({}))]), say("Done.")]);
        world.configure(ASKING);
        world.plugin(
            "first",
            "    effects: { read_only: true, asks: it is new }\nvisible: true",
            "return { execute = function() return 'one' end }",
        );
        let plugin = format!(
            "local got return {{ init = function() got = {calling}('risky').output end, execute = function() return got end }}"
        );
        world.plugin("second", "    effects: read_only\nvisible: true", &plugin);
        let out = world.run(&["-p", "Go"]).ok();
        ["asked first\n", "asked risky\n", "Done."].iter().for_each(|line| has(&out, line));
        assert_eq!(model.request(1).said(), "ran");
    }
}

#[test]
fn a_plugin_that_asks_may_have_an_init_that_asks() {
    let world = World::new();
    world.configure(ASKING);
    world.plugin(
        "both",
        ASKS,
        "return { init = function() selkie.call('risky') end, execute = function() return 'ok' end }",
    );
    let script = "selkie.map({ 1, 2 }, function() assert(selkie.call('both').success) end)";
    assert_eq!(world.lua(script).ok(), "asked risky\nasked both\nasked both\n");
}

#[test]
fn items_of_a_map_that_block_are_all_asked_and_all_go_on() {
    let world = World::new();
    world.configure(ASKING);
    let script = "local items = {} for n = 1, 30 do items[n] = n end
        local outputs = selkie.map(items, function()
          return coroutine.wrap(function() return selkie.map({ 'risky' }, function(name) return selkie.call(name).output end)[1] end)()
        end, { limit = 30 })
        print(table.concat(outputs))";
    assert_eq!(world.lua(script).ok(), format!("{}{}\n", "asked risky\n".repeat(30), "ran".repeat(30)));
}

#[test]
fn approve_may_ask_the_user() {
    let world = World::new();
    world.configure(ASKING);
    let script = "selkie.setup({ approve = function(question) return selkie.prompt('Run ' .. question.tool .. '?') end })
        print('it ' .. selkie.call('risky').output)";
    let mut terminal = Terminal::start(world.script(script), 80);
    terminal.expect("Run risky?").expect("> ").press("once\r");
    assert_eq!(terminal.expect("it ran").status(), Some(0));
}

#[test]
fn an_open_question_stops_only_the_clock_of_the_script_that_it_is_about() {
    let world = World::new();
    world.configure(ASKING);
    let script = "selkie.setup({ approve = function() return 'session' end })
        selkie.tool({ name = 'known', description = 'Known.', effects = { asks = 'it is new' }, run = function() return 'known' end })
        selkie.call('known')
        local is_asking, has_answer = false, false
        selkie.setup({ approve = function() is_asking = true while not has_answer do selkie.sleep(0.01) end return 'once' end })
        local script = selkie.process.lua('return selkie.call(\"risky\").output')
        while not is_asking do selkie.sleep(0.01) end
        local waiting = selkie.spawn(script.wait, script, { timeout = 0.6 })
        print(selkie.process.run({ 'sleep', '600' }, { timeout = 0.9 }).timed_out, selkie.call('known').output)
        has_answer = true
        io.write(waiting:await().stdout)";
    assert_eq!(world.lua(script).ok(), "true\tknown\nran\n");
}

#[test]
fn a_handler_may_change_a_session_during_a_reload() {
    let world = World::new();
    world.hello("selkie/caps");
    let script = "local session = selkie.session({ skills = { 'hello' } })
        selkie.on('event', function(event) if event.type == 'log' then session:deactivate('hello') end end)
        local path = selkie.folders.config .. '/caps/hello/SKILL.md'
        selkie.fs.edit(path, 'description: Say hello.', '')
        selkie.reload()
        print(#session:skills(), #session:tools())";
    let ran = world.lua(script);
    has(&ran.err, "the working version stays");
    assert_eq!(ran.ok(), "0\t8\n");
}

#[test]
fn events_that_wait_for_a_handler_are_handled_before_the_exit() {
    let script = "selkie.on('event', function(event) selkie.sleep(0.001) io.write(event.message, ' ') end)
        for n = 1, 5 do selkie.log.debug(n) end";
    assert_eq!(World::new().lua(script).ok(), "1 2 3 4 5 ");
}

/// The undo journal's note is a named pipe here, so the write waits on the disk for as long as the test likes.
#[test]
fn a_write_that_waits_for_the_disk_holds_up_no_other_session() {
    let (world, model) = (World::new(), Model::answering(|_| say("Hi.")));
    world.use_model(&model, "");
    world.sh("mkdir -p ../selkie/data/undo/slow.d; mkfifo ../selkie/data/undo/slow.d/note.json");
    let script = "local slow = selkie.session({ name = 'slow' })
        local write = selkie.spawn(slow.call, slow, 'write_file', { path = 'a', content = 'a' })
        while #selkie.fs.list('.') < 2 do selkie.sleep(0.001) end
        local other = selkie.session()
        print(other:ask('Go').text, other:call('write_file', { path = 'b', content = 'b' }).success, write:done())
        io.open(selkie.folders.data .. '/undo/slow.d/note.json', 'w'):close()
        write:await()";
    assert_eq!(world.lua(script).ok(), "Hi.\ttrue\tfalse\n");
}

#[test]
fn other_tasks_run_during_a_scan_for_secrets_and_a_large_edit() {
    let world = World::new();
    world.sh("seq -f %g.key 4000 | xargs touch; yes 'a line' | head -c 5000000 > large");
    // Both calls fail after that work, so they wait for nothing else.
    let script = "selkie.rule({ action = 'block', command = 'true' })
        local function lets_others_run(tool, args)
          local other = selkie.spawn(os.time)
          return not selkie.call(tool, args).success and other:done()
        end
        selkie.call('shell_exec', { command = 'true', access = 'full' })
        selkie.call('read_file', { path = 'script.lua' })
        print(lets_others_run('shell_exec', { command = 'true' }), lets_others_run('edit_file', { path = 'large', old = 'line', new = '' }))";
    assert_eq!(world.lua(script).ok(), "true\ttrue\n");
}

#[test]
fn many_blocked_calls_share_the_start_of_a_plugin() {
    let world = World::new();
    world.write("work/a", "a");
    let script = "local function read(path) return selkie.call('read_file', { path = path }).output end
        print(table.concat(selkie.map({ ('.'):rep(30):byte(1, -1) }, function() return (('a'):gsub('.', read)) end)))";
    assert_eq!(world.lua(script).ok(), "a".repeat(30) + "\n");
}

#[test]
fn a_module_that_writes_a_file_is_loaded_once() {
    let (world, module) = (World::new(), "print('loaded') selkie.fs.write('made', '') return {}");
    world.write("work/part.lua", module);
    world.write("selkie/caps/user/plugin/part.lua", module);
    world.plugin("user", "", "return { execute = function() return require('part') end }");
    let script =
        "selkie.map({ 1, 2, 3 }, function() require('part') assert(selkie.call('user').success) end)";
    assert_eq!(world.lua(script).ok(), "loaded\nloaded\n");
}

#[test]
fn a_handler_may_call_a_plugin_whose_init_is_asking_a_model() {
    let (world, _model) = World::with_model([say("Hi.")]);
    world.plugin("chat", "", "local said return { init = function() said = selkie.session():ask('Go').text end, execute = function() return said end }");
    let script = "selkie.on('event', function(event) if event.type == 'turn_end' then print(selkie.call('chat').output) end end)
        selkie.call('chat')";
    assert_eq!(world.lua(script).ok(), "Hi.\n");
}

#[test]
fn a_handler_that_is_behind_or_stuck_does_not_keep_selkie_from_ending() {
    let world = World::new();
    world.plugin("life", "", "return { execute = os.time, destroy = function() print('destroyed') end }");
    let behind = "selkie.call('life') selkie.on('event', function() selkie.sleep(0.005) end)
        selkie.spawn(function() while true do selkie.log.debug('more') selkie.sleep(0) end end)
        selkie.sleep(0.05)";
    assert_eq!(world.lua(behind).ok(), "destroyed\n");

    let stuck = "selkie.call('life') selkie.on('event', function() selkie.fs.write('stuck', 'yes') selkie.sleep(600) end)
        selkie.log.debug('once') selkie.sleep(600)";
    let child = world.script(stuck).spawn().unwrap();
    world.await_file("work/stuck");
    let ran = stop(child, libc::SIGTERM);
    assert_eq!((ran.status, ran.out.as_str()), (143, "destroyed\n"));
}

#[test]
fn after_an_exit_no_other_item_starts_and_no_read_is_waited_for() {
    let world = World::new();
    world.plugin("life", "", "return { execute = os.time, destroy = function() selkie.sleep(0.05) end }");
    let ran = world.lua("selkie.call('life') selkie.map({ 1, 2, 3 }, function(n) print(n) os.exit(3) end)");
    assert_eq!((ran.status, ran.out.as_str()), (3, "1\n"));
    world.write("work/large", "x".repeat(2 << 20));
    assert_eq!(world.lua("selkie.spawn(os.exit, 3) selkie.fs.read('large') selkie.sleep(600)").status, 3);
}
