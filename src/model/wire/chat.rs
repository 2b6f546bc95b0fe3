//! OpenAI Chat Completions, as the many servers that offer it really speak it.

use std::rc::Rc;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

use super::stream::{self, Decoder, Delta, Emit};
use super::{Encoding, Wire, count, list, object, pick, string};
use crate::model::{Assistant, Block, Failure, Image, Message, Model, Prefix, Usage};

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

    fn encode(&self, group: &[Rc<Message>], encoding: &Encoding) -> Vec<Value> {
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

#[derive(Deserialize)]
struct Chunk<'a> {
    choices: Option<Vec<Choice>>,
    usage: Option<Box<Value>>,
    error: Option<IgnoredAny>,
    #[serde(borrow)]
    object: Option<&'a str>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Piece>,
    message: Option<Box<Piece>>,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct Piece {
    content: Option<Value>,
    refusal: Option<String>,
    reasoning_content: Option<String>,
    reasoning: Option<String>,
    reasoning_details: Option<Vec<Value>>,
    extra_content: Option<Box<Value>>,
    tool_calls: Option<Vec<Value>>,
}

#[derive(Default)]
struct Call {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: String,
    extra: Map<String, Value>,
}

#[derive(Default)]
struct Reading {
    text: String,
    reasoning_content: Option<String>,
    reasoning_details: Vec<Value>,
    extra_content: Option<Box<Value>>,
    calls: Vec<Call>,
    usage: Usage,
    finish_reason: Option<String>,
    done: bool,
}

impl Reading {
    fn take(&mut self, piece: Piece, emit: Emit) {
        if let Some(more) = &piece.reasoning_content {
            self.reasoning_content.get_or_insert_default().push_str(more);
        }
        if let Some(thought) =
            piece.reasoning_content.or(piece.reasoning).filter(|thought| !thought.is_empty())
        {
            emit(Delta::Reasoning(thought));
        }
        let text = match piece.content {
            Some(Value::String(text)) if !text.is_empty() => text,
            Some(Value::Array(parts)) => parts.iter().map(|part| string(&part["text"])).collect(),
            _ => piece.refusal.unwrap_or_default(),
        };
        if !text.is_empty() {
            self.text.push_str(&text);
            emit(Delta::Text(text));
        }
        self.reasoning_details.extend(piece.reasoning_details.unwrap_or_default());
        self.extra_content = piece.extra_content.or(self.extra_content.take());
        piece.tool_calls.iter().flatten().for_each(|part| self.take_call(part));
    }

    fn take_call(&mut self, part: &Value) {
        let (index, id, name) =
            (part["index"].as_u64(), string(&part["id"]), string(&part["function"]["name"]));
        let arguments = match &part["function"]["arguments"] {
            Value::String(text) => text.clone(),
            Value::Null => String::new(),
            other => other.to_string(),
        };
        // Servers leave out or repeat both index and id, so a name after finished arguments also starts a call.
        let open = self.calls.iter().rposition(|call| {
            (index.is_none() || call.index == index) && (id.is_empty() || call.id.is_empty() || call.id == id)
        });
        let open = open.filter(|&at| {
            let call = &self.calls[at];
            let finished = || serde_json::from_str::<IgnoredAny>(&call.arguments).is_ok();
            let repeated = !id.is_empty() && arguments.is_empty();
            name.is_empty() || call.name.is_empty() || name == call.name && (repeated || !finished())
        });
        let at = open.unwrap_or_else(|| {
            self.calls.push(Call { index, ..Call::default() });
            self.calls.len() - 1
        });
        let call = &mut self.calls[at];
        for (field, value) in [(&mut call.id, id), (&mut call.name, name)] {
            if field.is_empty() {
                *field = value;
            }
        }
        call.arguments.push_str(&arguments);
        call.extra.extend(pick(part, &["extra_content"]));
    }
}

impl Decoder for Reading {
    fn event(&mut self, data: &[u8], emit: Emit) -> Result<(), Failure> {
        if data == b"[DONE]" {
            self.done = true;
            return Ok(());
        }
        let chunk: Chunk = serde_json::from_slice(data)?;
        if chunk.error.is_some() || chunk.object == Some("error") {
            return Err(Failure::from_event(data));
        }
        if let Some(usage) = chunk.usage.filter(|usage| usage["prompt_tokens"].is_u64()) {
            let cached = count(&usage["prompt_tokens_details"]["cached_tokens"]);
            self.usage = Usage {
                input_tokens: count(&usage["prompt_tokens"]),
                cached_tokens: cached.max(count(&usage["prompt_cache_hit_tokens"])),
                output_tokens: count(&usage["completion_tokens"]),
                cost: usage["cost"].as_f64(),
            };
        }
        if let Some(choice) = chunk.choices.into_iter().flatten().next() {
            choice
                .delta
                .or(choice.message.map(|whole| *whole))
                .into_iter()
                .for_each(|piece| self.take(piece, emit));
            self.finish_reason =
                choice.finish_reason.filter(|why| !why.is_empty()).or(self.finish_reason.take());
        }
        match self.finish_reason.as_deref() {
            Some("error") => Err(Failure::passing("the server broke off its reply with an error")),
            Some("content_filter") => Err(stream::filtered()),
            _ => Ok(()),
        }
    }

    fn whole(&mut self, body: &[u8], emit: Emit) -> Result<(), Failure> {
        self.event(body, emit)?;
        self.done = !self.text.is_empty() || !self.calls.is_empty();
        Ok(())
    }

    fn ended(&self) -> bool {
        self.done
    }

    fn finish(&mut self) -> Option<Assistant> {
        let Self {
            text,
            calls,
            usage,
            finish_reason,
            done,
            reasoning_content,
            reasoning_details,
            extra_content,
        } = std::mem::take(self);
        let mut opaque = object(json!({
            "reasoning_content": reasoning_content,
            "reasoning_details": list(reasoning_details.into_iter()),
            "extra_content": extra_content,
        }));
        opaque.retain(|_, value| !value.is_null());
        let mut blocks = Vec::from_iter((!opaque.is_empty()).then_some(Block::Opaque(opaque)));
        blocks.push(Block::Text { text, extra: Map::new() });
        blocks.extend(calls.into_iter().map(|c| stream::call(c.id, c.name, &c.arguments.into(), c.extra)));
        let cut = finish_reason.as_deref() == Some("length");
        (done || finish_reason.is_some()).then(|| Assistant { blocks, usage, cut, ..Assistant::default() })
    }
}
