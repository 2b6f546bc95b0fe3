//! OpenAI Chat Completions, as the many servers that offer it really speak it.

mod calls;
mod details;
mod reading;
mod thinking;

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::encoding::call_name;
use super::stream::Decoder;
use super::{Encoding, Wire, list, object, schema};
use crate::model::{Assistant, Block, Image, Message, Model, Prefix, Quirks, ToolCall, ToolSpec};
use reading::Reading;

/// The fields in which servers send reasoning or its signature, and want it back.
const REASONING: [&str; 3] = ["reasoning_content", "reasoning_details", "extra_content"];

pub struct Chat;

impl Wire for Chat {
    fn path(&self) -> &'static str {
        "chat/completions"
    }

    fn optional_fields(&self) -> &'static [&'static str] {
        &["stream_options"]
    }

    fn open(&self, model: &Model, prefix: &Prefix) -> (&'static str, Map<String, Value>) {
        let system =
            (!prefix.system.is_empty()).then(|| json!({ "role": "system", "content": prefix.system }));
        let max_tokens_field = model.quirks.max_tokens_field.as_deref().unwrap_or("max_tokens");
        let body = json!({
            "model": model.name,
            "stream": true,
            "stream_options": { "include_usage": true },
            max_tokens_field: model.provider.max_tokens,
            "tools": list(prefix.tools.iter().map(|tool| function(tool, &model.quirks))),
            "messages": Vec::from_iter(system),
        });
        ("messages", object(body))
    }

    fn encode(&self, group: &[Arc<Message>], encoding: &Encoding) -> Vec<Value> {
        let (mut items, mut pictures) = (Vec::new(), Vec::new());
        for message in group {
            match &**message {
                Message::User(content) => {
                    if encoding.after_result {
                        items.extend(reply_after_results(encoding.quirks));
                    }
                    items.push(user(&encoding.text(content, |_| false), &encoding.images(content)));
                }
                Message::Assistant(reply) if reply.is_empty() => {}
                Message::Assistant(reply) => items.push(assistant(reply, encoding)),
                Message::Tool { call_id, content, .. } => {
                    pictures.extend(encoding.images(content));
                    let (id, text) = (encoding.call_id(call_id, |_| true), encoding.text(content, |_| false));
                    items.push(json!({ "role": "tool", "tool_call_id": id, "content": text }));
                }
            }
        }
        // A tool message holds only text.
        if !pictures.is_empty() {
            items.extend(reply_after_results(encoding.quirks));
            items.push(user("The images from the tool results:", &pictures));
        }
        items
    }

    fn decoder(&self, quirks: &Quirks) -> Box<dyn Decoder> {
        Box::new(Reading::new(quirks))
    }
}

fn function(tool: &ToolSpec, quirks: &Quirks) -> Value {
    let parameters = schema::adapt(&tool.parameters, quirks);
    let function = json!({ "name": tool.name, "description": tool.description, "parameters": parameters });
    json!({ "type": "function", "function": function })
}

fn user(text: &str, images: &[Cow<Image>]) -> Value {
    if images.is_empty() {
        return json!({ "role": "user", "content": text });
    }
    let images =
        images.iter().map(|image| json!({ "type": "image_url", "image_url": { "url": image.url() } }));
    json!({ "role": "user", "content": list([json!({ "type": "text", "text": text })].into_iter().chain(images)) })
}

fn reply_after_results(quirks: &Quirks) -> Option<Value> {
    Some(json!({ "role": "assistant", "content": quirks.reply_after_results.as_ref()? }))
}

fn assistant(reply: &Assistant, encoding: &Encoding) -> Value {
    let mut item = json!({ "role": "assistant", "content": reply.text() });
    let mut calls: Vec<_> = reply.calls().map(|call| tool_call(call, reply, encoding)).collect();
    if let Some(first) = calls.first_mut() {
        fill(first, &encoding.quirks.call_fields);
        item["tool_calls"] = calls.into();
    }
    for block in &reply.blocks {
        if let Block::Opaque(fields) = block {
            item = encoding.with_extra(item, reply, fields, &REASONING);
        }
    }
    fill(&mut item, &encoding.quirks.assistant_fields);
    item
}

fn tool_call(call: &ToolCall, reply: &Assistant, encoding: &Encoding) -> Value {
    let function = json!({ "name": call_name(call), "arguments": json!(call.args).to_string() });
    let item =
        json!({ "id": encoding.call_id(&call.id, |_| true), "type": "function", "function": function });
    encoding.with_extra(item, reply, &call.extra, &REASONING)
}

/// Gives `item` those of `fields` that it lacks.
fn fill(item: &mut Value, fields: &Map<String, Value>) {
    for (name, value) in fields {
        if item[name].is_null() || item[name] == "" {
            item[name] = value.clone();
        }
    }
}
