//! Turns the bytes of a response into deltas and a reply.

use serde_json::{Map, Value};

use crate::model::sse::Sse;
use crate::model::{Api, Assistant, Block, Cause, Failure, ToolCall};
use crate::text;

/// Bytes on the wire for one reply. A server that streams for ever is stopped here.
const MAX_STREAM: usize = 256 << 20;

#[derive(Debug, PartialEq)]
pub enum Delta {
    Text(String),
    Reasoning(String),
}

impl Delta {
    /// Appends `next` if it is of the same kind, and otherwise hands it back.
    pub fn absorb(&mut self, next: Self) -> Option<Self> {
        match (self, next) {
            (Self::Text(text), Self::Text(more)) | (Self::Reasoning(text), Self::Reasoning(more)) => {
                text.push_str(&more);
                None
            }
            (_, other) => Some(other),
        }
    }
}

pub type Emit<'a> = &'a mut dyn FnMut(Delta);

pub(in crate::model) trait Decoder: Send {
    fn event(&mut self, data: &[u8], emit: Emit) -> Result<(), Failure>;

    /// Takes the body of a server that answered without streaming.
    fn whole(&mut self, body: &[u8], emit: Emit) -> Result<(), Failure>;

    /// Whether the event that closes the stream has come.
    fn ended(&self) -> bool;

    /// The reply, unless the stream stopped before it was complete.
    fn finish(&mut self) -> Option<Assistant>;
}

pub struct Stream {
    sse: Sse,
    decoder: Box<dyn Decoder>,
    size: usize,
}

impl Stream {
    pub fn new(api: Api) -> Self {
        Self { sse: Sse::default(), decoder: api.wire().decoder(), size: 0 }
    }

    pub fn feed(&mut self, bytes: &[u8], emit: Emit) -> Result<(), Failure> {
        self.size += bytes.len();
        if self.size > MAX_STREAM {
            return Err(Failure::new(Cause::Other, "the reply is larger than the limit of 256 MiB"));
        }
        self.sse.feed(bytes, &mut |data| self.decoder.event(data, emit))
    }

    pub fn ended(&self) -> bool {
        self.decoder.ended()
    }

    pub fn whole(mut self, body: &[u8], emit: Emit) -> Result<Assistant, Failure> {
        match body.trim_ascii_start().starts_with(b"{") {
            true => self.decoder.whole(body, emit)?,
            false => self.feed(body, emit)?,
        }
        self.finish(emit)
    }

    pub fn finish(mut self, emit: Emit) -> Result<Assistant, Failure> {
        self.sse.finish(&mut |data| self.decoder.event(data, emit))?;
        let mut reply = self.decoder.finish().ok_or_else(|| Failure::passing("the reply was cut off"))?;
        reply.blocks.retain(|block| !matches!(block, Block::Text { text, .. } if text.is_empty()));
        // Arguments that had not begun when the limit struck are missing, not empty.
        if let (true, Some(Block::Call(call))) = (reply.cut, reply.blocks.last_mut())
            && call.args.is_empty()
        {
            call.broken = Some("they were cut off by the token limit. Send less in one call".into());
        }
        Ok(reply)
    }
}

/// A call whose arguments came as JSON text, as an object, or not at all.
pub fn call(id: String, name: String, arguments: &Value, extra: Map<String, Value>) -> Block {
    let parsed = match arguments {
        Value::String(text) if text.trim().is_empty() => Ok(Value::Null),
        Value::String(text) => serde_json::from_str(text)
            .map_err(|error| format!("they are not valid JSON ({error}): {}", text::clip(text, 200))),
        other => Ok(other.clone()),
    };
    let (args, broken) = match parsed {
        Ok(Value::Object(args)) => (args, None),
        Ok(Value::Null) => (Map::new(), None),
        Ok(_) => (Map::new(), Some("they must be a JSON object".into())),
        Err(reason) => (Map::new(), Some(reason)),
    };
    Block::Call(ToolCall { id, name, args, broken, extra })
}

pub fn filtered() -> Failure {
    Failure::new(Cause::Other, "the provider's content filter stopped the reply")
}
