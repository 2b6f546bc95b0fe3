//! Turns the bytes of a response into deltas and a reply.

use serde_json::{Map, Value};

use crate::model::server_error::ServerError;
use crate::model::sse::Sse;
use crate::model::{Api, Assistant, Block, Failure, Quirks, ToolCall};
use crate::text;

/// The reasons with which a reply is whole, on any of the APIs.
const WHOLE: [&str; 9] = [
    "stop",
    "tool_calls",
    "function_call",
    "end_turn",
    "tool_use",
    "stop_sequence",
    "completed",
    "eos",
    "eos_token",
];
/// The reasons with which a reply was cut short by a limit on tokens.
const CUT: [&str; 5] =
    ["length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded"];

#[derive(Debug, PartialEq)]
pub enum Delta {
    Text(String),
    Reasoning(String),
    /// How many tokens of the prompt the server has read, and how many it has to.
    Prompt {
        done: u64,
        total: u64,
    },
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

    /// The reply, unless the stream stopped before it was complete, or ended abnormally.
    fn finish(&mut self, emit: Emit) -> Result<Assistant, Failure>;
}

pub struct Stream {
    sse: Sse,
    decoder: Box<dyn Decoder>,
}

impl Stream {
    pub fn new(api: Api, quirks: &Quirks) -> Self {
        Self { sse: Sse::default(), decoder: api.wire().decoder(quirks) }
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
        let mut reply = self.decoder.finish(emit)?;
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

/// Whether a reply that ended for this reason was cut short. A reason that is not known to be harmless is a failure.
pub fn is_cut(reason: Option<&str>, explanation: Option<&str>) -> Result<bool, Failure> {
    let Some(reason) = reason else { return Ok(false) };
    let is_among = |reasons: &[&str]| reasons.iter().any(|known| known.eq_ignore_ascii_case(reason));
    if is_among(&WHOLE) || is_among(&CUT) {
        Ok(is_among(&CUT))
    } else {
        Err(ServerError::from_ending(reason, explanation).into())
    }
}

pub fn broke_off() -> Failure {
    Failure::passing("the reply was cut off")
}
