//! Turns the bytes of a response into deltas and a reply.

use serde_json::{Map, Value};

use crate::model::sse::Sse;
use crate::model::{Api, Assistant, Block, Cause, Failure, ToolCall};
use crate::text;

#[derive(Debug, PartialEq)]
pub enum Delta {
    Text(String),
    Reasoning(String),
}

impl Delta {
    /// Joins neighbours of one kind.
    pub fn append(deltas: &mut Vec<Self>, next: Self) {
        match (deltas.last_mut(), next) {
            (Some(Self::Text(text)), Self::Text(more))
            | (Some(Self::Reasoning(text)), Self::Reasoning(more)) => {
                text.push_str(&more);
            }
            (_, other) => deltas.push(other),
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
    fn finish(&mut self, emit: Emit) -> Option<Assistant>;
}

pub struct Stream {
    sse: Sse,
    decoder: Box<dyn Decoder>,
}

impl Stream {
    pub fn new(api: Api) -> Self {
        Self { sse: Sse::default(), decoder: api.wire().decoder() }
    }

    pub fn feed(&mut self, bytes: &[u8], emit: Emit) -> Result<(), Failure> {
        // Whatever follows the closing event is no part of the reply.
        self.sse.feed(bytes, &mut |data| {
            if self.decoder.ended() { Ok(()) } else { self.decoder.event(data, emit) }
        })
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
        // A last event may lack its blank line.
        self.feed(b"\n\n\n", emit)?;
        let mut reply = self.decoder.finish(emit).ok_or_else(|| Failure::passing("the reply was cut off"))?;
        reply.blocks.retain(|block| !matches!(block, Block::Text { text, .. } if text.is_empty()));
        let advice = match reply.calls().count() {
            1 => "Send less in one call",
            _ => "Only this last call is affected; go on from the results of the others",
        };
        // Arguments that had not begun when the limit struck are missing, not empty.
        if let (true, Some(Block::Call(call))) = (reply.cut, reply.blocks.last_mut())
            && call.args.is_empty()
        {
            call.broken = Some(format!("they were cut off by the token limit. {advice}"));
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
