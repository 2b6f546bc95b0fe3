//! Anthropic Messages.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::stream::{self, Decoder, Delta, Emit};
use super::{Encoding, Wire, count, list, object, string};
use crate::model::{Assistant, Block, Content, Failure, Message, Model, Prefix, ToolSpec, Usage};

/// The API demands a limit.
const MAX_TOKENS: u64 = 8192;

pub struct Anthropic;

impl Wire for Anthropic {
    fn path(&self) -> &'static str {
        "messages"
    }

    fn headers(&self, key: Option<&str>) -> BTreeMap<String, String> {
        let key = key.map(|key| ("x-api-key".into(), key.into()));
        key.into_iter().chain([("anthropic-version".into(), "2023-06-01".into())]).collect()
    }

    fn open(&self, model: &Model, prefix: &Prefix) -> (&'static str, Map<String, Value>) {
        let declare = |t: &ToolSpec| json!({ "name": t.name, "description": t.description, "input_schema": t.parameters });
        let deferred = prefix.deferred.iter().map(|tool| {
            let mut tool = declare(tool);
            tool["defer_loading"] = true.into();
            tool
        });
        // One breakpoint lets sessions share tools and system prompt. The top-level one follows the history.
        let cache = json!({ "type": "ephemeral" });
        let system = json!([{ "type": "text", "text": prefix.system, "cache_control": cache }]);
        let body = json!({
            "model": model.name,
            "stream": true,
            "max_tokens": model.provider.max_tokens.unwrap_or(MAX_TOKENS),
            "cache_control": cache,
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
                    let mut result =
                        json!({ "type": "tool_result", "tool_use_id": id(call_id), "content": inner });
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

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<Reading>::default()
    }
}

/// Another provider's ids may hold characters that this API rejects.
fn id(call_id: &str) -> String {
    match call_id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte)) {
        true => call_id.into(),
        false => crate::text::digest(call_id.as_bytes()),
    }
}

fn blocks(content: &Content, encoding: &Encoding, native: impl Fn(&ToolSpec) -> bool) -> Vec<Value> {
    let images = encoding.images(content).iter().map(|image| {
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
            Some(json!({ "type": "tool_use", "id": id(&call.id), "name": call.name, "input": call.args }))
        }
        // Thinking is signed together with everything before it.
        Block::Opaque(block) => (encoding.owns(reply) && !encoding.earlier).then(|| block.clone().into()),
    };
    let content: Vec<_> = reply.blocks.iter().filter_map(block).collect();
    let speaks = content.iter().any(|block| block["type"] == "text" || block["type"] == "tool_use");
    speaks.then(|| json!({ "role": "assistant", "content": content }))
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
}

#[derive(Default)]
struct Reading {
    blocks: BTreeMap<usize, Map<String, Value>>,
    usage: Map<String, Value>,
    stop_reason: Option<String>,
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
                self.stop_reason = event.delta.and_then(|delta| delta.stop_reason);
            }
            "message_stop" => self.stopped = true,
            _ => {}
        }
        match self.stop_reason.as_deref() {
            Some("refusal") => Err(stream::filtered()),
            Some("schema_enforcement_failed") => {
                Err(Failure::passing("the reply did not keep to its schema"))
            }
            _ => Ok(()),
        }
    }

    fn whole(&mut self, body: &[u8], emit: Emit) -> Result<(), Failure> {
        let message: Value = serde_json::from_slice(body)?;
        let content = message["content"].as_array().ok_or_else(|| Failure::from_event(body))?;
        content.iter().enumerate().for_each(|(index, block)| self.start(index, object(block.clone()), emit));
        self.count(message.get("usage"));
        self.stop_reason = Some(string(&message["stop_reason"]));
        Ok(())
    }

    fn ended(&self) -> bool {
        self.stopped
    }

    fn finish(&mut self, _: Emit) -> Option<Assistant> {
        let Self { blocks, usage, stop_reason, stopped } = std::mem::take(self);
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
        (stopped || stop_reason.is_some()).then(|| Assistant {
            blocks: blocks.into_values().map(Value::from).filter_map(block).collect(),
            usage: Usage {
                input_tokens: inputs.iter().map(|name| count(&usage[name])).fold(0, u64::saturating_add),
                cached_tokens: count(&usage["cache_read_input_tokens"]),
                output_tokens: count(&usage["output_tokens"]),
                cost: None,
            },
            cut: matches!(stop_reason.as_deref(), Some("max_tokens" | "model_context_window_exceeded")),
            ..Assistant::default()
        })
    }
}
