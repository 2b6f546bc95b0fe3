//! Puts a reply's tool calls together from the pieces that a Chat Completions stream brings.

use std::collections::HashSet;

use serde_json::{Map, Value};

use crate::model::wire::{pick, stream, string};
use crate::model::{Block, Cause, Failure};

const MAX_CALLS: usize = 1000;

#[derive(Default)]
pub struct Calls {
    calls: Vec<Call>,
    /// How often the same call may come before the reply counts as running on.
    max_repeats: Option<usize>,
    runs_on: bool,
}

#[derive(Default)]
struct Call {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: Arguments,
    extra: Map<String, Value>,
}

/// JSON text that arrives in pieces. It follows the brackets, so that it knows its end without being parsed again.
#[derive(Default)]
struct Arguments {
    text: String,
    open_brackets: usize,
    in_string: bool,
    after_backslash: bool,
    is_complete: bool,
}

impl Calls {
    pub fn new(max_repeats: Option<usize>) -> Self {
        Self { max_repeats, ..Self::default() }
    }

    /// Whether the model is caught repeating itself, so that the rest of the reply is not worth waiting for.
    pub fn runs_on(&self) -> bool {
        self.runs_on
    }

    pub fn is_empty(&self) -> bool {
        self.calls.is_empty()
    }

    pub fn take(&mut self, piece: &Value) -> Result<(), Failure> {
        let index = piece["index"].as_u64();
        let id = string(&piece["id"]);
        let name = string(&piece["function"]["name"]);
        let arguments = match &piece["function"]["arguments"] {
            Value::String(text) => text.clone(),
            Value::Null => String::new(),
            other => other.to_string(),
        };
        // Servers leave out or repeat both index and id, so a name after complete arguments also starts a call.
        let latest = self.calls.iter().rposition(|call| {
            (index.is_none() || call.index == index) && (id.is_empty() || call.id.is_empty() || call.id == id)
        });
        let only_repeats = !id.is_empty() && arguments.is_empty();
        let continues = |call: &Call| {
            name.is_empty()
                || call.name.is_empty()
                || name == call.name && (only_repeats || !call.arguments.is_complete)
        };
        let call = match latest {
            Some(at) if continues(&self.calls[at]) => &mut self.calls[at],
            _ if self.calls.len() == MAX_CALLS => {
                return Err(Failure::new(
                    Cause::Other,
                    format!("the reply has more than {MAX_CALLS} tool calls"),
                ));
            }
            _ => self.calls.push_mut(Call { index, ..Call::default() }),
        };
        if call.id.is_empty() {
            call.id = id;
        }
        if call.name.is_empty() {
            call.name = name;
        }
        call.arguments.push(&arguments);
        call.extra.extend(pick(piece, &["extra_content"]));
        if let (Some(max_repeats), Some(last)) = (self.max_repeats, self.calls.last())
            && last.arguments.is_complete
        {
            self.runs_on |=
                self.calls.iter().filter(|call| call.identity() == last.identity()).count() > max_repeats;
        }
        Ok(())
    }

    /// Of a reply that ran on, each call is kept once.
    pub fn into_blocks(mut self) -> impl Iterator<Item = Block> {
        if self.runs_on {
            let mut seen = HashSet::new();
            self.calls.retain(|call| seen.insert((call.name.clone(), call.arguments.text.trim().to_owned())));
        }
        let block = |call: Call| stream::call(call.id, call.name, &call.arguments.text.into(), call.extra);
        self.calls.into_iter().map(block)
    }
}

impl Call {
    fn identity(&self) -> (&str, &str) {
        (&self.name, self.arguments.text.trim())
    }
}

impl Arguments {
    fn push(&mut self, piece: &str) {
        self.text.push_str(piece);
        for byte in piece.bytes() {
            match byte {
                _ if self.after_backslash => self.after_backslash = false,
                b'\\' => self.after_backslash = true,
                b'"' => self.in_string = !self.in_string,
                _ if self.in_string => {}
                b'{' | b'[' => self.open_brackets += 1,
                b'}' | b']' => {
                    self.open_brackets = self.open_brackets.saturating_sub(1);
                    self.is_complete = self.open_brackets == 0;
                }
                _ => {}
            }
        }
    }
}
