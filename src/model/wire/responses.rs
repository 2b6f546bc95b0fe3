//! OpenAI Responses, without state on the server.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::stream::{self, Decoder, Delta, Emit};
use super::{Encoding, Wire, count, list, object, pick, string};
use crate::model::{Assistant, Block, Content, Failure, Message, Model, Prefix, Reveal, ToolSpec, Usage};

pub struct Responses;

impl Wire for Responses {
    fn path(&self) -> &'static str {
        "responses"
    }

    fn open(&self, model: &Model, prefix: &Prefix) -> (&'static str, Map<String, Value>) {
        let body = json!({
            "model": model.name,
            "stream": true,
            "store": false,
            "include": ["reasoning.encrypted_content"],
            "prompt_cache_key": prefix.cache_key,
            "max_output_tokens": model.provider.max_tokens,
            "instructions": Some(&prefix.system).filter(|system| !system.is_empty()),
            "tools": list(prefix.tools.iter().map(|tool| function(tool))),
            "input": [],
        });
        ("input", object(body))
    }

    fn encode(&self, group: &[Arc<Message>], encoding: &Encoding) -> Vec<Value> {
        // A new version of a listed tool is told as text, since a name cannot be declared twice.
        let native = |tool: &ToolSpec| {
            encoding.prefix.reveal == Reveal::Native
                && encoding.prefix.tools.iter().all(|t| t.name != tool.name)
        };
        let (mut items, mut added) = (Vec::new(), Vec::new());
        let mut input = |content: &Content| {
            added.extend(encoding.reveals(content).filter(|tool| native(tool)).map(function));
            let text = encoding.text(content, native);
            let images = encoding.images(content).iter();
            let mut parts = vec![json!({ "type": "input_text", "text": text })];
            parts.extend(
                images.map(|i| json!({ "type": "input_image", "detail": "auto", "image_url": i.url() })),
            );
            if parts.len() == 1 { json!(text) } else { parts.into() }
        };
        for message in group {
            match &**message {
                Message::User(content) => items.push(json!({ "role": "user", "content": input(content) })),
                Message::Assistant(reply) => items.extend(assistant(reply, encoding)),
                Message::Tool { call_id, content, .. } => {
                    items.push(json!({ "type": "function_call_output", "call_id": call_id, "output": input(content) }));
                }
            }
        }
        if !added.is_empty() {
            items.push(json!({ "type": "additional_tools", "role": "developer", "tools": added }));
        }
        items
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<Reading>::default()
    }
}

fn function(tool: &ToolSpec) -> Value {
    let ToolSpec { name, description, parameters } = tool;
    json!({ "type": "function", "name": name, "description": description, "parameters": parameters, "strict": false })
}

fn assistant(reply: &Assistant, encoding: &Encoding) -> Vec<Value> {
    // Reasoning is accepted only together with an item that follows it.
    let end =
        reply.blocks.iter().rposition(|block| !matches!(block, Block::Opaque(_))).map_or(0, |last| last + 1);
    let item = |block: &Block| match block {
        Block::Text { text, extra } => Some(encoding.with_extra(
            json!({ "type": "message", "role": "assistant", "content": text }),
            reply,
            extra,
        )),
        Block::Call(call) => {
            let arguments = json!(call.args).to_string();
            let item = json!({ "type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments });
            Some(encoding.with_extra(item, reply, &call.extra))
        }
        Block::Opaque(item) => encoding.owns(reply).then(|| item.clone().into()),
    };
    reply.blocks[..end].iter().filter_map(item).collect()
}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type", default)]
    kind: &'a str,
    delta: Option<Value>,
    item: Option<Value>,
    response: Option<Value>,
    error: Option<Value>,
}

/// Relies on finished items alone, because some servers give their events no index or id.
#[derive(Default)]
struct Reading {
    items: Vec<Value>,
    text: String,
    response: Option<Value>,
}

impl Decoder for Reading {
    fn event(&mut self, data: &[u8], emit: Emit) -> Result<(), Failure> {
        if data == b"[DONE]" {
            return Ok(());
        }
        let event: Event = serde_json::from_slice(data)?;
        match (event.kind.trim_start_matches("response."), event.delta) {
            ("error" | "failed", _) => return Err(Failure::from_event(data)),
            _ if event.error.is_some() => return Err(Failure::from_event(data)),
            ("output_text.delta" | "refusal.delta", Some(Value::String(text))) => {
                self.text.push_str(&text);
                emit(Delta::Text(text));
            }
            ("reasoning_summary_text.delta" | "reasoning_text.delta", Some(Value::String(text))) => {
                emit(Delta::Reasoning(text));
            }
            ("output_item.done", _) => self.items.extend(event.item),
            ("completed" | "incomplete", _) => self.response = Some(event.response.unwrap_or_default()),
            _ => {}
        }
        match &self.response {
            Some(response) if response["incomplete_details"]["reason"] == "content_filter" => {
                Err(stream::filtered())
            }
            _ => Ok(()),
        }
    }

    fn whole(&mut self, body: &[u8], emit: Emit) -> Result<(), Failure> {
        let response: Value = serde_json::from_slice(body)?;
        let output = response["output"].as_array().filter(|_| response["error"].is_null());
        let output = output.ok_or_else(|| Failure::from_event(body))?;
        output
            .iter()
            .filter(|item| item["type"] == "message")
            .for_each(|item| emit(Delta::Text(text_of(item))));
        self.response = Some(response);
        Ok(())
    }

    fn ended(&self) -> bool {
        self.response.is_some()
    }

    fn finish(&mut self, _: Emit) -> Option<Assistant> {
        let response = self.response.take()?;
        let items =
            response["output"].as_array().filter(|all| all.len() > self.items.len()).unwrap_or(&self.items);
        let mut blocks: Vec<_> = items.iter().filter_map(block).collect();
        if !blocks.iter().any(|block| matches!(block, Block::Text { .. })) {
            let at = blocks.iter().take_while(|block| matches!(block, Block::Opaque(_))).count();
            blocks.insert(at, Block::Text { text: std::mem::take(&mut self.text), extra: Map::new() });
        }
        let usage = &response["usage"];
        let usage = Usage {
            input_tokens: count(&usage["input_tokens"]),
            cached_tokens: count(&usage["input_tokens_details"]["cached_tokens"]),
            output_tokens: count(&usage["output_tokens"]),
            cost: None,
        };
        Some(Assistant { blocks, usage, cut: response["status"] == "incomplete", ..Assistant::default() })
    }
}

fn block(item: &Value) -> Option<Block> {
    match item["type"].as_str()? {
        "message" => Some(Block::Text { text: text_of(item), extra: pick(item, &["phase"]) }),
        "function_call" => {
            let extra = pick(item, &["namespace"]);
            Some(stream::call(string(&item["call_id"]), string(&item["name"]), &item["arguments"], extra))
        }
        // With nothing stored on the server, a bare id would be a 404.
        "reasoning" if item["encrypted_content"].is_string() || item["content"].is_array() => {
            Some(Block::Opaque(pick(item, &["type", "id", "summary", "content", "encrypted_content"])))
        }
        _ => None,
    }
}

fn text_of(message: &Value) -> String {
    let parts = message["content"].as_array().into_iter().flatten();
    parts.filter_map(|part| part["text"].as_str().or(part["refusal"].as_str())).collect()
}
