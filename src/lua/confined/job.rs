//! What a confined child is told to do: a line of JSON, and then the code or the document.

use std::io::{self, BufRead, Read};

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// How many calls the model's Lua may have under way.
pub const MAX_CONCURRENT_CALLS: usize = 32;

pub struct Script {
    pub code: Vec<u8>,
    pub name: String,
    pub args: Value,
}

#[derive(Serialize, Deserialize)]
pub enum Job {
    Lua { name: String, args: Value },
    Markdown,
    Pdf,
}

impl Job {
    pub fn encode(&self, input: &[u8]) -> Vec<u8> {
        [format!("{}\n", serde_json::json!((self, input.len()))).as_bytes(), input].concat()
    }

    pub fn read(channel: &mut impl BufRead) -> io::Result<(Self, Vec<u8>)> {
        let (mut line, mut input) = (String::new(), Vec::new());
        channel.read_line(&mut line)?;
        let (job, length) = serde_json::from_str(&line)?;
        channel.take(length).read_to_end(&mut input)?;
        Ok((job, input))
    }
}
