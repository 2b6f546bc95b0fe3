//! Anthropic Messages.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::encoding::{call_name, is_plain_id};
use super::stream::{self, Decoder, Delta, Emit};
use super::{Encoding, Wire, count, list, object, schema, string};
use crate::model::{Assistant, Block, Content, Failure, Message, Model, Prefix, Quirks, ToolSpec, Usage};

/// The API demands a limit.
const MAX_TOKENS: u64 = 8192;

pub struct Anthropic;

impl Wire for Anthropic {
    fn path(&self) -> &'static str {
        "messages"
    }

    fn optional_fields(&self) -> &'static [&'static str] {
        &["cache_control"]
    }

    fn open(&self, model: &Model, prefix: &Prefix) -> (&'static str, Map<String, Value>) {
        let declare = |tool: &ToolSpec| {
            let schema = schema::adapt(&tool.parameters, &model.quirks);
            json!({ "name": tool.name, "description": tool.description, "input_schema": schema })
        };
        let deferred = prefix.deferred.iter().map(|tool| {
            let mut tool = declare(tool);
            tool["defer_loading"] = true.into();
            tool
        });
        // One breakpoint lets sessions share tools and system prompt. The top-level one follows the history.
        let cache = cache_mark();
        let system = json!([{ "type": "text", "text": prefix.system, "cache_control": cache }]);
        let body = json!({
            "model": model.name,
            "stream": true,
            "max_tokens": model.provider.max_tokens.unwrap_or(MAX_TOKENS),
            "cache_control": (!model.quirks.mark_last_block).then_some(cache),
            "tools": list(prefix.tools.iter().map(|tool| declare(tool)).chain(deferred)),
            "system": (!prefix.system.is_empty()).then_some(system),
            "messages": [],
        });
        ("messages", object(body))
    }

    fn encode(&self, group: &[Arc<Message>], encoding: &Encoding) -> Vec<Value> {
        let deferred = |tool: &ToolSpec| encoding.prefix.deferred.iter().any(|declared| **declared == *tool);
        let (mut results, mut rest) = (Vec::new(), Vec::new());
        for message in group {
            match &**message {
                Message::Assistant(reply) => return Vec::from_iter(assistant(reply, encoding)),
                Message::User(content) => rest.extend(blocks(content, encoding, |_| false)),
                Message::Tool { call_id, success, content } => {
                    let mut inner = blocks(content, encoding, deferred);
                    let referred = encoding.reveals(content).filter(|tool| deferred(tool));
                    let references: Vec<_> = referred
                        .map(|tool| json!({ "type": "tool_reference", "tool_name": tool.name }))
                        .collect();
                    // Text may not stand beside a reference, so it follows the results.
                    if !references.is_empty() {
                        rest.append(&mut std::mem::replace(&mut inner, references));
                    }
                    let id = encoding.call_id(call_id, is_plain_id);
                    let mut result = json!({ "type": "tool_result", "tool_use_id": id, "content": inner });
                    if !success {
                        result["is_error"] = true.into();
                    }
                    results.push(result);
                }
            }
        }
        results.append(&mut rest);
        vec![json!({ "role": "user", "content": results })]
    }

    fn with_cache_mark(&self, mut message: Value) -> Value {
        if let Some(last) = message["content"].as_array_mut().and_then(|blocks| blocks.last_mut()) {
            last["cache_control"] = cache_mark();
        }
        message
    }

    fn decoder(&self, _: &Quirks) -> Box<dyn Decoder> {
        Box::<Reading>::default()
    }
}

fn cache_mark() -> Value {
    json!({ "type": "ephemeral" })
}

fn blocks(content: &Content, encoding: &Encoding, native: impl Fn(&ToolSpec) -> bool) -> Vec<Value> {
    let images = encoding.images(content).into_iter().map(|image| {
        json!({ "type": "image", "source": { "type": "base64", "media_type": image.media_type, "data": image.data } })
    });
    [json!({ "type": "text", "text": encoding.text(content, native) })].into_iter().chain(images).collect()
}

fn assistant(reply: &Assistant, encoding: &Encoding) -> Option<Value> {
    let block = |block: &Block| match block {
        Block::Text { text, .. } => {
            (!text.trim().is_empty()).then(|| json!({ "type": "text", "text": text }))
        }
        Block::Call(call) => {
            let id = encoding.call_id(&call.id, is_plain_id);
            Some(json!({ "type": "tool_use", "id": id, "name": call_name(call), "input": call.args }))
        }
        // Thinking is signed together with everything before it.
        Block::Opaque(block) => (encoding.owns(reply) && !encoding.earlier).then(|| block.clone().into()),
    };
    let content: Vec<_> = reply.blocks.iter().filter_map(block).collect();
    (!reply.is_empty()).then(|| json!({ "role": "assistant", "content": content }))
}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type", default)]
    kind: &'a str,
    #[serde(default)]
    index: usize,
    delta: Option<Piece>,
    content_block: Option<Map<String, Value>>,
    message: Option<Value>,
    usage: Option<Value>,
    error: Option<Value>,
}

#[derive(Default, Deserialize)]
struct Piece {
    text: Option<String>,
    thinking: Option<String>,
    signature: Option<String>,
    partial_json: Option<String>,
    stop_reason: Option<String>,
    stop_details: Option<Box<Value>>,
}

#[derive(Default)]
struct Reading {
    blocks: BTreeMap<usize, Map<String, Value>>,
    usage: Map<String, Value>,
    stop_reason: Option<String>,
    stop_details: Value,
    stopped: bool,
}

impl Reading {
    fn take(&mut self, index: usize, piece: Piece, emit: Emit) {
        let block = self.blocks.entry(index).or_default();
        let mut extend = |field: &str, more: &str| match block.get_mut(field) {
            Some(Value::String(text)) => text.push_str(more),
            _ => drop(block.insert(field.into(), more.into())),
        };
        piece.signature.iter().for_each(|more| extend("signature", more));
        piece.partial_json.iter().filter(|more| !more.is_empty()).for_each(|more| extend("input", more));
        if let Some(text) = piece.text {
            extend("text", &text);
            emit(Delta::Text(text));
        }
        if let Some(text) = piece.thinking {
            extend("thinking", &text);
            emit(Delta::Reasoning(text));
        }
    }

    fn start(&mut self, index: usize, block: Map<String, Value>, emit: Emit) {
        if let Some(text) = block.get("text").map(string).filter(|text| !text.is_empty()) {
            emit(Delta::Text(text));
        }
        if let Some(text) = block.get("thinking").map(string).filter(|text| !text.is_empty()) {
            emit(Delta::Reasoning(text));
        }
        self.blocks.insert(index, block);
    }

    fn count(&mut self, usage: Option<&Value>) {
        let counts =
            usage.and_then(Value::as_object).into_iter().flatten().filter(|(_, value)| value.is_u64());
        self.usage.extend(counts.map(|(name, value)| (name.clone(), value.clone())));
    }
}

impl Decoder for Reading {
    fn event(&mut self, data: &[u8], emit: Emit) -> Result<(), Failure> {
        if data == b"[DONE]" {
            return Ok(());
        }
        let event: Event = serde_json::from_slice(data)?;
        match event.kind {
            kind if kind == "error" || event.error.is_some() => {
                return Err(Failure::from_event(data));
            }
            "message_start" => self.count(event.message.as_ref().map(|message| &message["usage"])),
            "content_block_start" => self.start(event.index, event.content_block.unwrap_or_default(), emit),
            "content_block_delta" => self.take(event.index, event.delta.unwrap_or_default(), emit),
            "message_delta" => {
                self.count(event.usage.as_ref());
                let delta = event.delta.unwrap_or_default();
                if delta.stop_reason.is_some() {
                    (self.stop_reason, self.stop_details) =
                        (delta.stop_reason, *delta.stop_details.unwrap_or_default());
                }
            }
            "message_stop" => self.stopped = true,
            _ => {}
        }
        Ok(())
    }

    fn whole(&mut self, body: &[u8], emit: Emit) -> Result<(), Failure> {
        let message: Value = serde_json::from_slice(body)?;
        let content = message["content"].as_array().ok_or_else(|| Failure::from_event(body))?;
        content.iter().enumerate().for_each(|(index, block)| self.start(index, object(block.clone()), emit));
        self.count(message.get("usage"));
        self.stop_reason = message["stop_reason"].as_str().map(String::from);
        (self.stop_details, self.stopped) = (message["stop_details"].clone(), true);
        Ok(())
    }

    fn ended(&self) -> bool {
        self.stopped
    }

    fn finish(&mut self, _: Emit) -> Result<Assistant, Failure> {
        let Self { blocks, usage, stop_reason, stop_details, stopped } = std::mem::take(self);
        if !stopped && stop_reason.is_none() {
            return Err(stream::broke_off());
        }
        let block = |block: Value| match block["type"].as_str().unwrap_or("text") {
            "text" => Some(Block::Text { text: string(&block["text"]), extra: Map::new() }),
            "tool_use" => {
                Some(stream::call(string(&block["id"]), string(&block["name"]), &block["input"], Map::new()))
            }
            "thinking" if !block["signature"].is_string() => None,
            _ => Some(Block::Opaque(object(block))),
        };
        let usage = Value::from(usage);
        let inputs = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];
        Ok(Assistant {
            blocks: blocks.into_values().map(Value::from).filter_map(block).collect(),
            usage: Usage {
                input_tokens: inputs.iter().map(|name| count(&usage[name])).fold(0, u64::saturating_add),
                cached_tokens: count(&usage["cache_read_input_tokens"]),
                cache_write_tokens: count(&usage["cache_creation_input_tokens"]),
                output_tokens: count(&usage["output_tokens"]),
                cost: None,
            },
            cut: stream::is_cut(stop_reason.as_deref(), stop_details["explanation"].as_str())?,
            ..Assistant::default()
        })
    }
}
