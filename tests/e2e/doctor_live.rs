//! `selkie doctor --live`.

use crate::support::*;

fn willing(request: &Request) -> Step {
    let last = request.last().to_string();
    if last.contains("Count from") {
        Step::Slow(say(&"one ".repeat(30)).into())
    } else if last.contains("Call door_code") {
        call("door_code", json!({ "door": "north" }))
    } else if last.contains("Call activate_skill") {
        call("activate_skill", json!({ "name": "doctor-bell" }))
    } else if last.contains("Ring the bell with") || last.contains("additional_tools") {
        call("ring_bell", json!({}))
    } else if last.contains("image/png") {
        say("It is red.")
    } else {
        say("The code is 4719.")
    }
}

#[test]
fn it_checks_each_feature_on_each_api_and_sends_and_keeps_nothing_of_the_users() {
    for name in ["anthropic", "openai", "deepseek"] {
        let (mut world, model) = (World::new(), Model::answering(willing));
        world.use_presets(&model);
        world.write("work/AGENTS.md", "private words");
        world.configure(
            "selkie.context.add({ name = 'own', provide = function() return 'private words' end })",
        );
        let report = world.run(&["doctor", "--live", "-m", name]).ok();
        for check in ["streaming", "tool call", "activation", "cache", "image"] {
            has(&report, &format!("ok       {check}"));
        }
        has(&report, "; reasoning was shown");
        lacks(&report, "cost not known");
        let sent = model.requests().pop().unwrap().text;
        lacks(&sent, "private words");
        lacks(&sent, world.path("").to_str().unwrap());
        assert_eq!(world.lua("print(#selkie.sessions.list())").ok(), "0\n");
    }
}

#[test]
fn a_model_that_only_talks_fails_it() {
    let (world, model) = (World::new(), Model::answering(|_| say("No.")));
    world.use_model(&model, "");
    let ran = world.run(&["doctor", "--live"]);
    assert_eq!(ran.status, 1);
    has(ran.out, "failed   tool call   the model did not call the tool");
}

#[test]
fn the_report_of_a_refusal_holds_no_secret() {
    let words =
        "key-0123456789 (key-***6789) of org-Ab12 is wrong; see https://llm.example.com/keys?team=blue.";
    let (world, model) = (World::new(), Model::new([status(401, json!(words))]));
    world.use_model(&model, "api_key = 'key-0123456789'");
    let ran = world.run(&["doctor", "--live"]);
    assert_eq!((ran.status, model.requests().len()), (1, 1));
    has(ran.out, "HTTP 401: [hidden] [hidden] of [account] is wrong; see [address]. (check the API key)");
}

#[test]
fn the_report_names_a_model_file_without_its_folder() {
    let (world, model) = (World::new(), Model::new([status(400, json!("No."))]));
    world.use_model(&model, "");
    let report = world.run(&["doctor", "--live", "-m", "mock//private-folder/m.gguf"]).out;
    has(&report, "failed   streaming   mock/m.gguf: HTTP 400");
    lacks(report, "private-folder");
}
