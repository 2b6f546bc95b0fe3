//! A real model on real servers, which each test starts on a free loopback port. They are opt-in:
//!
//!     SELKIE_TEST_MODEL=model.gguf cargo test --test e2e real_servers -- --ignored --test-threads 1 --nocapture
//!
//! `llama-server`, `ollama` and `litellm` must be on the PATH. `LLAMA_ARG_*` variables are passed on.

use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use crate::support::*;

const WEATHER: &str =
    "selkie.tool({ name = 'get_weather', description = 'Get the current weather in a city.',
    parameters = { city = { type = 'string' } }, effects = 'read_only',
    run = function(args) return 'Sunny and 21 C in ' .. args.city end })
    selkie.context.remove('environment')";

struct Server {
    child: Child,
    address: String,
}

impl Server {
    /// Returns once it listens, which may be before it has loaded a model.
    fn start(world: &World, program: &str, configure: impl FnOnce(&mut Command, &str)) -> Self {
        let address = free_url().replace("http://", "");
        let log = std::fs::File::create(world.path(&format!("{program}.log"))).unwrap();
        let mut command = world.program(program);
        configure(&mut command, address.split(':').nth(1).unwrap());
        command.stdout(log.try_clone().unwrap()).stderr(log).process_group(0);
        let mut server = Self { child: command.spawn().expect("the program is not on the PATH"), address };
        eventually(program, || {
            assert!(server.child.try_wait().unwrap().is_none(), "{}", world.read(&format!("{program}.log")));
            TcpStream::connect(&server.address).is_ok()
        });
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // SAFETY: it only sends a signal, to the group of a child that has not been waited for.
        unsafe { libc::kill(-(self.child.id() as i32), libc::SIGKILL) };
        let _ = self.child.wait();
    }
}

fn model_file() -> String {
    let path = std::env::var("SELKIE_TEST_MODEL").expect("SELKIE_TEST_MODEL is not set");
    std::fs::canonicalize(path).unwrap().display().to_string()
}

fn world() -> World {
    let mut world = World::new();
    world.without_local_servers();
    world.env.extend(std::env::vars().filter(|(name, _)| name.starts_with("LLAMA_ARG_")));
    world.configure(WEATHER);
    world
}

fn llama_cpp(world: &mut World) -> Server {
    let server = Server::start(world, "llama-server", |command, port| {
        command.args([
            "-m",
            &model_file(),
            "--port",
            port,
            "--host",
            "127.0.0.1",
            "--jinja",
            "-np",
            "1",
            "-c",
            "4096",
            "--temp",
            "0",
        ]);
    });
    world.set("LLAMACPP_HOST", &server.address);
    server
}

/// Each model in turn takes over one session, and calls a tool in it.
fn converse(world: &World, models: &[&str]) {
    for (model, city) in models.iter().zip(["Paris", "Oslo", "Lima"]) {
        let ran = world.lua(&format!(
            "local session = selkie.session({{ name = 'talk', model = '{model}', effort = 'off', system = 'You are a helpful assistant.', tools = {{ 'get_weather' }} }})
            local reply = session:ask('Use get_weather to find the weather in {city}.', {{ max_steps = 4 }})
            print(selkie.json.encode({{ reply = reply, history = session:history() }}))"
        ));
        print!("{}", ran.err);
        let result = ran.json();
        println!("{model}: {}", result["reply"]);
        has(&result["history"], &format!("Sunny and 21 C in {city}"));
        has(&result["reply"]["text"], "21");
        assert!(result["reply"]["usage"]["input_tokens"].as_u64() > Some(0));
    }
}

/// A provider for each API, under the API's name.
fn add_each_api(world: &World, address: &str, fields: &str) {
    for api in APIS {
        let place =
            format!("name = '{api}', api = '{api}', extends = false, base_url = 'http://{address}/v1'");
        world.configure(&format!("selkie.provider({{ {place}, reveal = 'append', {fields} }})"));
    }
}

fn assert_cut_on_each_api(world: &World, address: &str, name: &str, fields: &str) {
    add_each_api(world, address, &format!("max_tokens = 20, {fields}"));
    for api in APIS {
        let ask = format!(
            "print(selkie.session({{ model = '{api}/{name}', tools = {{}} }}):ask('Count from 1 to 50.').cut)"
        );
        assert_eq!(world.lua(&ask).ok(), "true\n", "{api}");
    }
}

#[test]
#[ignore = "needs SELKIE_TEST_MODEL and llama-server"]
fn llama_cpp_serves_each_api() {
    let mut world = world();
    let server = llama_cpp(&mut world);
    converse(&world, &["llamacpp"]);
    world.run(&["session", "delete", "talk"]).ok();
    add_each_api(&world, &server.address, "max_tokens = 200");
    converse(&world, &["chat/m", "responses/m", "anthropic/m"]);
    assert_cut_on_each_api(&world, &server.address, "m", "");

    let thinking =
        "selkie.on('event', function(event) io.write(event.type == 'reasoning' and event.text or '') end)
        selkie.provider({ name = 'llamacpp', max_tokens = 20 })
        local session = selkie.session({ model = 'llamacpp', effort = 'high', tools = {} })
        pcall(session.ask, session, 'What is 17 times 23?')";
    assert_ne!(world.lua(thinking).ok().trim(), "");
}

#[test]
#[ignore = "needs SELKIE_TEST_MODEL and llama-server"]
fn selkie_serves_a_file_itself() {
    let world = world();
    converse(&world, &[&format!("local/{}", model_file())]);
    world.await_no_command();
}

#[test]
#[ignore = "needs SELKIE_TEST_MODEL and ollama"]
fn ollama_gets_a_larger_window_and_serves_each_api() {
    let mut world = world();
    let server = Server::start(&world, "ollama", |command, port| {
        command.arg("serve").env("OLLAMA_HOST", format!("127.0.0.1:{port}"));
        command.env("OLLAMA_NO_CLOUD", "1").env("OLLAMA_CONTEXT_LENGTH", "4096");
    });
    world.set("OLLAMA_HOST", &server.address);
    world.run(&["-m", "ollama", "-p", "Go"]).fails("the server has no model");
    world
        .write("work/Modelfile", format!("FROM {}\n{}", model_file(), include_str!("../fixtures/Modelfile")));
    world.sh("ollama create tiny");
    world.run(&["-m", "ollama/other", "-p", "Go"]).fails("`ollama pull other`");
    has(world.run(&["models", "ollama", "tools"]).ok(), "ollama/tiny:latest");

    converse(&world, &["ollama"]);
    let loaded = world.sh("ollama ps");
    assert!(loaded.lines().any(|line| line.contains("-selkie16384") && line.contains(" 16384 ")), "{loaded}");
    world.run(&["session", "delete", "talk"]).ok();
    add_each_api(&world, &server.address, "max_tokens = 200, body = { temperature = 0 }");
    converse(&world, &["chat/tiny", "responses/tiny", "anthropic/tiny"]);
    assert_cut_on_each_api(&world, &server.address, "tiny", "");
}

#[test]
#[ignore = "needs SELKIE_TEST_MODEL, llama-server and litellm"]
fn litellm_in_front_of_llama_cpp_serves_each_api() {
    let mut world = world();
    let behind = llama_cpp(&mut world);
    let route = json!({ "model": "hosted_vllm/m", "api_base": format!("http://{}/v1", behind.address), "drop_params": true });
    let config = json!({ "model_list": [{ "model_name": "tiny", "litellm_params": route }], "general_settings": { "master_key": "sk-test-key-0123456789" } });
    world.write("work/litellm.yaml", config.to_string());
    let proxy = Server::start(&world, "litellm", |command, port| {
        command.args(["--config", "litellm.yaml", "--host", "127.0.0.1", "--port", port]);
        command
            .env("LITELLM_LOCAL_MODEL_COST_MAP", "True")
            .env("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True");
    });
    let key = "api_key = 'sk-test-key-0123456789'";
    add_each_api(&world, &proxy.address, &format!("max_tokens = 200, {key}"));
    has(world.run(&["models"]).ok(), "chat/tiny");
    converse(&world, &["chat/tiny", "responses/tiny", "anthropic/tiny"]);
    for api in APIS {
        world.run(&["-m", &format!("{api}/other"), "-p", "Go"]).fails("check the model's name");
        // llama.cpp's window is 4,096 tokens, and the error has to pass through the proxy.
        let ask = format!(
            "local session = selkie.session({{ model = '{api}/tiny', tools = {{}} }})
            session:ask('Say yes.')
            selkie.on('event', function(event) io.write(event.type, ' ') end)
            pcall(session.ask, session, ('seal '):rep(6000))"
        );
        has(world.lua(&ask).ok(), "compact");
    }
    assert_cut_on_each_api(&world, &proxy.address, "tiny", key);
}
