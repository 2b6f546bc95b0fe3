//! A session's request body. It only grows, and each message is serialised once.

use std::sync::Arc;

use bytes::{BufMut, Bytes, BytesMut};
use serde_json::{Map, Value};

use super::wire::Encoding;
use super::{Message, Model, Prefix};

const CLOSING: &[u8] = b"]}";

#[derive(Default)]
pub struct Request {
    body: Bytes,
    messages: usize,
    ends_with_result: bool,
    /// The last item and where it begins, if it was written with a cache mark. The mark moves on with each request.
    marked: Option<(Value, usize)>,
}

impl Request {
    /// The body for `messages`, of which those seen before must not have changed.
    pub fn body(&mut self, model: &Model, prefix: &Prefix, messages: &[Arc<Message>]) -> Bytes {
        let wire = prefix.api.wire();
        // The last request has let go of the buffer by now, so it is extended where it lies.
        let mut body = BytesMut::from(std::mem::take(&mut self.body));
        if body.is_empty() {
            write(&mut body, &opening(model, prefix).into());
        }
        body.truncate(body.len() - CLOSING.len());

        // Each item is held back until the next one comes, so that the last can be given the mark.
        let mut held = self.marked.take().map(|(item, start)| {
            body.truncate(start);
            item
        });
        let is_result = |message: &Message| matches!(message, Message::Tool { .. });
        for group in messages[self.messages..].chunk_by(|a, b| is_result(a) && is_result(b)) {
            let earlier = self.messages < prefix.since;
            let encoding =
                Encoding { prefix, quirks: &model.quirks, earlier, after_result: self.ends_with_result };
            for item in wire.encode(group, &encoding) {
                self.ends_with_result = item["role"] == "tool";
                if let Some(before) = held.replace(item) {
                    write_item(&mut body, &before);
                }
            }
            self.messages += group.len();
        }
        match held {
            Some(last) if model.quirks.mark_last_block => {
                let start = body.len();
                write_item(&mut body, &wire.with_cache_mark(last.clone()));
                self.marked = Some((last, start));
            }
            Some(last) => write_item(&mut body, &last),
            None => {}
        }
        body.put_slice(CLOSING);
        self.body = body.freeze();
        self.body.clone()
    }
}

/// The body without the session's messages. The list that they go into comes last.
fn opening(model: &Model, prefix: &Prefix) -> Map<String, Value> {
    let (key, mut fields) = prefix.api.wire().open(model, prefix);
    let items = fields.shift_remove(key).unwrap_or_default();
    fields.extend(model.provider.body.clone());
    if let Some(effort) = model.effort_fields(prefix.effort) {
        merge(&mut fields, effort);
    }
    for path in &prefix.refused.fields {
        remove(&mut fields, path);
    }
    fields.retain(|name, value| name != key && !value.is_null());
    fields.insert(key.into(), items);
    fields
}

fn merge(fields: &mut Map<String, Value>, more: &Map<String, Value>) {
    for (name, value) in more {
        match (fields.get_mut(name), value) {
            (Some(Value::Object(inner)), Value::Object(more)) => merge(inner, more),
            _ => drop(fields.insert(name.clone(), value.clone())),
        }
    }
}

/// `path` is a field's name, or a path such as `reasoning.summary`.
fn remove(fields: &mut Map<String, Value>, path: &str) {
    match path.split_once('.') {
        None => drop(fields.shift_remove(path)),
        Some((name, rest)) => {
            if let Some(Value::Object(inner)) = fields.get_mut(name) {
                remove(inner, rest);
            }
        }
    }
}

fn write_item(body: &mut BytesMut, item: &Value) {
    if !body.ends_with(b"[") {
        body.put_u8(b',');
    }
    write(body, item);
}

fn write(body: &mut BytesMut, value: &Value) {
    serde_json::to_writer(body.writer(), value).expect("JSON values serialise");
}
