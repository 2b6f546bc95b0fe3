//! Kills at random moments, and many processes on one home. SELKIE_KILLS sets how many kills.

use std::collections::HashMap;
use std::time::Duration;

use crate::support::*;

/// Kills a script at a random moment, in its start-up or after it has printed, and gives its whole lines.
fn kill_script(world: &World, script: &str, random: &mut fastrand::Rng) -> Vec<String> {
    let printed = std::fs::File::create(world.path("work/printed")).unwrap();
    let mut child = world.script(script).stdout(printed).spawn().unwrap();
    if random.bool() {
        eventually("output", || {
            !world.read("work/printed").is_empty() || child.try_wait().unwrap().is_some()
        });
    }
    std::thread::sleep(Duration::from_micros(random.u64(..150_000)));
    child.kill().unwrap();
    lacks(Ran::from(child.wait_with_output().unwrap()).err, "error");
    world
        .read("work/printed")
        .split_inclusive('\n')
        .filter_map(|line| line.strip_suffix('\n'))
        .map(String::from)
        .collect()
}

/// The values are of many sizes and the home stays the same, so kills also strike while the store is being copied.
#[test]
fn a_killed_process_leaves_the_store_with_every_acknowledged_write() {
    let writing = "io.stdout:setvbuf('line')
        selkie.map({ 10, 1000, 30000, 300000 }, function(size)
          while true do
            local value = selkie.store:update(tostring(size), function(old)
              return { count = old and old.count + 1 or 1, filler = ('x'):rep(size) }
            end)
            print(size .. ' ' .. value.count)
            selkie.sleep(math.random(20) == 1 and 0.02 or 0)
          end
        end)";
    let reading = "local counts = {}
        for size, value in pairs(selkie.store:list()) do
          assert(value.filler == ('x'):rep(tonumber(size)))
          counts[size] = value.count
        end
        print(selkie.json.encode(counts))";
    let (world, mut random) = (World::new(), fastrand::Rng::with_seed(7));
    let (mut acknowledged, mut while_copying) = (HashMap::<String, u64>::new(), 0);
    for _ in 0..kills() {
        for line in kill_script(&world, writing, &mut random) {
            let (size, count) = line.split_once(' ').unwrap();
            acknowledged.insert(size.into(), count.parse().unwrap());
        }
        while_copying += usize::from(
            ["new", "old"].iter().any(|end| world.path(&format!("selkie/data/store.{end}")).exists()),
        );
        let stored = world.lua(reading).json();
        for (size, count) in &acknowledged {
            assert!(stored[size].as_u64() >= Some(*count), "{size}: {count} was acknowledged, but: {stored}");
        }
    }
    println!("{} kills, {while_copying} of them during a copy; {acknowledged:?}", kills());
    assert_eq!(acknowledged.len(), 4);
}

#[test]
fn a_killed_map_keeps_every_item_whose_slot_was_reused() {
    let batch = "io.stdout:setvbuf('line')
        local items = {} for n = 1, 100 do items[n] = n end
        local results = selkie.map(items, function(n)
          print(n) selkie.sleep(selkie.fs.stat('hurry') and 0 or 0.01)
          return ('x'):rep(n * 100)
        end, { limit = 4, checkpoint = 'job' })
        for n = 1, 100 do assert(#results[n] == n * 100) end";
    let (world, mut random, mut reused) = (World::new(), fastrand::Rng::with_seed(7), 0);
    for _ in 0..kills() {
        let started = kill_script(&world, batch, &mut random);
        world.write("work/hurry", "");
        let rerun = world.lua(batch).ok();
        world.sh("rm hurry");
        let repeated = rerun.lines().filter(|item| started.iter().any(|earlier| earlier == item)).count();
        // A map that got to its end has cleared its checkpoint.
        assert!(repeated <= 4 || started.len() == 100, "{repeated} items were done again");
        reused += started.len() - repeated;
    }
    println!("{} kills, {reused} items reused", kills());
    assert!(reused > 0);
}

#[test]
fn every_killed_session_resumes_with_all_that_was_acknowledged() {
    let kills = kills();
    let (mut random, mut mid_loop) = (fastrand::Rng::with_seed(7), 0);
    for _ in 0..kills {
        let mut step = 0;
        let model = Model::answering(move |request| {
            step += 1;
            match request.said() {
                said if said.ends_with("Resume") => say("Resumed."),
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
        let requests = random.usize(..4);
        eventually("the requests", || model.requests().len() >= requests);
        std::thread::sleep(Duration::from_micros(random.u64(..60_000)));
        child.kill().unwrap();
        child.wait().unwrap();

        assert_eq!(world.run(&["-s", "s", "-p", "Resume"]).ok(), "Resumed.\n");
        let (resumed, earlier): (Vec<_>, Vec<_>) =
            model.requests().into_iter().partition(|request| request.said().ends_with("Resume"));
        resumed[0].assert_acceptable();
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

#[test]
fn processes_that_edit_one_file_lose_no_edit() {
    let world = World::new();
    world.write("work/list", "END\n");
    let script = "for n = 1, 25 do
          assert(selkie.call('edit_file', { path = 'list', old = 'END', new = arg[1] .. n .. '\\nEND' }).success)
        end";
    let editors: Vec<_> = ["a", "b", "c", "d"]
        .map(|name| {
            let mut command = world.command(&["run", &format!("{name}.lua"), name]);
            world.write(&format!("work/{name}.lua"), script);
            command.spawn().unwrap()
        })
        .into();
    for editor in editors {
        Ran::from(editor.wait_with_output().unwrap()).ok();
    }
    assert_eq!(world.read("work/list").lines().count(), 101);
}
