//! Decodes a Chat Completions reply.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::model::wire::stream::{self, Decoder, Delta, Emit};
use crate::model::wire::{count, list, object, pick, string};
use crate::model::{Assistant, Block, Failure, Usage};

#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    usage: Option<Box<Value>>,
    error: Option<IgnoredAny>,
    #[serde(borrow)]
    object: Option<&'a str>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    #[serde(borrow)]
    delta: Option<Piece<'a>>,
    #[serde(borrow)]
    message: Option<Box<Piece<'a>>>,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct Piece<'a> {
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    refusal: Option<String>,
    reasoning_content: Option<String>,
    reasoning: Option<String>,
    reasoning_details: Option<Vec<Value>>,
    extra_content: Option<Box<Value>>,
    tool_calls: Option<Vec<Value>>,
}

impl<'a> Chunk<'a> {
    /// Its content as it is written, if it brings nothing else.
    fn bare_content(&self) -> Option<&'a str> {
        let [Choice { delta: Some(piece), finish_reason: None, .. }] = self.choices.as_deref()? else {
            return None;
        };
        match (piece, &self.usage) {
            (
                Piece {
                    content,
                    refusal: None,
                    reasoning_content: None,
                    reasoning: None,
                    reasoning_details: None,
                    extra_content: None,
                    tool_calls: None,
                },
                None,
            ) => content.map(RawValue::get),
            _ => None,
        }
    }
}

/// The bytes around the content of an event that brought only that. Most servers repeat them for every piece of
/// text, and then only the text needs parsing.
struct Frame {
    before: Vec<u8>,
    after: Vec<u8>,
}

impl Frame {
    /// `content` is a part of `event`.
    fn around(content: &str, event: &[u8]) -> Self {
        let start = content.as_ptr().addr() - event.as_ptr().addr();
        Self { before: event[..start].into(), after: event[start + content.len()..].into() }
    }

    fn text_in(&self, event: &[u8]) -> Option<String> {
        serde_json::from_slice(event.strip_prefix(&self.before[..])?.strip_suffix(&self.after[..])?).ok()
    }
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
pub struct Reading {
    frame: Option<Frame>,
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
    fn take(&mut self, piece: Piece, emit: Emit) -> Result<(), Failure> {
        if let Some(more) = &piece.reasoning_content {
            self.reasoning_content.get_or_insert_default().push_str(more);
        }
        if let Some(thought) =
            piece.reasoning_content.or(piece.reasoning).filter(|thought| !thought.is_empty())
        {
            emit(Delta::Reasoning(thought));
        }
        let text = match piece.content.map(|content| serde_json::from_str(content.get())).transpose()? {
            Some(Value::String(text)) if !text.is_empty() => text,
            Some(Value::Array(parts)) => parts.iter().map(|part| string(&part["text"])).collect(),
            _ => piece.refusal.unwrap_or_default(),
        };
        self.say(text, emit);
        self.reasoning_details.extend(piece.reasoning_details.unwrap_or_default());
        self.extra_content = piece.extra_content.or(self.extra_content.take());
        piece.tool_calls.iter().flatten().for_each(|part| self.take_call(part));
        Ok(())
    }

    fn say(&mut self, text: String, emit: Emit) {
        if !text.is_empty() {
            self.text.push_str(&text);
            emit(Delta::Text(text));
        }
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
        } else if let Some(text) = self.frame.as_ref().and_then(|frame| frame.text_in(data)) {
            self.say(text, emit);
            return Ok(());
        }
        let chunk: Chunk = serde_json::from_slice(data)?;
        if chunk.error.is_some() || chunk.object == Some("error") {
            return Err(Failure::from_event(data));
        }
        self.frame = chunk.bare_content().map(|content| Frame::around(content, data));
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
                .try_for_each(|piece| self.take(piece, emit))?;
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
            ..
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
