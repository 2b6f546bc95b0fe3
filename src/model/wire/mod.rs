//! The wire formats. Each has one encoder and one decoder; what they share is here.

mod anthropic;
mod chat;
mod encoding;
mod responses;
mod schema;
mod stream;

use std::sync::Arc;

use serde_json::{Map, Value};

use super::{Api, Message, Model, Prefix, Quirks};
pub(super) use encoding::Encoding;
use stream::Decoder;
pub use stream::{Delta, Stream};

/// The tool through which the model reaches tools that are not in its tool list.
pub const CALL_TOOL: &str = "call_tool";

pub(super) trait Wire {
    fn path(&self) -> &'static str;

    /// The fields of `open` that a request can do without.
    fn optional_fields(&self) -> &'static [&'static str];

    /// The name of the list of messages, and a body without the session's messages. Null fields are left out.
    fn open(&self, model: &Model, prefix: &Prefix) -> (&'static str, Map<String, Value>);

    /// The items for one message, or for the results of one reply's calls.
    fn encode(&self, group: &[Arc<Message>], encoding: &Encoding) -> Vec<Value>;

    /// An item that asks the server to cache the request up to there, on an API that has such a mark.
    fn with_cache_mark(&self, item: Value) -> Value {
        item
    }

    fn decoder(&self, quirks: &Quirks) -> Box<dyn Decoder>;
}

impl Api {
    pub(super) fn wire(self) -> &'static dyn Wire {
        match self {
            Self::Chat => &chat::Chat,
            Self::Responses => &responses::Responses,
            Self::Anthropic => &anthropic::Anthropic,
        }
    }
}

fn object(value: Value) -> Map<String, Value> {
    if let Value::Object(fields) = value { fields } else { Map::new() }
}

/// Those of `names` that `value` has.
fn pick(value: &Value, names: &[&str]) -> Map<String, Value> {
    let present = names.iter().filter(|name| !value[**name].is_null());
    present.map(|name| (name.to_string(), value[*name].clone())).collect()
}

/// A list, or null for none, since some servers reject an empty one.
fn list(items: impl Iterator<Item = Value>) -> Value {
    Some(items.collect::<Vec<_>>()).filter(|items| !items.is_empty()).into()
}

fn string(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}
