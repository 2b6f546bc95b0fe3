//! The REPL's pickers and suggestions.

use crate::support::*;

const DOWN: &str = "\x1b[B";

fn repl(world: &World, args: &[&str]) -> Terminal {
    Terminal::start(world.command(args), 120)
}

#[test]
fn sessions_of_this_project_come_first_and_resuming_shows_the_end() {
    let (world, _model) = World::with_model((1..=4).map(|number| say(&format!("Answer {number}."))));
    for question in ["Mend the parser", "Second question", "Third question"] {
        world.run(&["-s", "here", "-p", question]).ok();
    }
    let elsewhere = world.write("other/file", "");
    Ran::from(
        world
            .command(&["-s", "there", "-p", "Paint the shed"])
            .current_dir(elsewhere.parent().unwrap())
            .output()
            .unwrap(),
    )
    .ok();

    let mut terminal = repl(&world, &[]);
    terminal.enter("/resume").shows("▸ Mend the parser  just now · here\n  Paint the shed").press("\r");
    terminal.shows("2 earlier messages").shows("› Third question\n\nAnswer 3.");
    lacks(terminal.screen(), "Answer 1.");
    terminal
        .enter("/resume")
        .shows("Session ›")
        .press("pshd\r")
        .shows("Answer 4.")
        .shows("This session was begun in");
    terminal.prompted("\x04").status();
    repl(&world, &["-s", "there"]).shows("This session was begun in").shows("› Paint the shed\n\nAnswer 4.");
}

#[test]
fn commands_skills_and_files_are_suggested_by_a_fuzzy_match() {
    let (world, model) = World::with_model([say("Done.")]);
    world.hello("selkie/caps");
    world.write("work/src/deep/line editor.rs", "The editor.");
    world.write("work/.env", "SECRET=1");
    let mut terminal = repl(&world, &[]);
    terminal.prompted("/hllo").shows("▸ /hello").shows("Greets people.").press("\t\r").shows("is active");
    terminal.prompted("/mode ").shows("▸ auto\n  ask\n  plan").press(&format!("{DOWN}\r\r")).shows("ask ›");
    lacks(terminal.prompted("See @").shows("line editor.rs").screen(), ".env");
    terminal.press("dpedt\t\r").shows("Done.");
    has(model.request(0).said(), "<file path=\"src/deep/line editor.rs\">\nThe editor.");
    terminal
        .prompted("\x1b[A\x1b[A\x1b[A")
        .until("the first line again", |screen| screen.matches("› /hello").count() == 2);
}

#[test]
fn a_model_is_picked_and_escape_closes_a_picker() {
    let mut world = World::new();
    world.without_local_servers();
    world.set("ANTHROPIC_API_KEY", "unused");
    let mut terminal = repl(&world, &[]);
    terminal
        .enter("/models")
        .shows("Model ›")
        .press("zzz")
        .shows("Nothing matches")
        .press("\x1b")
        .hides("Model ›");
    terminal.enter("/models").shows("Model ›").press("haiku-4-5$").shows("200k · $1 in, $5 out").press("\r");
    terminal.shows("anthropic/claude-haiku-4-5 · auto");
}

#[test]
fn rewind_lists_the_turns_with_their_changes_and_puts_the_message_back() {
    let write = call("write_file", json!({ "path": "new.txt", "content": "x" }));
    let (world, _model) = World::with_model([say("One."), write, say("Two.")]);
    let mut terminal = repl(&world, &[]);
    terminal.enter("Only talk").shows("One.").enter("Write it").shows("Two.");
    terminal.enter("/rewind").shows("▸ 2. Write it   new.txt\n  1. Only talk  no changes").press("\r");
    terminal.shows("▸ the files and the conversation").press("\r");
    terminal.until("the message", |screen| screen.matches("› Write it").count() == 2);
    assert!(!world.path("work/new.txt").exists());
    terminal.prompted("\x03/redo\r");
    world.await_file("work/new.txt");
}
