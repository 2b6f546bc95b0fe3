//! Runs the model's Lua in a child process that can compute, print and ask for tool calls, and nothing else.
//!
//! The child is a fork that never execs, because in a host program there is no Selkie executable to run.
//! Calls and their results travel as JSON lines over one socket.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::net::UnixStream;
use std::rc::Rc;

use futures_util::StreamExt;
use mlua::{Lua, LuaOptions, LuaString, StdLib, Value};
use serde::Deserialize;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt};

use super::{Host, json};
use crate::agent::Dispatch;
use crate::capability::{Caller, ToolResult};
use crate::error::{Context, Result, fail};
use crate::process::{Options, Process};

const MAX_MEMORY: usize = 256 << 20;
const MAX_CONCURRENT_CALLS: usize = 32;
/// The child's descriptor for the socket.
const CHANNEL: i32 = 3;

pub struct Script {
    pub code: Vec<u8>,
    pub name: String,
    pub args: serde_json::Value,
}

#[derive(Deserialize)]
struct Request {
    id: u64,
    name: String,
    args: serde_json::Value,
}

impl Host {
    /// With `calls`, the script may call what the model could in the present call's session.
    pub fn start_confined(self: &Rc<Self>, script: Script, limit: usize, calls: bool) -> Result<Process> {
        let call = self.agent.current_call();
        // Each script could start many more.
        if call.as_ref().is_some_and(|call| call.parent.as_ref().is_some_and(|outer| outer.runs_script.get()))
        {
            fail!("a script cannot run another script");
        }
        call.iter().for_each(|call| call.runs_script.set(true));
        let (ours, theirs) = UnixStream::pair().context("cannot make a socket")?;
        #[cfg(target_os = "linux")]
        let filter = crate::process::sandbox::seccomp::Filter::for_computing()?;
        let entrance = move || {
            isolate(&theirs)?;
            #[cfg(target_os = "linux")]
            filter.install()?;
            let status = std::panic::catch_unwind(|| run(&script).is_ok()).map_or(2, |ok| i32::from(!ok));
            // SAFETY: ends the child without running the parent's exit handlers.
            unsafe { libc::_exit(status) }
        };
        let options = Options { merge: true, limit, ..Options::default() };
        let process = self.agent.processes.start(
            std::process::Command::new("lua"),
            options,
            Some(std::sync::Arc::new(entrance)),
        )?;

        ours.set_nonblocking(true).context("cannot make a socket")?;
        let socket = tokio::net::UnixStream::from_std(ours).context("cannot make a socket")?;
        let (host, ended) = (self.clone(), process.group.ended());
        let session = call.and_then(|call| call.session.clone());
        self.spawn(async move {
            let answer = async |line: String| {
                let Request { id, name, args } = serde_json::from_str(&line).ok()?;
                let result = match calls {
                    true => {
                        host.agent.dispatch(Dispatch::new(name, args, session.clone(), Caller::Model)).await
                    }
                    false => ToolResult::failed("no tools can be called here"),
                };
                Some(format!(
                    "{}\n",
                    json!({ "id": id, "result": ToolResult { images: Vec::new(), diff: None, ..result } })
                ))
            };
            tokio::select! {
            _ = ended => {}
            () = serve(socket, answer) => {}
            }
        });
        Ok(process)
    }
}

/// Reading goes on while a result is being written, or child and parent could each wait for the other.
async fn serve(socket: tokio::net::UnixStream, answer: impl AsyncFn(String) -> Option<String>) {
    let ((reader, mut writer), (sender, mut queue)) =
        (socket.into_split(), tokio::sync::mpsc::channel(MAX_CONCURRENT_CALLS));
    let reading = async move {
        let mut lines = tokio::io::BufReader::new(reader).lines();
        while let Ok(Some(line)) = lines.next_line().await {
            let _ = sender.send(line).await;
        }
    };
    let answering = async {
        let requests = futures_util::stream::poll_fn(|context| queue.poll_recv(context));
        let mut answers = requests.map(|line| answer(line)).buffer_unordered(MAX_CONCURRENT_CALLS);
        while let Some(Some(line)) = answers.next().await {
            let _ = writer.write_all(line.as_bytes()).await;
        }
        let _ = writer.shutdown().await;
    };
    tokio::join!(reading, answering);
}

/// Leaves the child only its standard streams and the socket, and none of the parent's signal handlers.
fn isolate(socket: &UnixStream) -> io::Result<()> {
    // SAFETY: these are plain system calls, in a child that never returns to the code that owned the descriptors.
    unsafe {
        if libc::dup2(socket.as_raw_fd(), CHANNEL) < 0 {
            return Err(io::Error::last_os_error());
        }
        libc::signal(libc::SIGTERM, libc::SIG_DFL);
        libc::signal(libc::SIGINT, libc::SIG_DFL);
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
        #[cfg(target_os = "linux")]
        if libc::syscall(libc::SYS_close_range, CHANNEL + 1, u32::MAX, 0) == 0 {
            return Ok(());
        }
        for descriptor in CHANNEL + 1..libc::getdtablesize() {
            libc::close(descriptor);
        }
    }
    Ok(())
}

/// The child's whole life. Nothing is freed, since a finaliser could loop.
fn run(script: &Script) -> Result<()> {
    // SAFETY: `isolate` has left these open, and nothing else in this process uses them.
    let (out, channel): (&File, &File) =
        unsafe { (Box::leak(File::from_raw_fd(1).into()), Box::leak(File::from_raw_fd(CHANNEL).into())) };
    let attempt = || -> Result<()> {
        let libraries = StdLib::STRING | StdLib::TABLE | StdLib::MATH | StdLib::UTF8 | StdLib::COROUTINE;
        let lua: &Lua = Box::leak(Lua::new_with(libraries, LuaOptions::default())?.into());
        lua.set_memory_limit(MAX_MEMORY)?;
        let (host, mut replies) = (lua.create_table()?, BufReader::new(channel).lines());
        let write = |mut file: &'static File| {
            lua.create_function_mut(move |_, text: LuaString| Ok(file.write_all(&text.as_bytes())?))
        };
        host.set("print", write(out)?)?;
        host.set("send", write(channel)?)?;
        host.set("receive", lua.create_function_mut(move |_, ()| Ok(replies.next().transpose()?))?)?;
        host.set(
            "encode",
            lua.create_function(|lua, value: Value| Ok(json::from_lua(lua, &value)?.to_string()))?,
        )?;
        host.set(
            "decode",
            lua.create_function(|lua, text: LuaString| Ok(json::decode(lua, &text.as_bytes())?))?,
        )?;
        host.set("null", Value::NULL)?;
        host.set("array", json::array_mark(lua)?)?;
        host.set("concurrency", MAX_CONCURRENT_CALLS)?;
        let args = if script.args.is_null() { json!({}) } else { script.args.clone() };
        let prelude = lua.load(include_str!("confined.lua")).set_name("=selkie");
        Ok(prelude.call((host, lua.create_string(&script.code)?, script.name.as_str(), json::Data(args)))?)
    };
    attempt().inspect_err(|error| drop(writeln!(&mut &*out, "{error}")))
}
