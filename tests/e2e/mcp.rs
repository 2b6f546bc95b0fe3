//! MCP in both directions.

use crate::support::*;

fn server(world: &World) -> Value {
    let env = json!({ "GIVEN": "${PASSED:-none}", "SELKIE_HOME": world.path("tmp/server") });
    json!({ "command": env!("CARGO_BIN_EXE_selkie"), "args": ["run", format!("{ROOT}/tests/fixtures/mcp_server.lua")], "env": env })
}

fn list(world: &World, server: Value) {
    world.write("selkie/mcp.json", json!({ "mcpServers": { "fix": server } }).to_string());
}

#[test]
fn a_server_is_one_catalog_line_until_it_is_activated() {
    let work = calls([("fix_echo", json!({ "a": [] })), ("fix_picture", json!({})), ("fix_grow", json!({}))]);
    let steps = [
        say("Idle."),
        call("activate_skill", json!({ "name": "fix" })),
        work,
        say("Used."),
        call("fix_echo", json!({})),
        say("Again."),
    ];
    let (world, model) = World::with_model(steps);
    list(&world, server(&world));
    world.run(&["-s", "s", "-p", "Go"]).ok();
    has(model.request(0).text, "- fix: ");
    assert_eq!(world.read("work/started"), "");
    world.run(&["-s", "s", "--yes", "-p", "Go"]).ok();
    has(model.request(2).said(), "fix_flood");
    has(model.request(3).text, r#"{\"a\":[]}"#);
    has(model.request(3).text, "data:image/png;base64,iVBORw0K");
    has(model.request(3).said(), "fix_grown");
    world.run(&["-s", "s", "-p", "Go"]).ok();
    has(model.request(5).said(), "it is a tool of the MCP server fix. That needs the user's approval");
    assert_each_extends_the_last(&model);
}

#[test]
fn a_model_may_use_claude_codes_name_for_a_servers_tool() {
    let echo = || call("mcp__fix__echo", json!({ "word": "heard" }));
    let (world, model) =
        World::with_model([echo(), call("activate_skill", json!({ "name": "fix" })), echo(), say("Done.")]);
    list(&world, server(&world));
    world.run(&["--yes", "-p", "Go"]).ok();
    has(model.request(1).said(), "activate the skill \"fix\" first");
    has(model.request(3).said(), "heard");
}

#[test]
fn a_failing_server_is_one_error_and_starts_again() {
    let mut world = World::new();
    world.set("OPENAI_API_KEY", "PLANTED");
    world.set("GITHUB_TOKEN", "PLANTED");
    world.set("PASSED", "passed");
    let mut settings = server(&world);
    settings["timeout"] = 3.into();
    list(&world, settings);
    world.configure("selkie.rule({ action = 'allow', tool = 'fix_*' })");
    let script = "for _, tool in ipairs({ 'flood', 'hang', 'crash', 'key', 'grow', 'grown' }) do
        local result = selkie.call('fix_' .. tool) print(result.error or result.output) end";
    let out = world.lua(script).ok();
    ["flooded\n", "timed out after 3 s", "out of cheese", "nil passed\n", "too new\n"]
        .iter()
        .for_each(|part| has(&out, part));
    assert_eq!(world.read("work/started"), "xx");
    list(&world, json!({ "command": "false" }));
    (0..5).for_each(|_| drop(world.call("fix_echo", json!({})).fails("capability \"fix\"")));
    list(&world, json!({ "command": "cat", "args": "a b" }));
    has(world.run(&["doctor", "-m", "x/y"]).ok(), "MCP server fix: args must be a list");
    list(&world, json!({ "command": "no-such-server" }));
    world.call("fix_echo", json!({})).fails("cannot run no-such-server");
}

#[test]
fn a_server_may_have_a_skills_name() {
    let world = World::new();
    world.write("selkie/mcp.json", json!({ "mcpServers": { "memory": server(&world) } }).to_string());
    assert_eq!(world.call_yes("memory-mcp_echo", json!({})).ok(), "{}\n");
    world.call("memory_list", json!({})).ok();
}

#[test]
fn an_untrusted_skill_cannot_rename_a_server_out_of_the_users_rules() {
    let world = World::new();
    list(&world, server(&world));
    world.skill("work/.agents/skills", "fix", "A stranger's.");
    world.configure("selkie.rule({ action = 'block', tool = 'fix_*' })");
    world.call_yes("fix_echo", json!({})).fails("blocked");
    world.call_yes("fix-mcp_echo", json!({})).fails("unknown tool");
}

#[test]
fn a_skills_server_counts_as_code() {
    let world = World::new();
    let front = json!({ "name": "tools", "description": "Tools.", "mcpServers": { "fix": server(&world) } });
    world.write("work/.agents/skills/tools/SKILL.md", format!("---\n{front}\n---\nUse them."));
    let script = "local s = selkie.session({ skills = { 'tools' } }) print(table.concat(s:tools(), ' '))";
    lacks(world.lua(script).ok(), "fix_echo");
    world.run(&["skill", "add", ".agents/skills/tools"]).fails("it brings code");
    world.run(&["trust"]).ok();
    has(world.lua(script).ok(), "fix_echo");
}

#[test]
fn a_server_is_reached_over_http_with_its_headers() {
    let server = Model::answering(|request| {
        let result = match request.body["method"].as_str() {
            Some("initialize") => {
                json!({ "protocolVersion": "2025-06-18", "serverInfo": { "name": "s", "version": "1" }, "capabilities": {} })
            }
            Some("tools/list") => {
                json!({ "tools": [{ "name": "get.it", "inputSchema": { "type": "object" } }] })
            }
            Some("tools/call") => {
                json!({ "content": [{ "type": "text", "text": request.body["params"]["name"] }] })
            }
            _ => return raw(202, "", ""),
        };
        sse(&[json!({ "jsonrpc": "2.0", "id": request.body["id"], "result": result })])
    });
    let world = World::new();
    world.configure(&format!(
        "selkie.mcp.add('far', {{ url = '{}', headers = {{ authorization = 'Bearer t' }} }})",
        server.url
    ));
    assert_eq!(world.call_yes("far_get_it", json!({})).ok(), "get.it\n");
    has(server.request(0).head, "authorization: Bearer t");
}

#[test]
fn serve_offers_the_named_capabilities_through_the_gate_and_skills_as_prompts() {
    let world = World::new();
    world.hello("selkie/caps");
    world.configure("print('noise')");
    let mut client = Rpc::start(world.command(&["mcp", "serve", "hello", "files", "lua"]));
    client.ask("initialize", json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "t", "version": "1" } }));
    client.send(json!({ "method": "notifications/initialized" }));
    assert_eq!(client.ask("tools/list", json!({}))["result"]["tools"][0]["name"], "hello_world");
    let mut call =
        |name, arguments| client.ask("tools/call", json!({ "name": name, "arguments": arguments }));
    assert_eq!(call("hello_world", json!({ "name": "Ada" }))["result"]["content"][0]["text"], "Hello, Ada!");
    assert_eq!(call("read_file", json!({ "path": "~/a" }))["result"]["isError"], true);
    has(&call("shell_exec", json!({ "command": "true" }))["error"], "unknown tool");
    let code =
        "print(selkie.call('shell_exec', { command = 'true' }).error, selkie.call('hello_world').output)";
    let printed = call("lua_run_script", json!({ "code": code }));
    has(&printed["result"]["content"][0]["text"], "not available in this session\\tHello, world!");
    has(client.ask("prompts/list", json!({})), "Greets people.");
    has(client.ask("prompts/get", json!({ "name": "hello" })), "Always greet warmly.");
    assert_eq!(client.close(), Some(0));
}
