//! OpenAI Chat Completions, as the many servers that offer it really speak it.

mod calls;
mod reading;
mod thinking;

use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::stream::Decoder;
use super::{Encoding, Wire, list, object};
use crate::model::{Assistant, Block, Image, Message, Model, Prefix};
use reading::Reading;

pub struct Chat;

impl Wire for Chat {
    fn path(&self) -> &'static str {
        "chat/completions"
    }

    fn open(&self, model: &Model, prefix: &Prefix) -> (&'static str, Map<String, Value>) {
        let system =
            (!prefix.system.is_empty()).then(|| json!({ "role": "system", "content": prefix.system }));
        let body = json!({
            "model": model.name,
            "stream": true,
            "stream_options": { "include_usage": true },
            "max_tokens": model.provider.max_tokens,
            "tools": list(prefix.tools.iter().map(|tool| json!({ "type": "function", "function": tool }))),
            "messages": Vec::from_iter(system),
        });
        ("messages", object(body))
    }

    fn encode(&self, group: &[Arc<Message>], encoding: &Encoding) -> Vec<Value> {
        let (mut items, mut pictures) = (Vec::new(), Vec::new());
        for message in group {
            items.push(match &**message {
                Message::User(content) => user(&encoding.text(content, |_| false), encoding.images(content)),
                Message::Assistant(reply) => assistant(reply, encoding),
                Message::Tool { call_id, content, .. } => {
                    pictures.extend_from_slice(encoding.images(content));
                    json!({ "role": "tool", "tool_call_id": call_id, "content": encoding.text(content, |_| false) })
                }
            });
        }
        // A tool message holds only text.
        items.extend((!pictures.is_empty()).then(|| user("The images from the tool results:", &pictures)));
        items
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<Reading>::default()
    }
}

fn user(text: &str, images: &[Image]) -> Value {
    if images.is_empty() {
        return json!({ "role": "user", "content": text });
    }
    let images =
        images.iter().map(|image| json!({ "type": "image_url", "image_url": { "url": image.url() } }));
    json!({ "role": "user", "content": list([json!({ "type": "text", "text": text })].into_iter().chain(images)) })
}

fn assistant(reply: &Assistant, encoding: &Encoding) -> Value {
    let calls = list(reply.calls().map(|call| {
        let function = json!({ "name": call.name, "arguments": json!(call.args).to_string() });
        encoding.with_extra(
            json!({ "id": call.id, "type": "function", "function": function }),
            reply,
            &call.extra,
        )
    }));
    let mut item = json!({ "role": "assistant", "content": reply.text() });
    if !calls.is_null() {
        item["tool_calls"] = calls;
    }
    reply.blocks.iter().fold(item, |item, block| match block {
        Block::Opaque(fields) => encoding.with_extra(item, reply, fields),
        _ => item,
    })
}
