//! `--record`, `--replay` and `t.replay`.

use serde_json::json;

use crate::support::*;

const SCRIPT: &str = "print(selkie.session():ask('Note this: ' .. (arg[1] or 'hello')).text)";

/// A run in which the model writes a file by its absolute path, and a key shows in a tool's output.
fn recorded() -> String {
    let mut world = World::new();
    let path = world.path("work/note.txt");
    let model = Model::new([
        call("write_file", json!({ "path": path, "content": "noted" })),
        say("Noted, with sk-very-secret and token-of-mine."),
    ]);
    world.use_model(&model, "api_key = 'sk-very-secret'");
    world.set("MY_TOKEN", "token-of-mine");
    world.set("TZ", "EAST-14");
    world.skill("selkie/skills", "note", "Only this machine has it.");
    world.write("work/script.lua", SCRIPT);
    world.run(&["run", "--record", "run.jsonl", "script.lua"]).ok();
    let recording = world.read("work/run.jsonl");
    for private in ["sk-very-secret", "token-of-mine", world.path("").to_str().unwrap()] {
        lacks(&recording, private);
    }
    recording
}

#[test]
fn a_recording_plays_on_another_day_in_another_folder_without_a_model() {
    let (mut world, recording) = (World::new(), recorded());
    world.set("TZ", "WEST+12");
    world.write("work/run.jsonl", recording);
    world.write("work/script.lua", SCRIPT);
    has(world.run(&["run", "--replay", "run.jsonl", "script.lua"]).ok(), "Noted, with [hidden]");
    assert_eq!(world.read("work/note.txt"), "noted");

    let test = "require('selkie.test')('it notes', function(t) t.replay('run.jsonl') t.contains(t.run('script.lua'), 'Noted') end)";
    world.write("work/note_test.lua", test);
    has(world.run(&["test", "note_test.lua"]).ok(), "1 passed");
}

#[test]
fn a_mismatch_shows_where_the_request_differs() {
    let world = World::new();
    world.write("work/run.jsonl", recorded());
    world.write("work/script.lua", SCRIPT);
    let ran = world.run(&["run", "--replay", "run.jsonl", "script.lua", "goodbye"]).fails("was not recorded");
    has(ran.err, "-Note this: hello\n+Note this: goodbye");
}

#[test]
fn a_file_that_is_no_recording_is_neither_played_nor_overwritten() {
    let world = World::new();
    world.write("work/script.lua", SCRIPT);
    world.run(&["run", "--replay", "script.lua", "script.lua"]).fails("script.lua:1: is not a recording");
    world.run(&["run", "--record", "script.lua", "script.lua"]).fails("is not overwritten");
    assert_eq!(world.read("work/script.lua"), SCRIPT);
    world.write("work/cut.jsonl", "{\"selkie_recording\":1}\n{\"model\":");
    world.run(&["--replay", "cut.jsonl", "-p", "Go"]).fails("cut.jsonl:2");
}

#[test]
fn only_secrets_are_hidden_and_an_answer_comes_back_as_it_was() {
    let (mut world, model) = (World::new(), Model::new([say("{{home}} and /9xKq+Zr8LmN2")]));
    world.use_model(&model, "headers = { ['X-Title'] = 'classifier' }");
    world.set("DB_PASSWORD", "/9xKq+Zr8LmN2");
    world.set("POSTGRES_PASSWORD", "postgres");
    world.write("work/script.lua", SCRIPT);
    world.run(&["run", "--record", "run.jsonl", "script.lua", "postgres\nclassifier"]).ok();
    world.run(&["run", "--record", "run.jsonl", "typo.lua"]).fails("typo.lua");

    let elsewhere = World::new();
    elsewhere.write("work/run.jsonl", world.read("work/run.jsonl"));
    elsewhere.write("work/script.lua", SCRIPT);
    let played = elsewhere.run(&["run", "--replay", "run.jsonl", "script.lua", "postgres\r\nclassifier"]);
    assert_eq!(played.ok(), "{{home}} and [hidden]\n");
}
