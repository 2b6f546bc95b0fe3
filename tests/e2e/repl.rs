//! The REPL, in a pseudo-terminal.

use crate::support::*;

fn repl(world: &World) -> Terminal {
    Terminal::start(world.command(&[]), 80)
}

#[test]
fn a_turn_shows_tools_a_diff_markdown_and_what_it_used() {
    let answer =
        "# Done\nIt is **bold** now.\n- one\n\n| a | b |\n|---|---|\n| 表格 | 2 |\n\n```lua\nreturn 1\n```";
    let (world, _model) = World::with_model([
        call("edit_file", json!({ "path": "a", "old": "old", "new": "new" })),
        say(answer),
    ]);
    world.write("work/a", "old\n");
    let mut terminal = repl(&world);
    terminal
        .enter("Change it")
        .expect("● edit_file a")
        .expect("-old\n  +new")
        .expect("It is bold now.\n• one")
        .expect("a    │ b\n─────┼──\n表格 │ 2");
    terminal.expect("200 in (40% cached) · 14 out");
    has(terminal.raw(), "\x1b[35mreturn");
    terminal.enter("/undo").expect("Restored");
    assert_eq!((terminal.prompted("\x04").status(), world.read("work/a")), (Some(0), "old\n".into()));
}

#[test]
fn a_question_shows_the_command_and_takes_each_kind_of_answer() {
    let run = |command| call("shell_exec", json!({ "command": command, "access": "full" }));
    let (world, model) = World::with_model([
        run("echo one a"),
        run("echo one b"),
        run("echo \x1b[2Jtwo"),
        run("echo three"),
        say("Done."),
    ]);
    let mut terminal = repl(&world);
    terminal.enter("Go").expect("  echo one a").expect("why not: ").press("s\r");
    terminal.expect("echo \\u{1b}[2Jtwo").expect("why not: ").press("use make\r");
    terminal
        .expect("echo three")
        .expect("why not: ")
        .press("yes please\r")
        .expect("→ yes please")
        .expect("why not: ")
        .press("y\r")
        .expect("Done.");
    let results: Vec<_> = model.requests()[1..].iter().map(|request| request.said().to_owned()).collect();
    assert_eq!(results, ["one a\n", "one b\n", "Error: the user refused this call: use make", "three\n"]);
    lacks(terminal.raw(), "\x1b[2J");
}

#[test]
fn ctrl_c_stops_a_turn_a_question_or_lua_and_keeps_the_session() {
    let run = |access| {
        call("shell_exec", json!({ "command": "echo live $((6 * 7)); sleep 600", "access": access }))
    };
    let (world, model) = World::with_model([run("read"), run("full"), say("Still here.")]);
    let mut terminal = repl(&world);
    terminal.enter("One").expect("live 42").press("\x03").expect("interrupted");
    terminal.enter("Two").expect("why not: ").press("\x03").expect("interrupted");
    terminal
        .enter("/lua print('spinning') while true do end")
        .shows("\nspinning")
        .press("\x03")
        .expect("interrupted");
    terminal.enter("Three").expect("Still here.");
    model.request(2).assert_acceptable();
    assert_each_extends_the_last(&model);
}

#[test]
fn commands_work_without_a_model() {
    let world = World::new();
    world.hello("selkie/caps");
    world.configure("selkie.command({ name = 'shout', description = 'Be loud', run = string.upper })");
    let mut terminal = repl(&world);
    let exchanges = [
        ("!echo $((40 + 2))", "42"),
        ("/lua kept = { 1, a = { true } }", ""),
        ("=kept, #session:history()", "{ 1, a = { true } }    0"),
        ("/call hello_world {\"name\": \"Ada\"}", "Hello, Ada!"),
        ("/help", "Be loud"),
        ("/shout hey", "HEY"),
        ("/hello", "Skill \"hello\" is active."),
        ("/skills greet", "● hello"),
        ("/caps", "● hello"),
        ("/tools", "Say hello."),
        ("/context", "── costs"),
        ("/deactivate hello", "no longer active"),
        ("/session fork copy", "Session copy, with 2 messages."),
        ("/session new other", "Session other, with 0 messages."),
        ("/session delete copy", "Deleted."),
        ("/session switch copy", "error: there is no such session"),
        ("/model nope/x", "error: unknown model"),
        ("/usage", "0 tokens in"),
        ("/jobs", "There are no jobs."),
        ("/compact", "nothing to compact"),
        ("/reload", "capabilities."),
        ("/helo", "unknown command or skill \"helo\"; did you mean \"hello\"?"),
    ];
    for (line, answer) in exchanges {
        terminal.enter(line).expect(answer);
    }
    assert_eq!(terminal.enter("/quit").status(), Some(0));
}

#[test]
fn input_is_completed_pasted_attached_edited_and_remembered() {
    let (mut world, model) = World::with_model((1..=5).map(|n| say(&format!("Answer {n}."))));
    world.write("work/notes.txt", "The notes.");
    world.configure("selkie.context.remove('project')");
    world.set("EDITOR", "sed -i s/draft/final/");
    let mut terminal = repl(&world);
    terminal.enter("/debu\t").expect("\"debugging\" is active");
    terminal.enter("Read @not\t").expect("Answer 1.");
    terminal.enter("\x1b[200~two\nlines\x1b[201~").expect("Answer 2.");
    terminal.enter("one\\\rmore").expect("Answer 3.");
    terminal.prompted("a draft\x07").expect("a final").press("\r").expect("Answer 4.");
    terminal.prompted("\x04").status();
    repl(&world).prompted("\x12lines").expect("two").press("\r").expect("Answer 5.");
    has(model.request(0).said(), "<file path=\"notes.txt\">\nThe notes.");
    assert_eq!(
        model.requests()[1..].iter().map(Request::said).collect::<Vec<_>>(),
        ["two\nlines", "one\nmore", "a final", "two\nlines"]
    );
}

#[test]
fn an_edited_plugin_is_reloaded_before_the_next_turn_under_the_same_prefix() {
    let (world, model) =
        World::with_model([call("ver", json!({})), say("One."), call("ver", json!({})), say("Two.")]);
    let mut terminal = repl(&world);
    for (version, answer) in [("first", "One."), ("second", "Two.")] {
        world.plugin(
            "ver",
            "visible: true",
            &format!("return {{ execute = function() return '{version}' end }}"),
        );
        terminal.enter("Go").expect(&format!("● ver · {version}")).expect(answer);
    }
    assert_each_extends_the_last(&model);
}

#[test]
fn escape_codes_stay_text_and_no_color_and_narrow_terminals_are_respected() {
    let words = "many words that cannot fit in one line \x1b]0;title\x07 &#27;[31m";
    let (mut world, _model) = World::with_model([call("read_file", json!({ "path": "a" })), say(words)]);
    world.write("work/a", "\x1b]52;c;stolen\x07");
    world.set("NO_COLOR", 1);
    let mut terminal = Terminal::start(world.command(&[]), 20);
    terminal.enter("Go").shows("many words that\ncannot fit in one\nline").expect("14 out");
    ["\x1b]", "\x1b[31m", "\x1b[36m", "\x1b[1m", "\x1b[2m"]
        .iter()
        .for_each(|code| lacks(terminal.raw(), code));
}

#[test]
fn the_model_asks_the_user_who_picks_a_choice() {
    let ask = call("ask_user", json!({ "question": "Which?", "choices": ["red", "blue"] }));
    let (world, model) = World::with_model([ask, say("Noted.")]);
    repl(&world).enter("/ask Go").expect("2. blue").expect("> ").press("2\r").expect("Noted.");
    assert_eq!(model.request(1).said(), "blue");
}

#[test]
fn piped_lines_are_a_conversation() {
    let (world, _model) = World::with_model([say("One."), say("Two.")]);
    assert_eq!(world.pipe(&[], "a\n=1 + 1\nb\n").ok(), "One.\n2\nTwo.\n");
    world.pipe(&[], "/call read_file {\"path\": \"none\"}\n").fails("No such file");
}

#[test]
fn a_dumb_terminal_gets_no_escape_codes() {
    let ask = call("shell_exec", json!({ "command": "echo hi", "access": "full" }));
    let (mut world, _model) = World::with_model([ask, say("It is **done**.")]);
    world.set("TERM", "dumb");
    let mut terminal = repl(&world);
    terminal.expect("› ").press("Go\n").expect("why not: ").press("y\n").expect("It is done.");
    assert_eq!(terminal.expect("› ").press("\x04").status(), Some(0));
    lacks(terminal.raw(), "\x1b");
}

#[test]
fn a_failure_shows_its_last_lines_but_no_advice_to_the_model_and_a_key_shows_the_rest() {
    let failing = json!({ "command": "seq -f 'line %g.' 200; touch new; exit 1", "access": "read" });
    let (world, model) = World::with_model([call("shell_exec", failing), say("It fails.")]);
    let mut terminal = repl(&world);
    terminal
        .enter("Go")
        .shows("It fails.")
        .shows("exit status 1")
        .shows("earlier lines · Ctrl-O")
        .shows("│ line 200.");
    has(model.request(1).said(), "call again");
    for hidden in ["line 100.", "call again"] {
        lacks(terminal.screen(), hidden);
    }
    terminal.press("\x0f").shows("line 1.\n  line 2.");
}

#[test]
fn a_table_keeps_its_columns_at_sixty_and_a_long_paste_is_folded() {
    let table = "| Name | Meaning |\n|---|---|\n| 表格 | a long explanation that cannot fit in one row of so narrow a screen |\n| b | short |";
    let (world, model) = World::with_model([say(table)]);
    let pasted: String = (1..=300).map(|number| format!("pasted {number}\r")).collect();
    let mut terminal = Terminal::start(world.command(&[]), 60);
    terminal
        .prompted(&format!("See \x1b[200~{pasted}\x1b[201~ please"))
        .shows("› See [paste #1, 300 lines] please");
    terminal.press("\r").shows(
        "表格 │ a long explanation that cannot fit in one row of so\n     │ narrow a screen\nb    │ short",
    );
    lacks(terminal.screen(), "pasted");
    has(model.request(0).said(), "pasted 299\npasted 300\n please");
}

#[test]
fn the_cursor_follows_wide_characters_and_shift_enter_breaks_the_line() {
    let (world, model) = World::with_model([say("Done.")]);
    let mut terminal = Terminal::start(world.command(&[]), 20);
    terminal.prompted("表格表格表格表格表格e\u{301}\x1b[D\x1b[D").shows("› 表格表格表格表格\n  表格e\u{301}");
    eventually("the cursor", || terminal.before_cursor() == "  表");
    terminal.press("\x1b[13;2u\r").shows("Done.");
    has(model.request(0).said(), "表\n格e\u{301}");
}

#[test]
fn the_status_line_has_the_model_the_effort_the_mode_the_branch_the_context_the_cost_and_the_jobs() {
    let (world, model) = (World::new(), Model::new([say("Done.").counted(493)]));
    world.use_model(&model, "context_window = 10000, prices = { input = 1000, output = 0 }");
    world.sh("git init -q -b topic");
    let mut terminal = Terminal::start(world.command(&["--effort", "high"]), 100);
    terminal.enter("Go").shows("Done.").prompted("\x1b[Z");
    terminal.shows("ask ›\n  mock/m · effort high · ask · topic · 95% context left · $0.49");
    let job = "until [ -e go ]; do sleep 0.01; done";
    terminal.enter(&format!("/lua selkie.jobs.start({{ what = 'a wait' }}, function() return selkie.process.start({{ 'sh', '-c', '{job}' }}) end)"));
    lacks(terminal.shows("$0.49 · 1 job").raw(), "\x07");
    world.write("work/go", "");
    terminal.shows("job1 ended with status 0: a wait").hides("1 job");
    has(terminal.raw(), "\x07");
}

#[test]
fn reasoning_is_on_a_toggle_and_the_to_do_list_is_shown() {
    let todos = json!({ "todos": [{ "content": "Read", "status": "completed" }, { "content": "Fix", "status": "in_progress" }] });
    let model = Model::new([call("todo_write", todos), say("One."), say("Two.")]);
    let mut world = World::new();
    world.use_presets(&model);
    let mut terminal = Terminal::start(world.command(&["-m", "deepseek", "--skill", "todo"]), 80);
    terminal.enter("Go").shows("● To do · 1 of 2 completed\n  ✓ Read\n  ▸ Fix").shows("One.");
    lacks(terminal.screen(), "Let me see.");
    terminal.prompted("\x14").shows("Let me see.").enter("Again").shows("Let me see.\n\nTwo.");
}

#[test]
fn a_commands_output_goes_to_the_model_and_the_conversation_is_copied_and_exported() {
    let answer = "<script>alert(1)</script>\n\n![x](http://a.invalid/x) [y](javascript:alert(1)) **bold**";
    let (world, model) = World::with_model([say(answer)]);
    let mut terminal = repl(&world);
    terminal
        .enter("!!echo $((6 * 7)); exit 3")
        .shows("› [output #1, 4 lines]")
        .enter("Why <b>?")
        .shows("bold");
    has(model.request(0).said(), "status 3:\n<output>\n42\n</output> Why <b>?");
    terminal.enter("/copy").shows("clipboard.");
    has(terminal.raw(), "\x1b]52;c;PHNjcmlwdD5h");
    terminal
        .enter("/export talk.html")
        .shows("Wrote talk.html.")
        .enter("/export talk.md")
        .shows("Wrote talk.md.");
    terminal.enter("/export talk.md").shows("talk.md exists already");
    has(world.read("work/talk.md"), answer);
    let html = world.read("work/talk.html");
    has(&html, "<strong>bold</strong>");
    for unsafe_part in ["<script", "<img", "<b>", "javascript:"] {
        lacks(&html, unsafe_part);
    }
}

#[test]
fn escape_eats_no_key_a_label_goes_as_a_whole_and_undo_takes_back_one_step() {
    let (world, model) = World::with_model([say("Done.")]);
    let paste = format!("\x1b[200~{}\x1b[201~", "pasted\r".repeat(30_000));
    let mut terminal = repl(&world);
    terminal.prompted("\x1b[27uhello ").shows("› hello").press(&paste).shows("[paste #1, 30000 lines]");
    terminal
        .press("\x7f")
        .hides("[paste")
        .press(&paste)
        .shows("#2")
        .press("\x1f")
        .hides("[paste")
        .shows("› hello");
    terminal
        .press(&format!("{paste}\x02\x02\x7f\r"))
        .shows("has been changed")
        .press("\x03/he\r")
        .shows("› /help");
    terminal.press("\x03sent\r").shows("Done.");
    assert_eq!(model.requests().len(), 1);
}

#[test]
fn the_terminal_gets_its_usual_state_back_however_the_repl_ends() {
    let stuck = "/lua print('stuck') return ('a'):rep(5000):find('.-.-.-.-b')";
    for (line, keys) in [("/quit", ""), ("/lua os.exit(3)", ""), (stuck, "\x03\x04")] {
        let world = World::new();
        let mut shell = world.program("/bin/sh");
        shell.args(["-c", "\"$0\"; stty -a", env!("CARGO_BIN_EXE_selkie")]);
        let mut terminal = Terminal::start(shell, 80);
        terminal.enter(line);
        if !keys.is_empty() {
            terminal.shows("\nstuck").press(keys);
        }
        let raw = terminal.expect(" icanon").expect(" echo ").raw();
        assert!(raw.rfind("\x1b[<u") > raw.rfind("\x1b[>1u"));
    }
}

#[test]
fn lua_can_print_run_a_program_and_close_the_session_and_prints_after_the_end_too() {
    let (world, _model) = World::with_model([say("Done.")]);
    world.configure("selkie.on('session_end', function() print('good' .. 'bye') end)");
    let mut terminal = repl(&world);
    terminal
        .enter("/lua io.write('a', 1) os.execute('echo b$((1 + 1))') session:close()")
        .shows("\na1\nb2\n");
    terminal.enter("Go").shows("Done.").prompted("\x04").shows("goodbye");
    lacks(terminal.screen(), "error");
}
