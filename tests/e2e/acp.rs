//! An editor hosting Selkie.

use crate::support::*;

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
    let (world, model) = World::with_model([
        run("touch made"),
        say("Made it."),
        run("echo $$ > pid; sleep 600"),
        say("Loaded."),
    ]);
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
    let (world, model) = World::with_model([wait, say("One."), say("Two.")]);
    let mut editor = editor(&world);
    let session = editor.ask("session/new", json!({ "cwd": world.path("work"), "mcpServers": [] }))["result"]
        ["sessionId"]
        .clone();
    let saying = |text| json!({ "sessionId": session, "prompt": [{ "type": "text", "text": text }] });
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
