//! The neutral message type, as sessions store it.

use std::borrow::Cow;
use std::ops::AddAssign;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::Image;

/// About what providers charge for a picture.
const IMAGE_TOKENS: u64 = 1500;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    User(Content),
    Assistant(Assistant),
    Tool { call_id: String, success: bool, content: Content },
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Content {
    /// What Selkie, its context providers and hooks have to say. The model reads them first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// The user's own words, or a tool's output.
    pub text: String,
    /// A note that the model reads last.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub closing_note: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    /// Tools that the model learns of here. The reveal mode decides how.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reveals: Vec<Arc<ToolSpec>>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Assistant {
    pub blocks: Vec<Block>,
    /// The model that wrote it. Only that model is sent its opaque blocks and extra fields again.
    pub model: String,
    pub usage: Usage,
    /// Whether the token limit cut it short.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cut: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Block {
    Text {
        text: String,
        #[serde(default, skip_serializing_if = "Map::is_empty")]
        extra: Map<String, Value>,
    },
    Call(ToolCall),
    /// Reasoning or a signature, in its API's own form.
    Opaque(Map<String, Value>),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    pub args: Map<String, Value>,
    /// Why what the model sent could not be read. `args` is then empty, so broken JSON is never replayed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub broken: Option<String>,
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub extra: Map<String, Value>,
}

/// A tool as the model sees it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub parameters: Value,
}

/// Tokens used, and what they cost.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// All tokens sent, cached ones included.
    pub input_tokens: u64,
    /// The part of the input that the provider read from its cache.
    pub cached_tokens: u64,
    /// The part of the input that the provider wrote to its cache, where it counts that.
    #[serde(default)]
    pub cache_write_tokens: u64,
    /// Tokens generated.
    pub output_tokens: u64,
    /// In dollars, where prices are known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
}

/// Nine letters and digits, which is the one form that every provider takes.
pub fn fresh_call_id() -> String {
    std::iter::repeat_with(fastrand::alphanumeric).take(9).collect()
}

impl Message {
    /// A message in the user's role that is not the user's.
    pub fn note(text: impl Into<String>) -> Self {
        Self::User(Content { notes: vec![text.into()], ..Content::default() })
    }

    pub fn content(&self) -> Option<&Content> {
        match self {
            Self::User(content) | Self::Tool { content, .. } => Some(content),
            Self::Assistant(_) => None,
        }
    }

    /// The message as scripts see it: a role, text, and calls or the call that it answers.
    pub fn outline(&self) -> Value {
        match self {
            Self::User(content) => {
                let mut outline = json!({ "role": "user", "text": content.full_text() });
                if !content.text.is_empty() {
                    outline["words"] = content.text.as_str().into();
                }
                outline
            }
            Self::Tool { call_id, success, content } => {
                json!({ "role": "tool", "text": content.text, "call_id": call_id, "success": success })
            }
            Self::Assistant(reply) => {
                let calls =
                    reply.calls().map(|call| json!({ "id": call.id, "name": call.name, "args": call.args }));
                json!({ "role": "assistant", "text": reply.text(), "calls": calls.collect::<Vec<_>>() })
            }
        }
    }

    /// A rough size, for what the provider has not counted yet.
    pub fn tokens(&self) -> u64 {
        let json_size = |map| serde_json::to_vec(map).map_or(0, |bytes| bytes.len());
        let (bytes, images) = match self {
            Self::User(content) | Self::Tool { content, .. } => {
                let tools: usize = content.reveals.iter().map(|tool| tool.size()).sum();
                (content.parts().map(String::len).sum::<usize>() + tools, content.images.len())
            }
            Self::Assistant(reply) => {
                (reply.text().len() + reply.calls().map(|c| json_size(&c.args)).sum::<usize>(), 0)
            }
        };
        bytes as u64 / 4 + 4 + images as u64 * IMAGE_TOKENS
    }
}

impl Content {
    /// All that the model reads.
    pub fn full_text(&self) -> Cow<'_, str> {
        if self.notes.is_empty() && self.closing_note.is_none() {
            return self.text.as_str().into();
        }
        self.parts().map(String::as_str).collect::<Vec<_>>().join("\n\n").into()
    }

    fn parts(&self) -> impl Iterator<Item = &String> {
        self.notes.iter().chain([&self.text]).chain(&self.closing_note).filter(|part| !part.is_empty())
    }
}

impl Assistant {
    pub fn text(&self) -> String {
        let texts = self.blocks.iter().filter_map(|block| match block {
            Block::Text { text, .. } => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }

    /// Whether it has neither words nor calls. It may have reasoning.
    pub fn is_empty(&self) -> bool {
        self.blocks.iter().all(|block| match block {
            Block::Text { text, .. } => text.trim().is_empty(),
            Block::Call(_) => false,
            Block::Opaque(_) => true,
        })
    }

    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.blocks.iter().filter_map(|block| match block {
            Block::Call(call) => Some(call),
            _ => None,
        })
    }
}

impl ToolSpec {
    /// Its size in bytes on the wire, roughly.
    pub fn size(&self) -> usize {
        self.name.len() + self.description.len() + self.parameters.to_string().len()
    }
}

impl Usage {
    pub(crate) fn total(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(more.cached_tokens);
        self.cache_write_tokens = self.cache_write_tokens.saturating_add(more.cache_write_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
        self.cost = [self.cost, more.cost].into_iter().flatten().reduce(|a, b| a + b);
    }
}
