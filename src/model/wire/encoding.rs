//! What every encoder needs to know to write a stored message so that this endpoint accepts it.

use std::borrow::Cow;

use serde_json::{Map, Value, json};

use crate::model::{Assistant, Content, Image, Prefix, Quirks, Reveal, ToolCall, ToolSpec};

const MAX_NAME: usize = 64;
const MAX_CALL_ID: usize = 64;

pub struct Encoding<'a> {
    pub prefix: &'a Prefix,
    pub quirks: &'a Quirks,
    /// Whether the message was written under an earlier prefix.
    pub earlier: bool,
    /// Whether the item before it has the role `tool`.
    pub after_result: bool,
}

impl Encoding<'_> {
    /// The content's text, followed by the schemas of the tools it reveals that `native` does not take care of.
    pub fn text<'c>(&self, content: &'c Content, native: impl Fn(&ToolSpec) -> bool) -> Cow<'c, str> {
        let mut text = content.full_text();
        if content.images.iter().any(|image| self.prefix.refused.has_image(image)) {
            text += "\n[An image is left out: this model did not accept it.]";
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
    pub fn reveals<'c>(&self, content: &'c Content) -> impl Iterator<Item = &'c ToolSpec> {
        let listed = |tool: &ToolSpec| self.earlier && self.prefix.tools.iter().any(|known| **known == *tool);
        let unlisted = move |tool: &&ToolSpec| self.prefix.reveal != Reveal::Append && !listed(tool);
        content.reveals.iter().map(|tool| &**tool).filter(unlisted)
    }

    /// Images are scaled before they enter the history, but a version 1 log may hold large ones.
    pub fn images<'c>(&self, content: &'c Content) -> Vec<Cow<'c, Image>> {
        let accepted = content.images.iter().filter(|image| !self.prefix.refused.has_image(image));
        accepted.map(|image| image.fitted().unwrap_or(Cow::Borrowed(image))).collect()
    }

    /// Whether this model wrote `reply`, and so wants its opaque parts back.
    pub fn owns(&self, reply: &Assistant) -> bool {
        reply.model == self.prefix.model && !(self.earlier && self.prefix.refused.reasoning)
    }

    /// `item` with those of `names` that `extra` has, if this model wrote `reply`. The names keep out the fields
    /// of another API, over which the same model may have been asked before.
    pub fn with_extra(
        &self,
        mut item: Value,
        reply: &Assistant,
        extra: &Map<String, Value>,
        names: &[&str],
    ) -> Value {
        if let Some(fields) = item.as_object_mut().filter(|_| self.owns(reply)) {
            let wanted = extra.iter().filter(|(name, _)| names.contains(&name.as_str()));
            fields.extend(wanted.map(|(name, value)| (name.clone(), value.clone())));
        }
        item
    }

    /// An id in a form that the server takes. One that is not becomes nine letters and digits, which all take.
    pub fn call_id<'c>(&self, id: &'c str, is_usual: impl Fn(&str) -> bool) -> Cow<'c, str> {
        let fits = match &self.quirks.call_ids {
            Some(pattern) => pattern.0.is_match(id).unwrap_or_default(),
            None => is_usual(id),
        };
        if fits { id.into() } else { crate::text::digest(id.as_bytes())[..9].to_owned().into() }
    }
}

/// The name that a model called, which may be no name that a tool could have.
pub fn call_name(call: &ToolCall) -> String {
    let plain = call.name.chars().take(MAX_NAME).map(|c| if is_plain(c) { c } else { '_' });
    if call.name.is_empty() { "unnamed".into() } else { plain.collect() }
}

/// Whether both Messages and Responses take this id.
pub fn is_plain_id(id: &str) -> bool {
    id.len() <= MAX_CALL_ID && id.chars().all(is_plain)
}

fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}
