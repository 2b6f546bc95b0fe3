//! An editor hosting Selkie.

use crate::support::*;

fn hosting(steps: impl IntoIterator<Item = Step>) -> (World, Model) {
    let (mut world, model) = World::with_model(steps);
    world.without_local_servers();
    model.listed.set(json!([{ "id": "m" }, { "id": "other" }])).unwrap();
    (world, model)
}

/// An editor with a session open, and a function that makes a prompt for it.
fn opened(world: &World) -> (Rpc, impl Fn(&str) -> Value + use<>) {
    let mut editor = editor(world);
    let session = editor.ask("session/new", json!({ "cwd": world.path("work"), "mcpServers": [] }))["result"]
        ["sessionId"]
        .clone();
    (editor, move |text| json!({ "sessionId": session, "prompt": [{ "type": "text", "text": text }] }))
}

fn editor(world: &World) -> Rpc {
    let mut command = world.command(&["acp"]);
    command.current_dir(world.path("home"));
    let mut editor = Rpc::start(command);
    assert_eq!(
        editor.ask("initialize", json!({ "protocolVersion": 1 }))["result"]["agentCapabilities"]["loadSession"],
        true
    );
    editor
}

#[test]
fn an_editor_prompts_approves_cancels_and_loads() {
    let run = |command| call("shell_exec", json!({ "command": command, "access": "full" }));
    let (world, model) =
        hosting([run("touch made"), say("Made it."), run("echo $$ > pid; sleep 600"), say("Loaded.")]);
    let mut first = editor(&world);
    let session = first.ask("session/new", json!({ "cwd": world.path("work"), "mcpServers": [] }))["result"]
        ["sessionId"]
        .clone();
    let prompt = json!({ "sessionId": session, "prompt": [{ "type": "text", "text": "Go" }] });
    let approve = |editor: &mut Rpc| {
        let question = editor.ask("session/prompt", prompt.clone());
        assert_eq!(question["method"], "session/request_permission");
        editor.send(json!({ "id": question["id"], "result": { "outcome": { "outcome": "selected", "optionId": "once" } } }));
    };
    approve(&mut first);
    assert_eq!(first.receive()["result"]["stopReason"], "end_turn");
    assert!(world.path("work/made").exists());
    ["tool_call_update", "agent_message_chunk"].iter().for_each(|update| has(json!(first.heard), update));

    approve(&mut first);
    let pid = world.await_file("work/pid");
    first.send(json!({ "method": "session/cancel", "params": { "sessionId": session } }));
    assert_eq!(first.receive()["result"]["stopReason"], "cancelled");
    has(json!(first.heard), "interrupted");
    await_death(&pid);
    assert_eq!(first.close(), Some(0));

    let mut second = editor(&world);
    let load = |session: &Value| json!({ "sessionId": session, "cwd": world.path("work"), "mcpServers": [] });
    has(&second.ask("session/load", load(&json!("nope")))["error"], "no session named");
    second.ask("session/load", load(&session));
    has(json!(second.heard), "Made it.");
    assert_eq!(second.ask("session/prompt", prompt)["result"]["stopReason"], "end_turn");
    assert_each_extends_the_last(&model);
    second.close();
}

#[test]
fn an_editor_steers_and_queues() {
    let wait =
        call("shell_exec", json!({ "command": "echo > started; until [ -e go ]; do sleep 0.01; done" }));
    let (world, model) = hosting([wait, say("One."), say("Two.")]);
    let (mut editor, saying) = opened(&world);
    editor.send(json!({ "id": 100, "method": "session/prompt", "params": saying("Go") }));
    world.await_file("work/started");
    assert_eq!(editor.ask("_session/queue", saying("then commit"))["result"], json!({}));
    assert_eq!(editor.ask("_session/steer", saying("use tabs"))["result"], json!({}));
    world.write("work/go", "");
    assert_eq!(editor.receive()["result"]["stopReason"], "end_turn");
    has(model.request(1).said(), "use tabs");
    has(model.request(2).said(), "then commit");
    editor.close();
}

#[test]
fn a_linked_file_reaches_the_model_and_an_edit_comes_with_its_kind_place_and_diff() {
    let (world, model) =
        hosting([call("edit_file", json!({ "path": "src/é.txt", "old": "two", "new": "2" })), say("Done.")]);
    let path = world.write("work/src/é.txt", "one\ntwo\n");
    let (mut editor, saying) = opened(&world);
    let mut prompt = saying("Change");
    let uri = format!("file://{}/src/%C3%A9.txt", world.path("work").display());
    prompt["prompt"]
        .as_array_mut()
        .unwrap()
        .push(json!({ "type": "resource_link", "name": "é", "uri": uri }));
    editor.ask("session/prompt", prompt);
    has(model.request(0).said(), "Change\nsrc/é.txt");
    has(model.request(0).said(), "one\ntwo");

    let updates: Vec<_> = editor.heard.iter().map(|notice| &notice["params"]["update"]).collect();
    let edit = updates.iter().find(|update| update["kind"] == "edit").unwrap();
    assert_eq!(edit["locations"], json!([{ "path": path }]));
    let diff = json!([{ "type": "diff", "path": path, "oldText": "one\ntwo\n", "newText": "one\n2\n" }]);
    assert!(updates.iter().any(|update| update["content"] == diff), "{updates:?}");
}

#[test]
fn an_editor_sets_the_mode_and_accepts_a_plan() {
    let (world, _model) = hosting([say("The plan."), say("Carried out.")]);
    let (mut editor, saying) = opened(&world);
    let session = saying("")["sessionId"].clone();
    editor.ask("session/set_mode", json!({ "sessionId": session, "modeId": "plan" }));
    let question = editor.ask("session/prompt", saying("Plan it"));
    has(&question, "Go ahead with this plan?");
    editor.heard.clear();
    let choice = &question["params"]["options"][0]["optionId"];
    editor.send(json!({ "id": question["id"], "result": { "outcome": { "outcome": "selected", "optionId": choice } } }));
    editor.receive();
    has(json!(editor.heard), r#""currentModeId":"auto""#);
    has(
        editor.ask("session/set_mode", json!({ "sessionId": session, "modeId": "wild" })),
        "there is no mode",
    );
    assert_eq!(editor.ask("session/unheard_of", json!({}))["error"]["code"], -32601);
}

#[test]
fn a_cancellation_stops_busy_lua_and_os_exit_destroys_plugins() {
    let (world, _model) = hosting([call("spin", json!({})), call("quit", json!({}))]);
    world.write(
        "selkie/caps/wild/SKILL.md",
        "---\ndescription: Wild.\nvisible: true\ntools:\n  - { name: spin, description: S. }\n  - { name: quit, description: Q. }\n---\n",
    );
    world.write(
        "selkie/caps/wild/plugin/init.lua",
        "return {
          execute = function(tool)
            if tool == 'quit' then os.exit(7) end
            selkie.fs.write('spinning', 'x\\n')
            while true do end
          end,
          destroy = function() selkie.fs.write('destroyed', '') end,
        }",
    );
    let (mut editor, saying) = opened(&world);
    editor.send(json!({ "id": 100, "method": "session/prompt", "params": saying("Spin") }));
    world.await_file("work/spinning");
    editor.send(json!({ "method": "session/cancel", "params": { "sessionId": saying("")["sessionId"] } }));
    assert_eq!(editor.receive()["result"]["stopReason"], "cancelled");

    editor.send(json!({ "id": 101, "method": "session/prompt", "params": saying("Quit") }));
    eventually("the plugin is destroyed", || world.path("work/destroyed").exists());
    assert_eq!(editor.close(), Some(7));
}

#[test]
fn commands_that_wait_or_spin_end_with_a_cancellation_a_close_or_the_input() {
    let (world, _model) = hosting([]);
    let init = "selkie.command({ name = 'busy', run = function(how)
          selkie.fs.write(how, 'begun\\n')
          assert(io.read() == nil)
          while true do local _ = how == 'wait' and selkie.sleep(600) end
        end })";
    world.write("selkie/init.lua", init);
    let begin = |editor: &mut Rpc, prompt: Value, how: &str| {
        editor.send(json!({ "id": 100, "method": "session/prompt", "params": prompt }));
        world.await_file(&format!("work/{how}"));
    };
    let (mut editor, saying) = opened(&world);
    for (how, method) in [("wait", "session/cancel"), ("spin", "session/cancel"), ("again", "session/close")]
    {
        begin(&mut editor, saying(&format!("/busy {how}")), how);
        editor.send(json!({ "method": method, "params": { "sessionId": saying("")["sessionId"] } }));
        assert_eq!(editor.receive()["result"]["stopReason"], "cancelled");
    }
    let (mut editor, saying) = opened(&world);
    begin(&mut editor, saying("/busy last"), "last");
    assert_eq!(editor.close(), Some(0));
}

#[test]
fn a_session_that_is_open_can_be_resumed_and_survives_a_failed_load() {
    let (world, _model) = hosting([say("Still here.")]);
    let (mut editor, saying) = opened(&world);
    let session = saying("")["sessionId"].clone();
    let opening = |folder: Value| json!({ "sessionId": session, "cwd": folder, "mcpServers": [] });
    editor.ask("session/set_mode", json!({ "sessionId": session, "modeId": "ask" }));
    has(editor.ask("session/load", opening(json!("relative"))), "absolute");
    has(editor.ask("session/resume", opening(json!(world.path("work")))), r#""currentModeId":"ask""#);
    assert_eq!(editor.ask("session/prompt", saying("Go"))["result"]["stopReason"], "end_turn");
}

#[test]
#[ignore = "needs the SDK that .ci/run installs"]
fn the_official_client_takes_all_that_is_sent() {
    let write = call("write_file", json!({ "path": "new.txt", "content": "x\n" }));
    let (world, model) = hosting([write, say("Written.")]);
    world.write("work/.claude/commands/make.md", "Make $ARGUMENTS.");
    let mut client = world.program(format!("{ROOT}/.ci/tools/python/bin/python"));
    let ran = Ran::from(
        client.args([&format!("{ROOT}/.ci/acp_client.py"), env!("CARGO_BIN_EXE_selkie")]).output().unwrap(),
    );
    has(ran.ok(), "all is well");
    assert_eq!(model.request(0).body["model"], "other");
    has(&model.request(0).text, "Make a file.");
}
