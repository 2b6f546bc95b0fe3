//! Runs the model's Lua in a child process that can compute, print and ask for tool calls, and nothing else.
//!
//! Calls and their results travel as JSON lines over one socket.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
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
use crate::process::{Ends, Process};

const MAX_MEMORY: usize = 256 << 20;
const MAX_CONCURRENT_CALLS: usize = 32;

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
        let (process, ours) = self.agent.processes.fork(limit, move |ends| run(&script, ends).is_ok())?;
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

/// The child's whole life. Nothing is freed, since a finaliser could loop.
fn run(script: &Script, Ends { output: out, channel }: Ends) -> Result<()> {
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
