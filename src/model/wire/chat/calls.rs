//! Puts a reply's tool calls together from the pieces that a Chat Completions stream brings.

use serde_json::{Map, Value};

use crate::model::wire::{pick, stream, string};
use crate::model::{Block, Cause, Failure};

const MAX_CALLS: usize = 1000;

#[derive(Default)]
pub struct Calls(Vec<Call>);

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
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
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
        let latest = self.0.iter().rposition(|call| {
            (index.is_none() || call.index == index) && (id.is_empty() || call.id.is_empty() || call.id == id)
        });
        let only_repeats = !id.is_empty() && arguments.is_empty();
        let continues = |call: &Call| {
            name.is_empty()
                || call.name.is_empty()
                || name == call.name && (only_repeats || !call.arguments.is_complete)
        };
        let call = match latest {
            Some(at) if continues(&self.0[at]) => &mut self.0[at],
            _ if self.0.len() == MAX_CALLS => {
                return Err(Failure::new(
                    Cause::Other,
                    format!("the reply has more than {MAX_CALLS} tool calls"),
                ));
            }
            _ => self.0.push_mut(Call { index, ..Call::default() }),
        };
        if call.id.is_empty() {
            call.id = id;
        }
        if call.name.is_empty() {
            call.name = name;
        }
        call.arguments.push(&arguments);
        call.extra.extend(pick(piece, &["extra_content"]));
        Ok(())
    }

    pub fn into_blocks(self) -> impl Iterator<Item = Block> {
        self.0
            .into_iter()
            .map(|call| stream::call(call.id, call.name, &call.arguments.text.into(), call.extra))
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
