//! Servers on the official Python and TypeScript SDKs. `.ci/run` installs the SDKs and runs these tests.

use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Stdio};

use serde_json::json;

use crate::support::*;

const CI: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/.ci");

#[derive(Clone, Copy)]
enum Sdk {
    Python,
    TypeScript,
}

struct Server {
    process: Option<Child>,
    origin: String,
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some(process) = &mut self.process {
            let _ = process.kill().and_then(|()| process.wait());
        }
    }
}

/// Adds the server as `notes`, and starts it unless Selkie does.
fn add(world: &mut World, sdk: Sdk, transport: &str) -> Server {
    world.set("NODE_PATH", format!("{CI}/tools/npm/node_modules"));
    let (program, script) = match sdk {
        Sdk::Python => (format!("{CI}/tools/python/bin/python"), format!("{CI}/mcp_server.py")),
        Sdk::TypeScript => ("node".into(), format!("{CI}/mcp_server.cjs")),
    };
    if transport == "stdio" {
        world.run(&["mcp", "add", "notes", "--", &program, &script, transport]).ok();
        return Server { process: None, origin: String::new() };
    }
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let mut command = world.program(program);
    let process =
        command.args([&script, transport, &port.to_string()]).stdout(Stdio::null()).stderr(Stdio::null());
    let server =
        Server { process: Some(process.spawn().unwrap()), origin: format!("http://127.0.0.1:{port}") };
    eventually("the server listens", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
    // The Python SDK answers the slash at the end with a 307.
    let path = match (sdk, transport) {
        (_, "sse") => "sse",
        (Sdk::Python, _) => "mcp/",
        (Sdk::TypeScript, _) => "mcp",
    };
    world.run(&["mcp", "add", "notes", &format!("{}/{path}", server.origin)]).ok();
    server
}

fn everything_works(sdk: Sdk, transport: &str) {
    let (mut world, model) = World::with_model([say("Reviewed.")]);
    let _server = add(&mut world, sdk, transport);
    world.configure("selkie.rule { action = 'allow', tool = 'notes_*' }");
    let ran = world.lua(
        r#"local session = selkie.session()
        print(session:activate("notes"))
        print("sum", session:call("notes_add", { a = 40, b = 2 }).output .. ".")
        print(session:call("notes_resources").output, session:call("notes_resources", { uri = "notes://today" }).output)
        print("nobody:", session:call("notes_order").output)
        session:call("notes_grow")
        for _ = 1, 200 do
          local late = session:call("notes_extra")
          if late.success then return print(late.output) end
          selkie.sleep(0.05)
        end"#,
    );
    let out = ran.ok();
    for text in [
        "Notes are short.",
        "sum\t42.",
        "notes://today: Today's note.",
        "Water the plants.",
        "nobody:\tcancel",
        "grown",
    ] {
        has(&out, text);
    }
    world.run(&["-p", "/notes:review main.rs speed and size"]).ok();
    has(&model.request(0).text, "Review main.rs for speed and size.");
    has(world.run(&["mcp", "list", "notes"]).ok(), "/notes:review <file> [focus]");
}

#[test]
#[ignore = "needs the SDKs that .ci/run installs"]
fn the_python_sdk_works_on_each_transport() {
    ["stdio", "http", "sse"].iter().for_each(|transport| everything_works(Sdk::Python, transport));
}

#[test]
#[ignore = "needs the SDKs that .ci/run installs"]
fn the_typescript_sdk_works_on_each_transport() {
    ["stdio", "http", "sse"].iter().for_each(|transport| everything_works(Sdk::TypeScript, transport));
}

#[test]
#[ignore = "needs the SDKs that .ci/run installs"]
fn a_servers_question_is_put_to_the_user_and_their_time_is_not_the_servers() {
    for sdk in [Sdk::Python, Sdk::TypeScript] {
        let mut world = World::new();
        let _server = add(&mut world, sdk, "http");
        world.write(
            "selkie/mcp.json",
            world.read("selkie/mcp.json").replace("\"url\"", "\"timeout\": 2, \"url\""),
        );
        let mut terminal = Terminal::start(world.command(&["--yes", "call", "notes_order"]), 100);
        terminal.expect("What will it be?");
        std::thread::sleep(std::time::Duration::from_millis(2500));
        terminal.press("1\r").expect("ount").press("many\r").expect("whole number").press("3\r");
        terminal.expect("rapped").press("1\r").expect("ordered count=3");
    }
}

#[test]
#[ignore = "needs the SDKs that .ci/run installs"]
fn a_login_is_stored_privately_and_refreshed() {
    let mut world = World::new();
    let server = add(&mut world, Sdk::TypeScript, "oauth");
    world.set("BROWSER", "curl --silent --location");
    let sum = || world.call_yes("notes_add", json!({ "a": 40, "b": 2 }));
    sum().fails("run `selkie mcp login notes`");
    has(world.run(&["mcp", "login", "notes"]).ok(), "Logged in");
    has(sum().ok(), "42");

    let file = world.path("selkie/data/mcp-logins").read_dir().unwrap().flatten().map(|entry| entry.path());
    let file = file.into_iter().find(|path| path.extension().unwrap() == "json").unwrap();
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    world.call("read_file", json!({ "path": file })).fails("a secret");
    for _ in 0..2 {
        let before = std::fs::read(&file).unwrap();
        world.sh(&format!("curl --silent {}/expire", server.origin));
        has(sum().ok(), "42");
        assert_ne!(std::fs::read(&file).unwrap(), before);
    }

    for ending in ["revoke-all", "forget"] {
        world.sh(&format!("curl --silent {}/{ending}", server.origin));
        sum().fails("run `selkie mcp login notes`");
        world.run(&["mcp", "login", "notes"]).ok();
    }
    has(world.run(&["mcp", "logout", "notes"]).ok(), "Logged out");
    sum().fails("wants a login");
}
