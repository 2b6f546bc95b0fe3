//! Decodes a Chat Completions reply.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

use super::calls::Calls;
use super::details::Details;
use super::thinking::Thinking;
use crate::model::wire::stream::{self, Decoder, Delta, Emit};
use crate::model::wire::{count, list, object, string};
use crate::model::{Assistant, Block, Failure, Quirks, Usage};

#[derive(Deserialize)]
struct Chunk<'a> {
    choices: Option<Vec<Choice>>,
    usage: Option<Box<Value>>,
    prompt_progress: Option<Box<Value>>,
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
    reasoning_details: Option<Vec<Map<String, Value>>>,
    extra_content: Option<Box<Value>>,
    tool_calls: Option<Vec<Value>>,
}

#[derive(Default)]
pub struct Reading {
    text: String,
    thinking: Thinking,
    reasoning_content: Option<String>,
    reasoning_details: Details,
    extra_content: Option<Box<Value>>,
    calls: Calls,
    harmless_reasons: Vec<String>,
    usage: Usage,
    finish_reason: Option<String>,
    done: bool,
}

impl Reading {
    pub fn new(quirks: &Quirks) -> Self {
        let thinking = Thinking::new(quirks.reasoning_tag.as_deref().unwrap_or("think"));
        Self {
            thinking,
            calls: Calls::new(quirks.max_repeated_calls),
            harmless_reasons: quirks.finish_reasons.clone(),
            ..Self::default()
        }
    }

    fn take(&mut self, piece: Piece, emit: Emit) -> Result<(), Failure> {
        if let Some(more) = &piece.reasoning_content {
            self.reasoning_content.get_or_insert_default().push_str(more);
        }
        // Servers that send reasoning in several fields send the same in each.
        let details = piece.reasoning_details.into_iter().flatten();
        let detail: String = details.map(|fragment| self.reasoning_details.take(fragment)).collect();
        let mut thoughts = [piece.reasoning_content, piece.reasoning, Some(detail)].into_iter().flatten();
        if let Some(thought) = thoughts.find(|thought| !thought.is_empty()) {
            emit(Delta::Reasoning(thought));
        }
        let text = match piece.content {
            Some(Value::String(text)) if !text.is_empty() => text,
            Some(Value::Array(parts)) => text_of_parts(&parts, emit),
            _ => piece.refusal.unwrap_or_default(),
        };
        let text = self.thinking.take(text, emit);
        self.add_text(text, emit);
        // Within the reasoning this field only marks the piece as such.
        if !self.thinking.is_inside() {
            self.extra_content = piece.extra_content.or(self.extra_content.take());
        }
        piece.tool_calls.iter().flatten().try_for_each(|part| self.calls.take(part))
    }

    fn add_text(&mut self, text: String, emit: Emit) {
        if !text.is_empty() {
            self.text.push_str(&text);
            emit(Delta::Text(text));
        }
    }
}

/// Emits the parts that are reasoning, and returns the text of the others.
fn text_of_parts(parts: &[Value], emit: Emit) -> String {
    for thought in parts.iter().filter_map(|part| part["thinking"].as_array()).flatten() {
        emit(Delta::Reasoning(string(&thought["text"])));
    }
    parts.iter().map(|part| string(&part["text"])).collect()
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
            let input_tokens = count(&usage["prompt_tokens"]);
            // Some servers count reasoning only in the total, and charge for it as output.
            let generated = count(&usage["total_tokens"]).saturating_sub(input_tokens);
            self.usage = Usage {
                input_tokens,
                cached_tokens: cached.max(count(&usage["prompt_cache_hit_tokens"])),
                cache_write_tokens: count(&usage["prompt_tokens_details"]["cache_write_tokens"]),
                output_tokens: count(&usage["completion_tokens"]).max(generated),
                cost: usage["cost"].as_f64(),
            };
        }
        if let Some(progress) = chunk.prompt_progress {
            let uncached = |name| count(&progress[name]).saturating_sub(count(&progress["cache"]));
            emit(Delta::Prompt { done: uncached("processed"), total: uncached("total") });
        }
        if let Some(choice) = chunk.choices.into_iter().flatten().next() {
            if let Some(piece) = choice.delta.or(choice.message.map(|whole| *whole)) {
                self.take(piece, emit)?;
            }
            self.finish_reason =
                choice.finish_reason.filter(|why| !why.is_empty()).or(self.finish_reason.take());
        }
        self.done |= self.calls.runs_on();
        Ok(())
    }

    fn whole(&mut self, body: &[u8], emit: Emit) -> Result<(), Failure> {
        self.event(body, emit)?;
        self.done = !self.text.is_empty() || !self.calls.is_empty();
        Ok(())
    }

    fn ended(&self) -> bool {
        self.done
    }

    fn finish(&mut self, emit: Emit) -> Result<Assistant, Failure> {
        let held = self.thinking.finish();
        self.add_text(held, emit);
        let Self {
            text,
            thinking: _,
            calls,
            harmless_reasons,
            usage,
            finish_reason,
            done,
            reasoning_content,
            reasoning_details,
            extra_content,
        } = std::mem::take(self);
        if !done && finish_reason.is_none() {
            return Err(stream::broke_off());
        }
        let mut opaque = object(json!({
            "reasoning_content": reasoning_content,
            "reasoning_details": list(reasoning_details.0.into_iter().map(Value::from)),
            "extra_content": extra_content,
        }));
        opaque.retain(|_, value| !value.is_null());
        let mut blocks = Vec::from_iter((!opaque.is_empty()).then_some(Block::Opaque(opaque)));
        blocks.push(Block::Text { text, extra: Map::new() });
        blocks.extend(calls.into_blocks());
        let cut = stream::is_cut(
            finish_reason.filter(|reason| !harmless_reasons.contains(reason)).as_deref(),
            None,
        )?;
        Ok(Assistant { blocks, usage, cut, ..Assistant::default() })
    }
}
