//! Local servers and `-m local`, against stand-ins. real_servers.rs has the real ones.

use std::fs::Permissions;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

const ASK: &str = "local s = selkie.session() s:ask('Go') print(s:model(), s:usage().window)";

fn ok(body: Value) -> Step {
    raw(200, "", &body.to_string())
}

fn world_with(variable: &str, server: &Model) -> World {
    let mut world = World::new();
    world.without_local_servers();
    world.set(variable, server.origin().trim_start_matches("http://"));
    world
}

/// It answers 503 to its first requests.
fn llama_cpp(mut loading: usize, supports_tools: bool, reply: Step) -> Model {
    Model::answering(move |request| match request.target.as_str() {
        _ if loading > 0 => {
            loading -= 1;
            status(503, json!({ "message": "Loading model" }))
        }
        "/v1/models" => ok(json!({ "data": [{ "id": "tiny" }] })),
        "/props" => ok(
            json!({ "default_generation_settings": { "n_ctx": 8192 }, "chat_template_caps": { "supports_tools": supports_tools } }),
        ),
        _ => reply.clone(),
    })
}

#[test]
fn llama_cpp_is_waited_for_and_tells_its_model_its_window_and_whether_it_has_tools() {
    let server = llama_cpp(2, true, say("Hi."));
    let ran = world_with("LLAMACPP_HOST", &server).lua(ASK);
    assert_eq!(ran.err.matches("waiting for llamacpp to load its model").count(), 1);
    assert_eq!(ran.ok(), "llamacpp/tiny\t8192\n");
    assert_eq!(server.requests().pop().unwrap().body["max_tokens"], 2048);
    let server = llama_cpp(0, false, say("Hi."));
    world_with("LLAMACPP_HOST", &server).lua(ASK).fails("chat template drops tools");
}

#[test]
fn a_server_that_is_down_or_has_no_model_gives_one_message_with_the_next_step() {
    let server = Model::answering(|_| ok(json!({ "data": null })));
    let world = world_with("LMSTUDIO_HOST", &server);
    for (name, advice) in [
        ("ollama", "start it with `ollama serve`, or set OLLAMA_HOST"),
        ("ollama/qwen3", "start it with `ollama serve`, or set OLLAMA_HOST"),
        ("llamacpp", "llama-server -m"),
        ("vllm", "vllm serve"),
        ("lmstudio", "the server has no model (`lms get` downloads one)"),
    ] {
        assert_eq!(world.run(&["-m", name, "-p", "Go"]).fails(advice).err.lines().count(), 1);
    }
}

#[test]
fn the_prompts_progress_is_an_event() {
    let progress = |done| json!({ "choices": [{ "delta": {} }], "prompt_progress": { "total": 900, "cache": 100, "processed": done } });
    let end = json!({ "choices": [{ "delta": { "content": "Hi." }, "finish_reason": "stop" }] });
    let server = llama_cpp(0, true, sse(&[progress(500), progress(900), end]));
    let events = world_with("LLAMACPP_HOST", &server).run(&["--json", "-p", "Go"]).ok();
    has(events, r#""label":"reading the prompt","done":400,"total":800"#);
}

#[test]
fn a_reply_that_repeats_one_call_is_ended_and_not_waited_for() {
    let piece = |index| json!({ "index": index, "id": format!("c{index}"), "function": { "name": "grep", "arguments": "{\"pattern\":\"x\"}" } });
    let events = (0..8).map(|index| {
        format!("data: {}\n\n", json!({ "choices": [{ "delta": { "tool_calls": [piece(index)] } }] }))
    });
    let endless = Step::Stall(format!(
        "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n{}",
        events.collect::<String>()
    ));
    let server = llama_cpp(0, true, endless);
    world_with("LLAMACPP_HOST", &server)
        .lua("local s = selkie.session() pcall(s.ask, s, 'Go', { max_steps = 2 })")
        .ok();
    let results =
        server.requests().pop().unwrap().items().iter().filter(|item| item["role"] == "tool").count();
    assert!((1..=3).contains(&results), "{results}");
}

/// It has a model without tools and one with, and loads each with `window` unless it is a copy.
fn ollama(window: u64, can_copy: bool) -> Model {
    let (mut loaded, mut names) = (Vec::new(), vec![json!("talker:1b"), json!("actor:8b")]);
    Model::answering(move |request| {
        let name = &request.body["model"];
        match request.target.as_str() {
            "/v1/models" => {
                ok(json!({ "data": names.iter().map(|id| json!({ "id": id })).collect::<Vec<_>>() }))
            }
            "/api/version" => ok(json!({ "version": "0.24.0" })),
            "/api/ps" => ok(json!({ "models": loaded })),
            "/api/show" if !names.contains(name) => raw(404, "", r#"{"error":"model not found"}"#),
            "/api/show" => {
                let capabilities =
                    if name == "talker:1b" { json!(["completion"]) } else { json!(["completion", "tools"]) };
                ok(
                    json!({ "capabilities": capabilities, "parameters": "top_k   20\ntemperature   0.6", "model_info": { "general.architecture": "x", "x.context_length": 40960 } }),
                )
            }
            "/api/generate" => {
                loaded = vec![json!({ "name": name, "context_length": window })];
                ok(json!({}))
            }
            "/api/create" if can_copy => {
                names.insert(0, name.clone());
                ok(json!({ "status": "success" }))
            }
            "/api/create" => raw(403, "", r#"{"error":"read-only"}"#),
            _ if name.to_string().contains("talker") => {
                status(400, json!({ "message": "talker does not support tools" }))
            }
            _ => say("Hi."),
        }
    })
}

#[test]
fn ollama_gets_a_window_that_an_agent_can_use_or_the_user_is_told_how() {
    let server = ollama(4096, true);
    let world = world_with("OLLAMA_HOST", &server);
    let ran = world.lua(ASK);
    has(&ran.err, "Selkie made actor:8b-selkie16384");
    assert_eq!(ran.ok(), "ollama/actor:8b\t16384\n");
    let requests = server.requests();
    assert!(requests.iter().any(|request| request.body["parameters"]["num_ctx"] == 16384));
    assert_eq!(requests.last().unwrap().body["model"], "actor:8b-selkie16384");
    assert_eq!(requests.last().unwrap().body["temperature"], 0.6);
    lacks(world.lua(ASK).err, "Selkie made");
    lacks(world.run(&["models"]).ok(), "selkie16384");
    world.run(&["-m", "ollama/talker:1b", "-p", "Go"]).fails("lists your models that can call tools");
    world.run(&["-m", "ollama/none", "-p", "Go"]).fails("`ollama pull none` downloads it");
    world.configure("selkie.provider({ name = 'ollama', context_window = 32768 })");
    has(world.lua(ASK).err, "actor:8b-selkie32768");
    world.configure("selkie.provider({ name = 'ollama', context_window = 100000 })");
    world.lua(ASK).fails("Ollama gives it a window of 40960 tokens");

    let server = ollama(32768, false);
    assert_eq!(world_with("OLLAMA_HOST", &server).lua(ASK).ok(), "ollama/actor:8b\t32768\n");
    let server = ollama(4096, false);
    let ran = world_with("OLLAMA_HOST", &server).lua(ASK);
    has(&ran.err, "OLLAMA_CONTEXT_LENGTH=16384 ollama serve");
    assert_eq!(ran.ok(), "ollama/actor:8b\t4096\n");
}

#[test]
fn vllm_tells_its_window() {
    let server = Model::answering(|request| match request.target.as_str() {
        "/v1/models" => ok(json!({ "data": [{ "id": "maker/big", "max_model_len": 65536 }] })),
        _ => say("Hi."),
    });
    assert_eq!(world_with("VLLM_HOST", &server).lua(ASK).ok(), "vllm/maker/big\t65536\n");
}

fn write_stand_in(world: &World, path: &str) {
    let script =
        format!("#!{} run\n{}", env!("CARGO_BIN_EXE_selkie"), include_str!("../fixtures/llama_server.lua"));
    std::fs::set_permissions(world.write(path, script), Permissions::from_mode(0o755)).unwrap();
}

/// A world with stand-ins for the hub of models and for llama.cpp's releases. The latest release has no archives yet.
fn with_downloads(is_damaged: bool) -> (World, Model) {
    let mut world = World::new();
    write_stand_in(&world, "built/llama-b1/llama-server");
    let digest = world.sh("tar -czf ../release.tar.gz -C ../built llama-b1; sha256sum ../release.tar.gz");
    let mut archive = std::fs::read(world.path("release.tar.gz")).unwrap();
    archive.extend(is_damaged.then_some(0));
    let files = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/archive", files.local_addr().unwrap());
    std::thread::spawn(move || {
        let (mut socket, _) = files.accept().unwrap();
        socket.read_exact(&mut [0; 3]).unwrap();
        write!(socket, "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", archive.len())
            .unwrap();
        socket.write_all(&archive).unwrap();
        let _ = std::io::copy(&mut socket, &mut std::io::sink());
    });
    let assets = ["ubuntu-x64", "ubuntu-arm64", "macos-arm64"].map(|kind| {
        json!({ "name": format!("llama-b1-bin-{kind}.tar.gz"), "browser_download_url": url, "digest": format!("sha256:{}", &digest[..64]) })
    });
    let hub = Model::answering(move |request| match request.target.as_str() {
        target if target.starts_with("/repos/") => ok(json!([{ "assets": [] }, { "assets": assets }])),
        target if target.starts_with("/api/models/") => {
            ok(json!({ "siblings": [{ "rfilename": "m-Q8_0.gguf" }, { "rfilename": "m-Q4_K_M.gguf" }] }))
        }
        target => raw(200, "", target),
    });
    world.without_local_servers();
    world.set("HF_ENDPOINT", hub.origin());
    world.set("GITHUB_API_URL", hub.origin());
    world.sh("mkdir ../slow; for name in sh uname rm mkdir mv tar gzip; do ln -s $(command -v $name) ../slow; done");
    world.set("PATH", world.path("slow").display());
    (world, hub)
}

#[test]
fn with_no_model_a_local_one_is_offered_downloaded_served_and_stopped() {
    let (world, _hub) = with_downloads(false);
    world.run(&["-m", "local", "-p", "Hello"]).fails("llama-server is not installed");
    let mut terminal = Terminal::start(world.command(&[]), 80);
    terminal.enter("Hello").expect("on this machine?").expect("> ").press("y\r");
    terminal.expect("Download its latest release").expect("> ").press("1\r");
    terminal.expect("resolve/main/m-Q4_K_M.gguf").expect("% context left");
    terminal.prompted("\x04").status();
    await_death(&world.read("work/server.pid"));
    has(world.run(&["models"]).ok(), "local/unsloth/Qwen3-4B-Instruct-2507-GGUF");
}

#[test]
fn a_server_that_dies_is_started_again() {
    let (world, _hub) = with_downloads(false);
    write_stand_in(&world, "selkie/data/llama.cpp/release/llama-server");
    let ran = world.lua(
        "local session = selkie.session({ model = 'local' })
        session:ask('One')
        local pid = selkie.fs.read('server.pid')
        os.execute('kill -9 ' .. pid)
        repeat selkie.sleep(0.01) until selkie.fs.read('server.pid') ~= pid
        print(session:ask('Two').text)",
    );
    has(&ran.err, "llama-server ended with status 137");
    has(ran.ok(), "m-Q4_K_M.gguf");
}

#[test]
fn a_damaged_release_is_not_installed() {
    let (world, _hub) = with_downloads(true);
    let mut terminal = Terminal::start(world.command(&["-m", "local", "-p", "Hello"]), 80);
    terminal.expect("> ").press("y\r").expect("does not match its published checksum");
    assert!(!world.path("selkie/data/llama.cpp/release").exists());
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn a_build_without_vector_instructions_is_replaced() {
    if !is_x86_feature_detected!("avx2") {
        return;
    }
    let (world, _hub) = with_downloads(false);
    write_stand_in(&world, "slow/llama-server");
    let ask = ["-m", "local", "-p", "Hello"];
    has(world.run(&ask).err, "does not use this CPU's vector instructions");
    let mut terminal = Terminal::start(world.command(&ask), 80);
    terminal.expect("ten times slower").expect("> ").press("y\r").expect("m-Q4_K_M.gguf").status();
    let ran = world.run(&ask);
    lacks(&ran.err, "vector instructions");
    ran.ok();
}
