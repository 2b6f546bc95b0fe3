//! The client's end of JSON-RPC over a child's standard input and output.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

pub struct Rpc {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
    /// The notifications so far.
    pub heard: Vec<Value>,
}

impl Rpc {
    pub fn start(mut command: Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        Self { lines: BufReader::new(child.stdout.take().unwrap()).lines(), child, heard: Vec::new() }
    }

    pub fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        writeln!(self.child.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    /// The next response or request.
    pub fn receive(&mut self) -> Value {
        loop {
            let message: Value = serde_json::from_str(&self.lines.next().unwrap().unwrap()).unwrap();
            if message.get("id").is_some() {
                return message;
            }
            self.heard.push(message);
        }
    }

    pub fn ask(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({ "id": fastrand::u32(..), "method": method, "params": params }));
        self.receive()
    }

    pub fn close(mut self) -> Option<i32> {
        self.child.wait().unwrap().code()
    }
}
