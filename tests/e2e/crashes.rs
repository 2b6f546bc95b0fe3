//! Kills at random moments, and many processes on one home. SELKIE_KILLS sets how many kills.

use std::time::Duration;

use crate::support::*;

#[test]
fn every_killed_session_resumes_with_all_that_was_acknowledged() {
    let kills = std::env::var("SELKIE_KILLS").map_or(20, |count| count.parse().unwrap());
    let (mut random, mut mid_loop) = (fastrand::Rng::with_seed(7), 0);
    for _ in 0..kills {
        let mut step = 0;
        let model = Model::answering(move |request| {
            step += 1;
            match request.said() {
                "Resume" => say("Resumed."),
                _ if step == 2 => call("activate_skill", json!({ "name": "lua" })),
                _ => calls([
                    ("write_file", json!({ "path": "step", "content": format!("step {step};") })),
                    ("read_file", json!({ "path": "step" })),
                ]),
            }
        });
        let world = World::new();
        world.use_model(&model, "");
        let mut child =
            world.command(&["-s", "s", "-p", "Loop"]).stderr(std::process::Stdio::null()).spawn().unwrap();
        if random.u8(..10) > 0 {
            eventually("a request", || !model.requests().is_empty());
        }
        std::thread::sleep(Duration::from_micros(random.u64(..60_000)));
        child.kill().unwrap();
        child.wait().unwrap();

        assert_eq!(world.run(&["-s", "s", "-p", "Resume"]).ok(), "Resumed.\n");
        let (resumed, earlier): (Vec<_>, Vec<_>) =
            model.requests().into_iter().partition(|request| request.said() == "Resume");
        resumed[0].assert_paired();
        earlier.iter().for_each(|request| resumed[0].assert_extends(request));
        // A tool starts only after its call is in the log.
        has(&resumed[0].text, &world.read("work/step"));
        mid_loop += usize::from(earlier.len() > 1);
    }
    println!("{kills} kills, {mid_loop} of them after the first tool call");
    assert!(mid_loop > 0);
}

#[test]
fn thirty_two_processes_on_one_home_lose_no_update() {
    let model = Model::answering(|request| match request.items().len() {
        2 => call("activate_skill", json!({ "name": "count" })),
        4 => calls(vec![("count", json!({})); 5]),
        _ => say("Counted."),
    });
    let world = World::new();
    world.use_model(&model, "");
    let plugin = "local store return { init = function(ctx) store = ctx.store end,
        execute = function() return store:update('n', function(n) return (n or 0) + 1 end) end }";
    world.plugin("count", "", plugin);
    let children: Vec<_> = (0..32).map(|_| world.command(&["-p", "Go"]).spawn().unwrap()).collect();
    for child in children {
        let ran = Ran::from(child.wait_with_output().unwrap());
        lacks(&ran.err, "warning");
        assert_eq!(ran.ok(), "Counted.\n");
    }
    assert_eq!(world.call("count", json!({})).ok(), "161\n");
    let sessions = world.run(&["session", "list", "--json"]).json();
    assert_eq!(
        sessions.as_array().unwrap().iter().filter(|session| session["skills"] == json!(["count"])).count(),
        32
    );
}
