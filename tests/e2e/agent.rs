//! The main job: skills reveal tools, and requests only grow.

use crate::support::*;

fn activate(name: &str) -> Step {
    call("activate_skill", json!({ "name": name }))
}

#[test]
fn a_capability_is_activated_called_and_still_there_after_a_restart() {
    for (api, reveal) in APIS.into_iter().flat_map(|api| [(api, "bridge"), (api, "native")]) {
        let bridged = call("call_tool", json!({ "name": "hello_world", "arguments": { "name": "Ada" } }));
        let steps =
            [activate("hello"), bridged, say("Greeted."), call("hello_world", json!({})), say("Again.")];
        let (world, model) = (World::new(), Model::new(steps));
        world.use_model(&model, &format!("api = '{api}', reveal = '{reveal}'"));
        world.hello("selkie/caps");

        assert_eq!(world.run(&["-s", "one", "-p", "Greet Ada"]).ok(), "Greeted.\n");
        assert_eq!(world.run(&["-s", "one", "-p", "And everyone"]).ok(), "Again.\n");

        has(&model.request(0).text, "hello: Greets people.");
        lacks(&model.request(0).text, "Always greet warmly");
        assert_eq!(model.request(0).text.contains("hello_world"), (api, reveal) == ("anthropic", "native"));
        has(&model.request(1).text, "Always greet warmly");
        has(&model.request(1).text, "Say hello.");
        has(model.request(2).last(), "Hello, Ada!");
        has(model.request(4).last(), "Hello, world!");
        assert_each_extends_the_last(&model);
        assert_eq!(model.request(2).connection, model.request(0).connection);
    }
}

#[test]
fn native_reveal_uses_each_apis_own_form() {
    let revealed = |api| {
        let (world, model) = (World::new(), Model::new([activate("hello"), say("Ready.")]));
        world.use_model(&model, &format!("api = '{api}', reveal = 'native'"));
        world.hello("selkie/caps");
        world.run(&["-p", "Go"]).ok();
        model.request(1)
    };
    let anthropic = revealed("anthropic");
    let declared =
        anthropic.body["tools"].as_array().unwrap().iter().find(|tool| tool["name"] == "hello_world");
    assert_eq!(declared.unwrap()["defer_loading"], true);
    assert_eq!(
        anthropic.last()["content"][0]["content"],
        json!([{ "type": "tool_reference", "tool_name": "hello_world" }])
    );
    has(&anthropic.last()["content"][1]["text"], "Always greet warmly");
    let responses = revealed("responses");
    assert_eq!(responses.last()["type"], "additional_tools");
    assert_eq!(responses.last()["tools"][0]["name"], "hello_world");
}

#[test]
fn a_rejected_native_reveal_falls_back_to_the_bridge_for_good() {
    let steps =
        [status(400, json!("defer_loading: extra inputs are not permitted")), say("One."), say("Two.")];
    let (world, model) = (World::new(), Model::new(steps));
    world.use_model(&model, "api = 'anthropic', reveal = 'native'");
    has(world.run(&["-s", "s", "-p", "Go"]).err, "uses the bridge");
    assert_eq!(world.run(&["-s", "s", "-p", "More"]).err, "");
    lacks(model.request(1).text, "defer_loading");
    model.request(2).assert_extends(&model.request(1));
}

#[test]
fn append_mode_grows_the_tool_list_and_has_no_bridge() {
    let (world, model) =
        (World::new(), Model::new([activate("hello"), call("hello_world", json!({})), say("Done.")]));
    world.use_model(&model, "reveal = 'append'");
    world.hello("selkie/caps");
    world.run(&["-p", "Go"]).ok();
    assert_eq!(model.request(1).tool_names(), [model.request(0).tool_names(), vec!["hello_world"]].concat());
    lacks(&model.request(1).text, "call_tool");
    model.request(2).assert_extends(&model.request(1));
}

#[test]
fn a_hidden_tool_cannot_be_called_and_activation_is_for_one_session() {
    let attempts = calls([("hello_world", json!({})), ("call_tool", json!({ "name": "hello_world" }))]);
    let (world, model) =
        World::with_model([activate("hello"), activate("hello"), say("A."), attempts, say("B.")]);
    world.hello("selkie/caps");
    world.run(&["-s", "a", "-p", "Go"]).ok();
    assert_eq!(model.request(2).said(), "Skill \"hello\" is already active.");
    world.run(&["-s", "b", "-p", "Go"]).ok();
    assert_eq!(model.request(4).text.matches("is hidden; activate the skill").count(), 2);
    lacks(model.request(4).text, "Hello, world");
}

#[test]
fn json_frontmatter_reveals_another_folders_tools_and_what_they_require() {
    let steps =
        [activate("greeting"), calls([("hello_world", json!({})), ("outer", json!({}))]), say("Done.")];
    let (world, model) = World::with_model(steps);
    world.hello("selkie/caps");
    world.plugin("outer", "requires: [hello]", "return { execute = function() return 'outer ran' end }");
    let front =
        json!({ "name": "greeting", "description": "Greets.", "metadata": { "cap_groups": ["cap_outer"] } });
    world.write(
        "selkie/skills/greeting/SKILL.md",
        format!("---\n{front:#}\n---\nSee {{CUR_SKILL_DIR}}/notes.txt"),
    );
    let notes = world.write("selkie/skills/greeting/notes.txt", "notes");
    world.run(&["-p", "Go"]).ok();
    has(model.request(1).said(), &format!("Its other files: notes.txt\n\nSee {}", notes.display()));
    has(&model.request(2).text, "Hello, world!");
    has(&model.request(2).text, "outer ran");
}

#[test]
fn reads_run_side_by_side_and_their_results_stay_in_order() {
    let steps =
        [calls([("meet", json!({ "who": "first" })), ("meet", json!({ "who": "second" }))]), say("Done.")];
    let (world, model) = World::with_model(steps);
    // The first can end only after the second has run.
    world.configure(
        "local met
        selkie.tool({ name = 'meet', description = 'Meet.', effects = 'read_only', run = function(args)
          met = met or args.who == 'second'
          for _ = 1, 2000 do if met then return args.who end selkie.sleep(0.01) end
        end })",
    );
    world.run(&["-p", "Go"]).ok();
    let request = model.request(1);
    assert_eq!([&request.items()[3]["content"], &request.items()[4]["content"]], ["first", "second"]);
}

#[test]
fn the_models_mistakes_come_back_to_it_as_results() {
    let mistakes = [
        ("red_file", json!({})),
        ("read_file", json!({ "path": [3] })),
        ("read_file", json!({})),
        ("activate_skill", json!({ "name": "debuging" })),
        ("call_tool", json!({})),
    ];
    let (world, model) = World::with_model([calls(mistakes), say("Sorry.")]);
    assert_eq!(world.run(&["-p", "Go"]).ok(), "Sorry.\n");
    let expected = [
        "unknown tool \"red_file\"; did you mean \"read_file\"?",
        "wrong arguments for read_file: path: [3] is not of type \"string\"",
        "\"path\" is a required property",
        "unknown skill \"debuging\"; did you mean \"debugging\"?",
        "wrong arguments for call_tool",
    ];
    model.request(1).items()[3..]
        .iter()
        .zip(expected)
        .for_each(|(result, text)| has(result["content"].as_str().unwrap(), text));
}

#[test]
fn a_model_that_repeats_a_failing_call_is_stopped_but_a_long_run_is_not() {
    let (world, model) =
        (World::new(), Model::answering(|_| call("read_file", json!({ "path": "missing" }))));
    world.use_model(&model, "");
    world.run(&["-p", "Go"]).fails("the same failing call 5 times");
    assert_eq!(model.requests().len(), 5);

    let reads = (1..210).map(|limit| call("read_file", json!({ "path": "a", "limit": limit })));
    let (world, _) = World::with_model(reads.chain([say("End.")]));
    world.write("work/a", "a");
    assert_eq!(world.run(&["-p", "Go"]).ok(), "End.\n");
}

#[test]
fn providers_are_replaceable_and_a_turn_provider_speaks_when_its_text_changes() {
    let (world, model) = World::with_model([say("1"), say("2"), say("3")]);
    world.write("work/AGENTS.md", b"\xef\xbb\xbfUse tabs.\r\nAlways.\r\n");
    world.configure(
        "selkie.context.remove('project') selkie.context.add({ name = 'skills', provide = function() return 'MY CATALOG' end })
        selkie.context.add({ name = 'broken', provide = function() error('no luck') end })
        selkie.context.add({ name = 'branch', scope = 'turn', provide = function() return selkie.fs.read('branch') end })",
    );
    for branch in ["on main", "on main", "on dev"] {
        world.write("work/branch", branch);
        has(world.run(&["-s", "s", "-p", "Go"]).err, "init.lua:5: no luck");
    }
    let system = model.request(0).items()[0]["content"].as_str().unwrap().to_owned();
    ["MY CATALOG", "Use tabs.\nAlways.", "Workspace: "].iter().for_each(|part| has(&system, part));
    lacks(&system, "code-review");
    assert_eq!(
        model.requests().iter().map(|r| r.said().to_owned()).collect::<Vec<_>>(),
        ["on main\n\nGo", "Go", "on dev\n\nGo"]
    );
    assert_each_extends_the_last(&model);
}

#[test]
fn what_changes_between_runs_is_appended() {
    let (mut world, model) =
        World::with_model([say("1"), call("call_tool", json!({ "name": "fresh" })), say("2")]);
    world.skill("selkie/skills", "old", "An old skill.");
    world.set("TZ", "AAA+12");
    world.run(&["-s", "s", "-p", "Go"]).ok();
    std::fs::remove_dir_all(world.path("selkie/skills/old")).unwrap();
    world.hello("selkie/caps");
    world.write("work/AGENTS.md", "New rules.");
    world.configure(
        "selkie.tool({ name = 'fresh', description = 'New.', run = function() return 'fresh ran' end })",
    );
    world.set("TZ", "BBB-12");
    world.run(&["-s", "s", "-p", "Please salute them"]).ok();
    let request = model.request(1);
    let news =
        ["- hello: Greets people.", "gone: old", "New rules.", "Date: ", "Skills that may help:\n- hello"];
    news.iter().for_each(|part| has(request.said(), part));
    lacks(request.said(), "code-review");
    assert_eq!(model.request(2).said(), "fresh ran");
    assert_each_extends_the_last(&model);
}

#[test]
fn the_first_request_is_small() {
    let (world, model) = World::with_model([say("Hi.")]);
    world.run(&["-p", "Carry out the task."]).ok();
    let size = model.request(0).text.len() - world.path("work").as_os_str().len();
    assert!(size <= 6500, "{size} bytes");
}
