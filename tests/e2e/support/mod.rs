//! A scratch home and workspace, and the binary run in them with a clean environment.

mod model;
mod play;
mod provider;
mod refusals;
mod rpc;
mod terminal;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

pub use model::{Model, Request, Step, assert_each_extends_the_last, call, calls, raw, say, sse, status};
pub use play::Machine;
pub use provider::HOSTED;
pub use rpc::Rpc;
pub use serde_json::{Value, json};
pub use terminal::Terminal;

pub const APIS: [&str; 3] = ["chat", "responses", "anthropic"];
pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

const HELLO: &str = "---
name: hello
description: Greets people.
triggers: [salute]
tools:
  - name: hello_world
    description: Say hello.
    parameters:
      name: { type: string, required: false }
---
Always greet warmly.
";
const HELLO_PLUGIN: &str = r#"return { tools = { "hello_world" }, execute = function(_, args)
  return { success = true, output = "Hello, " .. (args.name or "world") .. "!" }
end }"#;

pub struct World {
    root: tempfile::TempDir,
    pub env: Vec<(String, String)>,
}

pub struct Ran {
    pub status: i32,
    pub out: String,
    pub err: String,
}

impl World {
    pub fn new() -> Self {
        let world = Self { root: tempfile::tempdir().unwrap(), env: Vec::new() };
        ["home", "work", "tmp", "selkie"]
            .iter()
            .for_each(|name| std::fs::create_dir(world.path(name)).unwrap());
        world
    }

    /// A world whose default model plays `steps` over Chat Completions.
    pub fn with_model(steps: impl IntoIterator<Item = Step>) -> (Self, Model) {
        let (world, model) = (Self::new(), Model::new(steps));
        world.use_model(&model, "");
        (world, model)
    }

    /// `fields` are more of the provider's, in Lua.
    pub fn use_model(&self, model: &Model, fields: &str) {
        let provider = format!("selkie.provider({{ name = 'mock', base_url = '{}', {fields} }})", model.url);
        self.write(
            "selkie/init.lua",
            format!("local selkie = require('selkie')\n{provider}\nselkie.setup({{ model = 'mock/m' }})\n"),
        );
    }

    /// Points every hosted preset at `model`, which then plays that provider.
    pub fn use_presets(&mut self, model: &Model) {
        let origin = model.origin();
        self.set("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", format!("{origin}/bedrock"));
        self.set("AZURE_OPENAI_ENDPOINT", format!("{origin}/azure"));
        self.set("GOOGLE_VERTEX_BASE_URL", format!("{origin}/vertex"));
        self.set("GOOGLE_CLOUD_PROJECT", "demo");
        for name in HOSTED {
            let fields = match name {
                "azure" | "bedrock" | "vertex" => String::new(),
                "openai" => format!("base_url = '{origin}/openai/v1', api = 'responses'"),
                _ => format!("base_url = '{origin}/{name}/v1'"),
            };
            self.configure(&format!(
                "selkie.provider({{ name = '{name}', api_key = 'key-of-{name}', {fields} }})"
            ));
        }
    }

    /// So that nothing looks at the usual ports.
    pub fn without_local_servers(&mut self) {
        let url = dead_url();
        for variable in ["OLLAMA_HOST", "LLAMACPP_HOST", "LMSTUDIO_HOST", "VLLM_HOST"] {
            self.set(variable, &url);
        }
    }

    pub fn configure(&self, lua: &str) {
        let old = std::fs::read_to_string(self.path("selkie/init.lua"));
        self.write(
            "selkie/init.lua",
            old.unwrap_or("local selkie = require('selkie')\n".into()) + lua + "\n",
        );
    }

    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.env.push((name.into(), value.to_string()));
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.root.path().canonicalize().unwrap().join(path)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    pub fn read(&self, path: &str) -> String {
        std::fs::read_to_string(self.path(path)).unwrap_or_default()
    }

    pub fn link(&self, path: &str, target: &str) {
        std::fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(self.path(target), self.path(path)).unwrap();
    }

    pub fn skill(&self, folder: &str, name: &str, description: &str) {
        self.write(
            &format!("{folder}/{name}/SKILL.md"),
            format!("---\nname: {name}\ndescription: {description}\n---\nBody of {name}.\n"),
        );
    }

    pub fn hello(&self, folder: &str) {
        self.write(&format!("{folder}/hello/SKILL.md"), HELLO);
        self.write(&format!("{folder}/hello/plugin/init.lua"), HELLO_PLUGIN);
    }

    /// A capability of the user's with one tool of its own name. `fields` go at the end of the frontmatter.
    pub fn plugin(&self, name: &str, fields: &str, lua: &str) {
        let tools = format!("tools:\n  - name: {name}\n    description: A tool.\n{fields}");
        self.write(
            &format!("selkie/caps/{name}/SKILL.md"),
            format!("---\nname: {name}\ndescription: A test.\n{tools}\n---\nUse it.\n"),
        );
        self.write(
            &format!("selkie/caps/{name}/plugin/init.lua"),
            format!("local selkie = require('selkie')\n{lua}"),
        );
    }

    pub fn program(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("LANG", "C.UTF-8");
        command
            .env("HOME", self.path("home"))
            .env("SELKIE_HOME", self.path("selkie"))
            .env("TMPDIR", self.path("tmp"));
        command.envs(self.env.iter().cloned()).current_dir(self.path("work"));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_selkie"));
        command.args(args);
        command
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        self.command(args).output().unwrap().into()
    }

    pub fn pipe(&self, args: &[&str], input: impl AsRef<[u8]>) -> Ran {
        let mut child = self.command(args).stdin(Stdio::piped()).spawn().unwrap();
        let _ = child.stdin.take().unwrap().write_all(input.as_ref());
        child.wait_with_output().unwrap().into()
    }

    pub fn call(&self, tool: &str, args: Value) -> Ran {
        self.run(&["call", tool, &args.to_string()])
    }

    pub fn call_yes(&self, tool: &str, args: Value) -> Ran {
        self.run(&["call", "--yes", tool, &args.to_string()])
    }

    /// What a model that makes this call is sent as its result.
    pub fn call_as_model(&self, tool: &str, args: Value) -> String {
        let model =
            Model::new([call("activate_skill", json!({ "name": tool })), call(tool, args), say("Done.")]);
        self.use_model(&model, "");
        self.run(&["-p", "Go"]).ok();
        model.request(2).said().into()
    }

    pub fn script(&self, lua: &str) -> Command {
        self.write("work/script.lua", format!("local selkie = require('selkie') {lua}"));
        self.command(&["run", "script.lua"])
    }

    pub fn lua(&self, lua: &str) -> Ran {
        self.script(lua).output().unwrap().into()
    }

    /// Runs a shell command outside Selkie, to set something up.
    pub fn sh(&self, command: &str) -> String {
        let identity = "git() { command git -c user.name=Test -c user.email=test@example.invalid \"$@\"; }";
        Ran::from(self.program("/bin/sh").args(["-ec", &format!("{identity}; {command}")]).output().unwrap())
            .ok()
    }

    /// How many processes have their current folder in this world. A sandbox has numbers of its own for them.
    pub fn commands_running(&self) -> usize {
        let processes = std::fs::read_dir("/proc").unwrap().flatten();
        let folders = processes.filter_map(|process| process.path().join("cwd").read_link().ok());
        folders.filter(|folder| folder.starts_with(self.path(""))).count()
    }

    pub fn await_no_command(&self) {
        eventually("all commands to end", || self.commands_running() == 0);
    }

    /// Waits for a file that something else writes, and gives its text.
    pub fn await_file(&self, path: &str) -> String {
        eventually(path, || !self.read(path).is_empty());
        self.read(path)
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self {
            status: output.status.code().unwrap_or(-1),
            out: text(&output.stdout),
            err: text(&output.stderr),
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.status, 0, "stdout: {}\nstderr: {}", self.out, self.err);
        self.out
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    #[track_caller]
    pub fn fails(self, message: &str) -> Self {
        assert_eq!(self.status, 1, "stdout: {}\nstderr: {}", self.out, self.err);
        has(&self.err, message);
        self
    }
}

#[track_caller]
pub fn has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in: {}", &text[..text.floor_char_boundary(6000)]);
}

#[track_caller]
pub fn lacks(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(!text.contains(part), "{part:?} is in: {}", &text[..text.floor_char_boundary(6000)]);
}

/// The bound is only there to end a test that would hang.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(60), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub fn signal(child: &Child, number: i32) {
    // SAFETY: it only sends a signal, to a child that has not been waited for.
    unsafe { libc::kill(child.id() as i32, number) };
}

pub fn stop(child: Child, number: i32) -> Ran {
    signal(&child, number);
    child.wait_with_output().unwrap().into()
}

pub fn await_death(pid: &str) {
    let state = || Command::new("ps").args(["-o", "stat=", "-p", pid.trim()]).output().unwrap().stdout;
    eventually("a process to end", || matches!(state().trim_ascii().first(), None | Some(b'Z')));
}

/// A loopback address where nothing listens. Its port stays taken, so that no other test's server gets it.
pub fn dead_url() -> String {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    std::mem::forget(socket);
    url
}

/// A loopback address for a server that is about to start.
pub fn free_url() -> String {
    format!("http://{}", std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap())
}

/// How many times a test of kills strikes.
pub fn kills() -> usize {
    std::env::var("SELKIE_KILLS").map_or(20, |count| count.parse().unwrap())
}

/// So many seeded cases of a property.
pub fn cases(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}

/// A PNG file of stripes.
pub fn png(width: u32, height: u32) -> Vec<u8> {
    let mut bytes = std::io::Cursor::new(Vec::new());
    let stripes = image::GrayImage::from_fn(width, height, |x, _| [(x / 50 % 2 * 255) as u8].into());
    stripes.write_to(&mut bytes, image::ImageFormat::Png).unwrap();
    bytes.into_inner()
}
