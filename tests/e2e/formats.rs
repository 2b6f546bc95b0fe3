//! What earlier releases stored must open whole. The fixtures are never regenerated; a new version adds its own.

use crate::support::*;

/// The folder that the fixtures were made in.
const MADE_IN: &str = "/tmp/sample";

/// The name under which a folder's or a file's record is kept.
fn digest(world: &World, path: &str) -> String {
    world.lua(&format!("io.write(selkie.text.digest('{path}'))")).ok().lines().last().unwrap().into()
}

/// Moves a record that is kept under a path's digest to where this world's path leads.
fn relocate(world: &World, folder: &str, path: &str, endings: &[&str]) {
    let (old, new) = (format!("{MADE_IN}/{path}"), world.path(path).display().to_string());
    let (from, to) = (digest(world, &old), digest(world, &new));
    for ending in endings {
        let record = format!("selkie/data/{folder}/{from}{ending}");
        world.write(&format!("selkie/data/{folder}/{to}{ending}"), world.read(&record).replace(&old, &new));
        std::fs::remove_file(world.path(&record)).unwrap();
    }
}

#[test]
fn version_1_opens() {
    let (world, model) =
        World::with_model([call("lua_run_script", json!({ "code": "return 1 + 1" })), say("Third answer.")]);
    world.sh(&format!("cp -R '{ROOT}/tests/fixtures/v1/.' ../selkie"));
    let shown = world.run(&["session", "show", "sample"]).ok();
    ["First question.", "First answer.", "Second answer."].iter().for_each(|said| has(&shown, said));
    let resumed = world.run(&["-s", "sample", "-p", "Third question."]);
    lacks(&resumed.err, "warning");
    has(model.request(0).text, "The summary.");
    assert_eq!(model.request(1).said(), "2\n");

    let turns = "for _, turn in ipairs(selkie.session({ name = 'sample' }):turns()) do print(turn.words) end";
    assert_eq!(world.lua(turns).ok(), "Third question.\n");

    let stored =
        "print(selkie.json.encode(selkie.store:open('sample'):get('key')), selkie.schedule.list()[1].cron)";
    assert_eq!(world.lua(stored).ok(), "[1,\"two\"]\t0 9 * * *\n");
    assert_eq!(world.run(&["skill", "remove", "notes"]).ok(), "removed notes\n");

    world.write("work/a.txt", "new\n");
    relocate(&world, "undo/sample.d", "work/a.txt", &["", ".json"]);
    world.run(&["session", "undo", "sample"]).ok();
    assert_eq!(world.read("work/a.txt"), "old\n");

    relocate(&world, "trust", "work", &[""]);
    world.write("work/.selkie/init.lua", "print(\"trusted\")\n");
    assert_eq!(world.lua("").ok(), "trusted\n");
}

#[test]
fn a_version_2_log_opens() {
    let (world, model) = World::with_model([say("Third answer.")]);
    world.sh(&format!("cp -R '{ROOT}/tests/fixtures/v2/.' ../selkie"));
    let script = "local session = selkie.session({ name = 'sample', model = 'mock/m' })
        session:ask('Third question.')
        for _, turn in ipairs(session:turns()) do print(turn.words) end";
    let ran = world.lua(script);
    lacks(&ran.err, "warning");
    assert_eq!(ran.ok(), "First question.\nSecond question.\nThird question.\n");
    let request = model.request(0);
    request.assert_acceptable();
    has(
        &request.items()[1],
        "The summary.\\n\\nThe user's request that you are working on:\\n\\nSecond question.\\n\\nGive",
    );
    has(&request.items()[3], "This was cut to fit the context window");
}

#[test]
fn version_2_of_undo_opens() {
    let world = World::new();
    world.sh(&format!("cp -R '{ROOT}/tests/fixtures/v2/.' ../selkie"));
    let here = world.path("work").display().to_string();
    for file in ["selkie/data/undo/rewound.jsonl", "selkie/data/sessions/rewound.jsonl"] {
        world.write(file, world.read(file).replace(&format!("{MADE_IN}/work"), &here));
    }
    world.sh("echo first > a.txt && chmod 644 a.txt");

    lacks(world.run(&["session", "show", "rewound"]).ok(), "Second answer.");
    assert_eq!(world.lua("print(#selkie.sessions.history('rewound'))").ok(), "4\n");
    world.run(&["session", "redo", "rewound"]).ok();
    assert_eq!(world.read("work/link"), "second\n");
    has(world.run(&["session", "show", "rewound"]).ok(), "Second answer.");

    world.run(&["session", "rewind", "rewound", "1"]).ok();
    assert_eq!(world.sh("test ! -e d && test ! -L link && cat a.txt"), "old\n");
}

#[test]
fn version_1_of_a_recording_and_of_packages_opens() {
    let world = World::new();
    world.sh(&format!("cp -R '{ROOT}/tests/fixtures/v1/.' ../selkie"));
    has(world.run(&["package", "list"]).ok(), "kit");
    let replay = ["--replay", "../selkie/recording.jsonl", "--tools", "", "--system", "Be brief."];
    assert_eq!(world.run(&[&replay[..], &["-p", "First question."]].concat()).ok(), "Done.\n");
}
