//! The daemon.

use std::io::BufRead;

use crate::support::*;

fn job(world: &World, name: &str) -> Value {
    let jobs = world.lua("print(selkie.json.encode(selkie.schedule.list()))").json();
    jobs.as_array().unwrap().iter().find(|job| job["name"] == name).unwrap().clone()
}

#[test]
fn jobs_run_in_their_folder_unattended_and_a_missed_one_runs_once() {
    let (world, _model) = World::with_model([say("The report.")]);
    world.write("work/slow.lua", "io.open('trace', 'a'):write('('):close() require('selkie').sleep(1.5) io.open('trace', 'a'):write(')'):close()");
    let adding = "selkie.schedule.add({ name = 'missed', at = '2001-01-01 09:00', prompt = 'Report' })
        selkie.schedule.add({ name = 'risky', at = 0, tool = 'shell_exec', args = { command = 'touch no', access = 'full' } })
        selkie.schedule.add({ name = 'slow', every = 1, script = '../work/slow.lua' })";
    world.lua(adding).ok();
    let daemon = world.command(&["daemon"]).current_dir(world.path("home")).spawn().unwrap();
    eventually("two runs", || world.read("work/trace").len() >= 4);
    world.run(&["daemon"]).fails("already running");
    Ran::from(world.command(&["run", "../work/script.lua"]).current_dir(world.path("tmp")).output().unwrap())
        .ok();
    eventually("a third run", || world.read("work/trace").len() >= 6);
    assert_eq!(stop(daemon, libc::SIGTERM).status, 143);
    assert!(world.read("work/trace").starts_with("()()()"));
    let missed = job(&world, "missed");
    assert_eq!(
        (missed["results"].as_array().unwrap().len(), &missed["results"][0]["output"]),
        (1, &json!("The report.\n"))
    );
    has(&job(&world, "risky")["results"][0], "nobody is there to ask");
}

#[test]
fn a_webhook_becomes_an_event_only_with_its_token() {
    let mut world = World::new();
    world.run(&["daemon", "--webhook", "0"]).fails("SELKIE_WEBHOOK_TOKEN");
    world.set("SELKIE_WEBHOOK_TOKEN", "0123456789abcdef");
    world.configure("selkie.on('deployed', function(event) selkie.fs.write('seen', event.version) end)");
    let mut daemon = world.command(&["daemon", "--webhook", "0"]).spawn().unwrap();
    let mut line = String::new();
    std::io::BufReader::new(daemon.stderr.as_mut().unwrap()).read_line(&mut line).unwrap();
    let post = |token: &str| {
        let url = line.trim().trim_start_matches("listening on ");
        world.lua(&format!("print(selkie.http.request('{url}/deployed', {{ json = {{ version = '{token}' }}, headers = {{ authorization = 'Bearer {token}' }} }}).status)"))
    };
    assert_eq!([post("wrong").ok(), post("0123456789abcdef").ok()], ["401\n", "202\n"]);
    assert_eq!(world.await_file("work/seen"), "0123456789abcdef");
    stop(daemon, libc::SIGINT);
}

#[test]
fn a_job_keeps_its_own_model_and_another_project_cannot_take_its_name() {
    let (world, model) = World::with_model([say("One."), say("Two.")]);
    world
        .lua(
            "selkie.schedule.add({ name = 'pinned', at = 0, prompt = 'Pinned', model = 'mock/own' })
            selkie.schedule.add({ name = 'free', at = 0, prompt = 'Free' })",
        )
        .ok();
    let mut elsewhere = world.script("selkie.schedule.add({ name = 'free', at = 0, prompt = 'Other' })");
    world.sh("cp script.lua ../tmp");
    has(Ran::from(elsewhere.current_dir(world.path("tmp")).output().unwrap()).err, "choose another name");
    let daemon = world.command(&["daemon", "-m", "mock/usual"]).spawn().unwrap();
    eventually("both jobs", || {
        ["pinned", "free"].iter().all(|name| !job(&world, name)["results"][0].is_null())
    });
    stop(daemon, libc::SIGTERM);
    assert_eq!(job(&world, "free")["prompt"], "Free");
    for request in [model.request(0), model.request(1)] {
        assert_eq!(request.body["model"], if request.said().contains("Pinned") { "own" } else { "usual" });
    }
}

#[test]
fn jobs_can_be_listed_run_and_removed_from_the_command_line() {
    let world = World::new();
    world.write("work/job.lua", "print('the job ran')");
    world.lua("selkie.schedule.add { name = 'nightly', cron = '0 3 * * *', script = 'job.lua' }").ok();
    let due = || world.run(&["schedule", "list", "--json"]).json()[0]["due"].clone();
    let before = due();
    has(world.run(&["schedule", "run", "nightly"]).ok(), "the job ran");
    assert_eq!(due(), before);
    has(world.run(&["schedule", "list"]).ok(), "ran: the job ran");
    world.run(&["schedule", "remove", "nightly"]).ok();
    world.run(&["schedule", "run", "nightly"]).fails("there is no job");
}
