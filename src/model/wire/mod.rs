//! The wire formats. Each has one encoder and one decoder; what they share is here.

mod anthropic;
mod chat;
mod responses;
mod stream;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::{Api, Assistant, Content, Image, Message, Model, Prefix, Reveal, ToolSpec};
use stream::Decoder;
pub use stream::{Delta, Stream};

/// The tool through which the model reaches tools that are not in its tool list.
pub const CALL_TOOL: &str = "call_tool";

pub(super) trait Wire {
    fn path(&self) -> &'static str;

    fn headers(&self, key: Option<&str>) -> BTreeMap<String, String> {
        key.map(|key| ("authorization".into(), format!("Bearer {key}"))).into_iter().collect()
    }

    /// The name of the list of messages, and a body without the session's messages. Null fields are left out.
    fn open(&self, model: &Model, prefix: &Prefix) -> (&'static str, Map<String, Value>);

    /// The items for one message, or for the results of one reply's calls.
    fn encode(&self, group: &[Arc<Message>], encoding: &Encoding) -> Vec<Value>;

    fn decoder(&self) -> Box<dyn Decoder>;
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

pub(super) struct Encoding<'a> {
    pub prefix: &'a Prefix,
    /// Whether the message was written under an earlier prefix.
    pub earlier: bool,
}

impl Encoding<'_> {
    /// The content's text, followed by the schemas of the tools it reveals that `native` does not take care of.
    fn text<'c>(&self, content: &'c Content, native: impl Fn(&ToolSpec) -> bool) -> Cow<'c, str> {
        let mut text = content.full_text();
        if self.prefix.no_images && !content.images.is_empty() {
            text += "\n[An image is left out: this model takes none.]";
        }
        let mut bridged = self.reveals(content).filter(|tool| !native(tool)).peekable();
        if bridged.peek().is_some() {
            text += "\n\nNew tools. Call them through call_tool:";
            bridged.for_each(|tool| text.to_mut().push_str(&format!("\n{}", json!(tool))));
        }
        // A model does not notice that the list of tools has grown.
        if self.prefix.reveal == Reveal::Append && !content.reveals.is_empty() {
            let names: Vec<_> = content.reveals.iter().map(|tool| tool.name.as_str()).collect();
            text.to_mut().push_str(&format!("\n\nNew tools that you can call now: {}.", names.join(", ")));
        }
        if text.trim().is_empty() { "(empty)".into() } else { text }
    }

    /// The tools that `content` reveals and that the tool list does not hold already.
    fn reveals<'c>(&self, content: &'c Content) -> impl Iterator<Item = &'c ToolSpec> {
        let listed = |tool: &ToolSpec| self.earlier && self.prefix.tools.iter().any(|known| **known == *tool);
        let unlisted = move |tool: &&ToolSpec| self.prefix.reveal != Reveal::Append && !listed(tool);
        content.reveals.iter().map(|tool| &**tool).filter(unlisted)
    }

    fn images<'c>(&self, content: &'c Content) -> &'c [Image] {
        if self.prefix.no_images { &[] } else { &content.images }
    }

    /// Whether this model wrote `reply`, and so wants its opaque parts back.
    fn owns(&self, reply: &Assistant) -> bool {
        reply.model == self.prefix.model
    }

    /// `item` with the `extra` fields of a part of `reply`, if this model wrote it.
    fn with_extra(&self, mut item: Value, reply: &Assistant, extra: &Map<String, Value>) -> Value {
        if let Some(fields) = item.as_object_mut().filter(|_| self.owns(reply)) {
            fields.extend(extra.clone());
        }
        item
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
