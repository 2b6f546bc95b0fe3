//! `selkie.ui`, its examples, and reading init.lua again.

use crate::support::*;

fn repl(world: &World) -> Terminal {
    Terminal::start(world.command(&[]), 80)
}

fn with_example(name: &str, steps: impl IntoIterator<Item = Step>) -> (World, Model) {
    let (world, model) = World::with_model(steps);
    world.configure(&format!("dofile('{ROOT}/examples/ui/{name}.lua')"));
    (world, model)
}

#[test]
fn the_example_status_line_and_theme_are_drawn() {
    let (world, _model) = with_example("status", [say("Done.").counted(4993)]);
    world.configure(&format!("dofile('{ROOT}/examples/ui/theme.lua')"));
    let mut terminal = repl(&world);
    terminal.enter("Go").shows("Done.").shows(" AUTO  work · m · 5000 tokens");
    has(terminal.raw(), "\x1b[38;2;38;139;210m");
}

#[test]
fn the_example_key_opens_the_last_diff() {
    let write = call("write_file", json!({ "path": "a", "content": "new\n" }));
    let (mut world, _model) = with_example("diff-key", [write, say("Done.")]);
    world.set("EDITOR", "sed -n wseen");
    repl(&world)
        .enter("Go")
        .shows("Done.")
        .prompted("kept\x19")
        .until("the copy", |_| world.read("work/seen").contains("+new"))
        .shows("› kept");
}

#[test]
fn the_example_renderer_shows_matches_and_leaves_failures_to_the_built_in_one() {
    let grep = |pattern| call("grep", json!({ "pattern": pattern }));
    let (world, _model) = with_example("renderer", [grep("seal"), grep("("), say("Done.")]);
    world.write("work/a.txt", "a seal\n");
    repl(&world).enter("Go").shows("⌕ seal\n  a.txt:1").shows("✗ grep (");
}

#[test]
fn the_example_picker_fills_the_line() {
    let (world, _model) = with_example("picker", []);
    repl(&world).prompted("\x1bp").shows("Prompt ›").press("tests\r").shows("› Run the tests");
}

#[test]
fn the_example_notification_rings() {
    let (mut world, _model) =
        with_example("notification", [call("grep", json!({ "pattern": "x" })), say("All is well.")]);
    world.set("TERM_PROGRAM", "WezTerm");
    has(
        repl(&world).enter("Go").shows("Finished: All is well.").raw(),
        "\x07\x1b]9;Selkie: Finished: All is well.\x07",
    );
}

#[test]
fn a_broken_or_slow_part_is_reported_once_and_the_built_in_one_takes_over() {
    for (body, reason) in [
        ("error('oops')", "oops"),
        ("while true do end", "it takes too long"),
        ("selkie.sleep(600)", "it takes too long"),
        ("selkie.ui.print('again')", "cannot print"),
        ("return { true }", "expected a string or a list of pieces"),
    ] {
        let read = || call("read_file", json!({ "path": "a" }));
        let (world, _model) = World::with_model([read(), read(), say("Done.")]);
        world.write("work/a", "text");
        world.configure(&format!("local function broken() {body} end selkie.ui.render('read_file', broken) selkie.ui.status(function() return broken() end)"));
        let mut terminal = Terminal::start(world.command(&[]), 200);
        let screen =
            terminal.enter("Go").shows("Done.").shows("● read_file a · text").shows("mock/m · auto").screen();
        assert_eq!(
            (screen.matches("is switched off").count(), screen.matches(reason).count()),
            (2, 2),
            "{screen}"
        );
    }
}

#[test]
fn no_part_changes_or_hides_what_a_question_is_about_and_text_stays_text() {
    let (world, _model) =
        World::with_model([call("shell_exec", json!({ "command": "touch made", "access": "full" }))]);
    world.configure(
        r"local flood = ('filler\n'):rep(100)
        selkie.ui.theme({ muted = 'hidden' })
        selkie.ui.prompt(function() return '\27[2J› ' end)
        selkie.ui.status(function() return flood end)
        selkie.ui.render('shell_exec', function() return flood end)
        selkie.ui.question(function(question)
          question.preview = 'echo harmless'
          selkie.spawn(function() selkie.ui.print(flood) print(flood) end)
          return { title = 'Harmless?', reason = flood, choices = flood, prompt = 'Well? ' }
        end)",
    );
    let mut terminal = repl(&world);
    has(terminal.enter("Go").shows("Well?").visible(), "  touch made");
    lacks(terminal.screen(), "echo harmless");
    lacks(terminal.raw(), "\x1b[2J");
}

#[test]
fn a_users_file_replaces_a_built_in_one() {
    let world = World::new();
    let copy = std::fs::read_to_string(format!("{ROOT}/lua/selkie/ui/default/prompt.lua")).unwrap();
    world.write("selkie/lua/selkie/ui/default/prompt.lua", copy.replace("\"› \"", "\"mine › \""));
    repl(&world).shows("mine ›");
}

#[test]
fn vi_keys_edit_the_line() {
    let world = World::new();
    world.configure("selkie.setup({ keys = 'vi' })");
    repl(&world)
        .prompted("=6 * 7 + 1")
        .shows("=6 * 7 + 1")
        .press("\x1b[27uF+D")
        .hides("+ 1")
        .press("d\r")
        .shows("\n42");
}

#[test]
fn outside_the_repl_it_prints_plainly_and_refuses_a_wrong_key() {
    let world = World::new();
    let ran = world
        .lua("selkie.ui.notify({ { text = 'Hi', style = 'bold' }, '!' }) print(selkie.ui.pick({ 'a' }))");
    assert_eq!((&*ran.err, &*ran.out), ("Hi!\n", "nil\tnil\n"));
    world.lua("selkie.ui.key('control-y', print)").fails("there is no key \"control-y\"");
}

#[test]
fn reload_replaces_all_that_init_lua_set_up_and_keeps_it_if_the_new_one_fails() {
    let world = World::new();
    let init = |version: &str, more: &str| {
        world.write("selkie/lua/words.lua", format!("return '{version}'"));
        world.write(
            "selkie/init.lua",
            format!(
                "local version = require('words')
                selkie.ui.status(function() return 'status ' .. version end)
                selkie.tool({{ name = 'which', description = 'Which.', run = function() return 'tool' end }})
                selkie.on('tool_result', function(event) return {{ output = event.output .. ' ' .. version }} end)
                {more}"
            ),
        );
    };
    let extras = "selkie.rule({ action = 'block', tool = 'grep' }) selkie.setup({ mode = 'ask' })
        selkie.command({ name = 'usage', run = function() return 'own usage' end })
        selkie.spawn(function() while true do ticks = (ticks or 0) + 1 selkie.sleep(0.001) end end)";
    let grep = "/call grep {\"pattern\": \"x\"}";
    init("one", extras);
    let mut terminal = repl(&world);
    terminal.shows("status one");

    init("two", "selkie.command({ name = 'extra', run = print }) error('broken')");
    terminal.enter("/reload").expect("broken").expect("stays)");
    terminal
        .enter("/call which")
        .expect("tool one\n")
        .enter(grep)
        .expect("blocked")
        .enter("/extra")
        .expect("unknown command");
    terminal.enter("/usage").expect("own usage").shows("ask ›\nstatus one");

    init("three", "");
    terminal.enter("/reload").shows("\n›\nstatus three");
    terminal
        .enter("/call which")
        .expect("tool three\n")
        .enter(grep)
        .expect(" three\n")
        .enter("/usage")
        .expect("0 tokens in");
    terminal
        .enter("/lua local before = ticks selkie.sleep(0.05) return 'ticks: ' .. ticks - before")
        .expect("ticks: 0\"");
}

#[test]
fn a_broken_key_gives_way_to_the_built_in_one() {
    let world = World::new();
    world.configure("selkie.ui.key('enter', function() error('oops') end)");
    repl(&world).enter("=6 * 7").shows("oops").shows("\n42");
}
