//! Decodes a Chat Completions reply.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

use super::calls::Calls;
use super::thinking::Thinking;
use crate::model::wire::stream::{self, Decoder, Delta, Emit};
use crate::model::wire::{count, list, object, string};
use crate::model::{Assistant, Block, Failure, Usage};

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
pub struct Reading {
    text: String,
    thinking: Thinking,
    reasoning_content: Option<String>,
    reasoning_details: Vec<Value>,
    extra_content: Option<Box<Value>>,
    calls: Calls,
    usage: Usage,
    finish_reason: Option<String>,
    done: bool,
}

impl Reading {
    fn take(&mut self, piece: Piece, emit: Emit) -> Result<(), Failure> {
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
        let text = self.thinking.take(text, emit);
        self.add_text(text, emit);
        self.reasoning_details.extend(piece.reasoning_details.unwrap_or_default());
        self.extra_content = piece.extra_content.or(self.extra_content.take());
        piece.tool_calls.iter().flatten().try_for_each(|part| self.calls.take(part))
    }

    fn add_text(&mut self, text: String, emit: Emit) {
        if !text.is_empty() {
            self.text.push_str(&text);
            emit(Delta::Text(text));
        }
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
            if let Some(piece) = choice.delta.or(choice.message.map(|whole| *whole)) {
                self.take(piece, emit)?;
            }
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

    fn finish(&mut self, emit: Emit) -> Option<Assistant> {
        let held = self.thinking.finish();
        self.add_text(held, emit);
        let Self {
            text,
            thinking: _,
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
        blocks.extend(calls.into_blocks());
        let cut = finish_reason.as_deref() == Some("length");
        (done || finish_reason.is_some()).then(|| Assistant { blocks, usage, cut, ..Assistant::default() })
    }
}
