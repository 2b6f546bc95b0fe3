//! A session's request body. It only grows, and each message is serialised once.

use std::sync::Arc;

use bytes::{BufMut, Bytes, BytesMut};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::wire::Encoding;
use super::{Api, Message, Model, Reveal, ToolSpec};

const CLOSING: &[u8] = b"]}";

/// What stands before the messages. It is stored with the session, so that it stays the same.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Prefix {
    pub model: String,
    pub api: Api,
    pub reveal: Reveal,
    pub system: String,
    pub tools: Vec<Arc<ToolSpec>>,
    /// Hidden tools, for an API that wants them declared from the start.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub deferred: Vec<Arc<ToolSpec>>,
    pub cache_key: String,
    /// How many messages were there when this prefix began.
    pub since: usize,
    /// The endpoint refused its API's own way of revealing tools.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub no_native: bool,
    /// The endpoint refused images.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub no_images: bool,
}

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
