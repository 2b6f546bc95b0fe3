//! OpenAI Responses, without state on the server.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::encoding::{call_name, is_plain_id};
use super::stream::{self, Decoder, Delta, Emit};
use super::{Encoding, Wire, count, list, object, pick, schema, string};
use crate::model::{
    Assistant, Block, Content, Failure, Message, Model, Prefix, Quirks, Reveal, ToolSpec, Usage,
};

pub struct Responses;

impl Wire for Responses {
    fn path(&self) -> &'static str {
        "responses"
    }

    fn optional_fields(&self) -> &'static [&'static str] {
        &["reasoning.summary", "include", "prompt_cache_key"]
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
            "tools": list(prefix.tools.iter().map(|tool| function(tool, &model.quirks))),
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
            let revealed = encoding.reveals(content).filter(|tool| native(tool));
            added.extend(revealed.map(|tool| function(tool, encoding.quirks)));
            let text = encoding.text(content, native);
            let images = encoding.images(content).into_iter();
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
                    let id = encoding.call_id(call_id, is_plain_id);
                    items.push(
                        json!({ "type": "function_call_output", "call_id": id, "output": input(content) }),
                    );
                }
            }
        }
        if !added.is_empty() {
            items.push(json!({ "type": "additional_tools", "role": "developer", "tools": added }));
        }
        items
    }

    fn decoder(&self, _: &Quirks) -> Box<dyn Decoder> {
        Box::<Reading>::default()
    }
}

fn function(tool: &ToolSpec, quirks: &Quirks) -> Value {
    let ToolSpec { name, description, parameters } = tool;
    let parameters = schema::adapt(parameters, quirks);
    json!({ "type": "function", "name": name, "description": description, "parameters": parameters, "strict": false })
}

fn assistant(reply: &Assistant, encoding: &Encoding) -> Vec<Value> {
    if reply.is_empty() {
        return Vec::new();
    }
    // Reasoning is accepted only together with an item that follows it.
    let end =
        reply.blocks.iter().rposition(|block| !matches!(block, Block::Opaque(_))).map_or(0, |last| last + 1);
    let item = |block: &Block| match block {
        Block::Text { text, extra } => Some(encoding.with_extra(
            json!({ "type": "message", "role": "assistant", "content": text }),
            reply,
            extra,
            &["phase"],
        )),
        Block::Call(call) => {
            let (id, arguments) = (encoding.call_id(&call.id, is_plain_id), json!(call.args).to_string());
            let item = json!({ "type": "function_call", "call_id": id, "name": call_name(call), "arguments": arguments });
            Some(encoding.with_extra(item, reply, &call.extra, &["namespace"]))
        }
        Block::Opaque(item) => {
            let is_reasoning = item.get("type").is_some_and(|kind| kind == "reasoning");
            (is_reasoning && encoding.owns(reply)).then(|| item.clone().into())
        }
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
            ("reasoning_summary_part.done", _) => emit(Delta::Reasoning("\n\n".into())),
            ("output_item.done", _) => self.items.extend(event.item),
            ("completed" | "incomplete", _) => self.response = Some(event.response.unwrap_or_default()),
            _ => {}
        }
        Ok(())
    }

    fn whole(&mut self, body: &[u8], emit: Emit) -> Result<(), Failure> {
        let response: Value = serde_json::from_slice(body)?;
        let output = response["output"].as_array().filter(|_| response["error"].is_null());
        let output = output.ok_or_else(|| Failure::from_event(body))?;
        for item in output {
            match item["type"].as_str() {
                Some("message") => emit(Delta::Text(text_of(&item["content"]))),
                Some("reasoning") => {
                    emit(Delta::Reasoning(text_of(&item["summary"]) + &text_of(&item["content"])))
                }
                _ => {}
            }
        }
        self.response = Some(response);
        Ok(())
    }

    fn ended(&self) -> bool {
        self.response.is_some()
    }

    fn finish(&mut self, _: Emit) -> Result<Assistant, Failure> {
        let response = self.response.take().ok_or_else(stream::broke_off)?;
        let reason = match response["status"].as_str() {
            Some("incomplete") => {
                response["incomplete_details"]["reason"].as_str().or(Some("max_output_tokens"))
            }
            status => status,
        };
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
            cache_write_tokens: count(&usage["input_tokens_details"]["cache_write_tokens"]),
            output_tokens: count(&usage["output_tokens"]),
            cost: None,
        };
        Ok(Assistant { blocks, usage, cut: stream::is_cut(reason, None)?, ..Assistant::default() })
    }
}

fn block(item: &Value) -> Option<Block> {
    match item["type"].as_str()? {
        "message" => Some(Block::Text { text: text_of(&item["content"]), extra: pick(item, &["phase"]) }),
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

fn text_of(parts: &Value) -> String {
    let parts = parts.as_array().into_iter().flatten();
    parts.filter_map(|part| part["text"].as_str().or(part["refusal"].as_str())).collect()
}
