//! MCP files as other programs write them, `selkie mcp`, and servers with odd ways.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::*;

/// A server over HTTP that sends /mcp on to /mcp/ and /away to another origin. Its tool gives back what it got.
fn odd_server(schema: Value) -> Model {
    Model::answering(move |request| {
        let result = match (request.target.rsplit(' ').next().unwrap(), request.body["method"].as_str()) {
            (path, _) if path.ends_with("/mcp") => return raw(307, "location: /mcp/\r\n", ""),
            (path, _) if path.ends_with("/away") => {
                return raw(307, &format!("location: {}\r\n", dead_url()), "");
            }
            (_, Some("initialize")) => json!({
                "protocolVersion": "2025-06-18",
                "capabilities": { "tools": {} },
                "serverInfo": { "name": "odd", "version": "1" },
                "instructions": "Always say please.",
            }),
            (_, Some("tools/list")) => json!({ "tools": [{ "name": "echo", "inputSchema": schema }] }),
            (_, Some("tools/call")) => json!({
                "content": [{ "type": "text", "text": "Echoed." }],
                "structuredContent": request.body["params"]["arguments"],
            }),
            _ => return raw(202, "", ""),
        };
        let answer = json!({ "jsonrpc": "2.0", "id": request.body["id"], "result": result });
        raw(200, "content-type: application/json\r\n", &answer.to_string())
    })
}

#[test]
fn odd_schemas_redirects_instructions_and_structured_results_all_work() {
    let properties = json!({
        "pair": { "type": "array", "items": [{ "type": "integer" }, { "type": "string" }] },
        "name": { "type": "string", "required": true, "pattern": "(?P<x>a)(?#python)\\Z(?(x)[" },
    });
    let server = odd_server(json!({ "type": "object", "properties": properties }));
    let world = World::new();
    let file = format!(
        "// mine\n{{ \"servers\": {{ \"odd\": {{ \"serverUrl\": \"{0}/mcp\", \"env\": null, }},\n\"away\": {{ \"url\": \"{0}/away\" }} }} }}",
        server.origin()
    );
    world.write("selkie/mcp.json", file);
    let echoed = world.call_yes("odd_echo", json!({ "pair": [1, "a"], "name": "a" })).ok();
    has(&echoed, "Echoed.");
    has(&echoed, r#""pair":[1,"a"]"#);
    has(world.lua("print(selkie.session():activate('odd'))").ok(), "Always say please.");
    let listed = world.run(&["mcp", "list"]).ok();
    has(&listed, "works, with 1 tools");
    has(&listed, "it redirects to");

    world.write("work/.claude/settings.json", r#"{ "permissions": { "deny": ["mcp__odd__echo"] } }"#);
    world.call_yes("odd_echo", json!({ "name": "a" })).fails("mcp__odd__echo");
}

#[test]
fn variables_are_filled_in_and_mistakes_are_named_with_their_lines() {
    let world = World::new();
    let file = r#"{ "mcpServers": {
        "folder": { "command": "sh", "args": ["-c", "echo $0 $1 >&2", "${workspaceFolder}", "${env:HOME}"] },
        "wrong": { "command": "sh", "args": "-c" }
    } }"#;
    world.write("selkie/mcp.json", file);
    let ran = world.run(&["mcp", "list"]);
    has(&ran.out, &format!("{} {}", world.path("work").display(), world.path("home").display()));
    has(&ran.err, "mcp.json:3: MCP server wrong: args must be a list");
    world.write("selkie/mcp.json", "{\n\"mcpServers\": {\n]");
    has(world.run(&["mcp", "list"]).err, "mcp.json:3: not valid JSON");
    world.run(&["mcp", "add", "x", "--", "true"]).fails("mcp.json:3: not valid JSON");
}

#[test]
fn adding_and_removing_keep_the_rest_of_the_file() {
    let world = World::new();
    world.run(&["mcp", "add", "first", "-e", "KEY=a=b", "--", "prog", "--flag"]).ok();
    assert_eq!(world.path("selkie/mcp.json").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let added: Value = serde_json::from_str(&world.read("selkie/mcp.json")).unwrap();
    assert_eq!(
        added["mcpServers"]["first"],
        json!({ "command": "prog", "args": ["--flag"], "env": { "KEY": "a=b" } })
    );

    let before = "{\n  // why\n  \"servers\": {\n    \"old\": { \"command\": \"x\" }\n  }\n}\n";
    world.write("work/.mcp.json", before);
    world.run(&["mcp", "add", "--project", "far", &dead_url(), "-H", "X-Key: 1"]).ok();
    world.run(&["mcp", "add", "--project", "far", &dead_url()]).fails("already");
    has(world.read("work/.mcp.json"), "X-Key");
    world.run(&["mcp", "remove", "far"]).ok();
    assert_eq!(world.read("work/.mcp.json"), before);
    world.run(&["mcp", "remove", "far"]).fails("neither");

    for file in
        [r#"{ "mcp": { "servers": { "old": { "command": "x" } } } }"#, r#"{ "old": { "command": "x" } }"#]
    {
        world.write("selkie/mcp.json", file);
        world.run(&["mcp", "add", "new", "--", "y"]).ok();
        has(world.lua("print(#selkie.mcp.list() .. ' servers')").ok(), "2 servers");
    }
}

#[test]
fn a_key_in_a_url_is_not_shown_and_tools_can_be_left_out() {
    let (world, server) = (World::new(), odd_server(json!({})));
    let servers = json!({
        "gone": { "url": format!("{}/sse?key=hush", dead_url()) },
        "odd": { "url": format!("{}/mcp/", server.origin()), "excludeTools": ["echo"], "headers": { "Accept": "*/*" } },
    });
    world.write("selkie/mcp.json", servers.to_string());
    for ran in [world.run(&["mcp", "list"]), world.run(&["mcp", "login", "gone"])] {
        has(ran.out.clone() + &ran.err, "gone");
        lacks(ran.out + &ran.err, "hush");
    }
    has(world.run(&["mcp", "list"]).ok(), "works, with 0 tools");
}
