//! A session's request body. It only grows, and each message is serialised once.

use std::sync::Arc;

use bytes::{BufMut, Bytes, BytesMut};
use serde_json::Value;

use super::wire::Encoding;
use super::{Message, Model, Prefix};

const CLOSING: &[u8] = b"]}";

#[derive(Default)]
pub struct Request {
    body: Bytes,
    messages: usize,
}

impl Request {
    /// The body for `messages`, of which those seen before must not have changed.
    pub fn body(&mut self, model: &Model, prefix: &Prefix, messages: &[Arc<Message>]) -> Bytes {
        let wire = prefix.api.wire();
        // The last request has let go of the buffer by now, so it is extended where it lies.
        let mut body = BytesMut::from(std::mem::take(&mut self.body));
        if body.is_empty() {
            let (key, mut fields) = wire.open(model, prefix);
            let items = fields.shift_remove(key).unwrap_or_default();
            fields.extend(model.provider.body.clone());
            fields.retain(|name, value| name != key && !value.is_null());
            fields.insert(key.into(), items);
            write(&mut body, &fields.into());
        }
        body.truncate(body.len() - CLOSING.len());

        let is_result = |message: &Message| matches!(message, Message::Tool { .. });
        for group in messages[self.messages..].chunk_by(|a, b| is_result(a) && is_result(b)) {
            for item in wire.encode(group, &Encoding { prefix, earlier: self.messages < prefix.since }) {
                if !body.ends_with(b"[") {
                    body.put_u8(b',');
                }
                write(&mut body, &item);
            }
            self.messages += group.len();
        }
        body.put_slice(CLOSING);
        self.body = body.freeze();
        self.body.clone()
    }
}

fn write(body: &mut BytesMut, value: &Value) {
    serde_json::to_writer(body.writer(), value).expect("JSON values serialise");
}
