//! Typing during a turn, and steering from Lua and from an editor.

use crate::support::*;

const WAIT: &str = "echo waiting; until [ -e go ]; do sleep 0.01; done";

fn wait() -> Step {
    call("shell_exec", json!({ "command": WAIT }))
}

fn touch() -> Step {
    call("shell_exec", json!({ "command": "touch made", "access": "full" }))
}

fn waiting_repl(world: &World) -> Terminal {
    let mut terminal = Terminal::start(world.command(&[]), 80);
    terminal.enter("Go").shows("│ waiting");
    terminal
}

#[test]
fn enter_steers_and_ctrl_q_queues_and_commands_wait_their_turn() {
    let (world, model) = World::with_model([wait(), say("One."), say("Two.")]);
    let mut terminal = waiting_repl(&world);
    terminal.press("then commit\x11use tabs\r/effort low\r=6 * 7\rhalf a th");
    terminal.shows("queued: then commit\n  steering: use tabs\n  queued: =6 * 7").shows("effort low");
    world.write("work/go", "");
    terminal.shows("\n42").shows("› half a th");
    has(model.request(1).said(), "use tabs");
    has(model.request(2).said(), "then commit");
    let screen = terminal.screen();
    let places =
        ["› use tabs", "One.", "› then commit", "Two.", "\n42"].map(|part| screen.find(part).unwrap());
    assert!(places.is_sorted(), "{screen}");
}

#[test]
fn waiting_messages_are_taken_back_by_a_key_and_when_escape_stops_the_turn() {
    let (world, model) = World::with_model([wait(), say("Done.")]);
    let mut terminal = waiting_repl(&world);
    terminal.press("first\r").shows("steering: first").press("\x1b[A").shows("› first").hides("steering");
    terminal.press(" again\rdraft").shows("steering: first again").press("\x1b").shows("interrupted");
    terminal.shows("› first again\n  draft").press("\r").shows("Done.");
    assert_eq!(model.request(1).said(), "first again\ndraft");
}

#[test]
fn a_question_leaves_a_draft_alone_and_no_typed_key_answers_it() {
    let (world, model) = World::with_model([wait(), touch(), touch(), say("Done.")]);
    let mut terminal = waiting_repl(&world);
    terminal.press("I would sa").shows("› I would sa");
    world.write("work/go", "");
    terminal.shows("A question waits").press("y\r").shows("why not:");
    assert!(!world.path("work/made").exists());
    has(terminal.raw(), "\x07");
    terminal
        .press("n\rkeep this")
        .shows("› keep this")
        .shows("A question waits")
        .press("\t")
        .shows("why not:");
    terminal.press("y\r").shows("Done.").shows("› keep this");
    assert!(world.path("work/made").exists());
    has(model.request(2).said(), "I would say");
}

#[test]
fn a_question_waits_for_a_user_who_has_just_sent_a_message_or_just_begun_one() {
    let (world, model) = World::with_model([touch(), touch(), say("Done.")]);
    world.configure(
        "selkie.on('tool_call', function() while not selkie.fs.stat('go') do selkie.sleep(0.01) end end)",
    );
    let mut terminal = Terminal::start(world.command(&[]), 80);
    terminal.enter("Go").shows("○ shell_exec").press("first\r").shows("steering: first");
    world.write("work/go", "");
    terminal.shows("A question waits").press("yes\r").shows("why not:").press("n\r").shows("refused");
    terminal.shows("why not:").press("and ano").shows("A question waits").shows("› and ano");
    assert!(!world.path("work/made").exists());
    has(model.request(1).said(), "yes");
}

#[test]
fn a_message_does_not_overtake_a_command_and_a_draft_outlives_the_repl() {
    let (world, model) = World::with_model([wait(), say("One."), say("Two.")]);
    let mut terminal = waiting_repl(&world);
    terminal.press("/clear\rfor the new one\r\x04unsent").shows("queued: /quit");
    world.write("work/go", "");
    assert_eq!(terminal.shows("Not sent: unsent").status(), Some(0));
    lacks(model.request(1).text, "for the new one");
    lacks(model.request(2).text, "waiting");
}

#[test]
fn a_sub_agents_progress_and_its_question_are_shown_while_the_prompt_is_free() {
    let model = Model::answering(|request| match request.said() {
        "Go" => call("agent_spawn", json!({ "task": "later" })),
        "later" => wait(),
        "waiting\n" => touch(),
        _ => say("Noted."),
    });
    let world = World::new();
    world.use_model(&model, "");
    let mut terminal = Terminal::start(world.command(&[]), 80);
    terminal
        .enter("/agents Go")
        .shows("Noted.")
        .shows("◇ later · 1 call · shell_exec echo")
        .shows("1 sub-agent");
    terminal.enter("/reload").shows("while a sub-agent is working");
    world.write("work/go", "");
    terminal.shows("for a sub-agent").shows("why not:").press("y\r").hides("1 sub-agent");
    assert!(world.path("work/made").exists());
}

#[test]
fn typing_while_text_streams_leaves_one_clean_copy() {
    let words: String =
        (1..=60).map(|number| format!("w{number}. {}", if number == 30 { "\n" } else { "" })).collect();
    let (world, _model) = World::with_model([Step::Slow(say(&words).into())]);
    let mut terminal = Terminal::start(world.command(&[]), 80);
    terminal.enter("Go");
    for (number, key) in "typed while it streams".chars().enumerate() {
        terminal.shows(&format!("w{}.", number * 2 + 1)).press(&key.to_string());
    }
    let screen = terminal.shows("7 out").prompted("").shows("› typed while it streams").screen();
    for part in ["typed", "w1.", "w31.", "w60."] {
        assert_eq!(screen.matches(part).count(), 1, "{part} in:\n{screen}");
    }
}

#[test]
fn a_paragraph_that_is_arriving_is_wrapped_anew_when_the_window_changes() {
    let words: String = (1..=40).map(|number| format!("w{number}. ")).collect();
    let event = json!({ "choices": [{ "delta": { "content": words } }] });
    let (world, _model) =
        World::with_model([Step::Stall(format!("HTTP/1.1 200 OK\r\n\r\ndata: {event}\n\n"))]);
    let mut terminal = Terminal::start(world.command(&[]), 80);
    terminal.enter("Go").shows("w40.").press("typed").shows("› typed");
    for (columns, row_end) in [(40, "w9.\nw10."), (100, "w21.\nw22.")] {
        let screen = terminal.resize(columns).shows(row_end).screen();
        for part in ["typed", "w1.", "w20.", "w40."] {
            assert_eq!(screen.matches(part).count(), 1, "{part} in:\n{screen}");
        }
    }
}

#[test]
fn lua_steers_and_queues_on_every_api_and_requests_only_grow() {
    for api in APIS {
        let (world, model) =
            (World::new(), Model::new([call("poke", json!({})), say("One."), say("Two."), say("Three.")]));
        world.use_model(&model, &format!("api = '{api}'"));
        let ran = world.lua(
            "selkie.on('user_input', function(event) return { text = event.text:upper() } end)
            selkie.tool({ name = 'poke', description = 'Poke.', run = function(_, call)
              call.session:queue('queued') call.session:steer('steered') return #call.session:waiting()
            end })
            selkie.on('reply', function(event) if event.text == 'One.' then event.session:steer('late') end end)
            local session = selkie.session()
            print(session:ask('go').text, #session:turns())
            for _, message in ipairs(session:history()) do io.write(message.words or message.text, ' ') end",
        );
        assert_eq!(ran.ok(), "Two.\t2\nGO  2 STEERED One. LATE Two. QUEUED Three. ");
        assert_each_extends_the_last(&model);
    }
}

#[test]
fn messages_go_on_waiting_when_a_turn_fails() {
    let (world, _model) = World::with_model([status(400, json!("no"))]);
    let ran = world.lua(
        "local session = selkie.session()
        session:queue('later')
        assert(not pcall(session.ask, session, 'Go') and not pcall(session.steer, session, ' '))
        print(selkie.json.encode(session:take_back()), #session:waiting())",
    );
    assert_eq!(ran.ok(), "[{\"kind\":\"queue\",\"text\":\"later\"}]\t0\n");
}
