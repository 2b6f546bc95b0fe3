//! The events themselves.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::Usage;

/// The most bytes of a tool's output in one event, and of pieces that are joined into one.
pub const MAX_TEXT: usize = 64 << 10;

/// Something that happened. It serialises as one JSON object with a `type`.
#[derive(Debug, Clone, Serialize)]
pub struct Event {
    /// What happened.
    #[serde(flatten)]
    pub kind: EventKind,
    /// The name of the session that it happened in, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
}

/// The kinds of [`Event`].
#[derive(Debug, Clone, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's line describes its fields")]
pub enum EventKind {
    /// A turn began with this model.
    TurnStart { model: String },
    /// A message began to wait, by `steer` or `queue`.
    Waiting { text: String },
    /// A message that was waiting went in.
    Delivered { text: String },
    /// The next piece of a reply.
    Text { text: String },
    /// The next piece of the model's reasoning.
    Reasoning { text: String },
    /// One reply is complete. Tools run next if it made `calls`.
    Reply { text: String, calls: usize, usage: Usage },
    /// The request failed and is sent again after `delay` seconds. Text streamed since the last reply is void.
    Retry { attempt: u32, delay: f64, reason: String },
    /// A tool was called. `parent` is the call that made this one, if any.
    ToolStart { id: String, name: String, args: Value, parent: Option<String> },
    /// A running tool produced output.
    ToolProgress { id: String, text: String },
    /// A call ended. `output` is the error if it failed, and `diff` shows a change to a file.
    ToolEnd { id: String, name: String, success: bool, output: String, diff: Option<String> },
    /// A skill was activated.
    Activated { skill: String },
    /// The history was replaced by a summary. Sizes are estimates in tokens.
    Compacted { before: u64, after: u64 },
    /// A turn ended with this answer. `context` is how many tokens of the `window` are in use.
    TurnEnd { text: String, data: Option<Value>, usage: Usage, context: u64, window: Option<u64> },
    /// Long work such as a map or a download advanced. It is over when `done` reaches `total`.
    Progress { label: String, done: u64, total: u64 },
    /// A message for the user, from Selkie or from `selkie.log`.
    Log { level: Level, message: String },
}

/// How much a log message matters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "the usual levels")]
pub enum Level {
    Debug,
    Info,
    Warn,
    Error,
}

impl EventKind {
    /// Takes in the event that comes right after it, if one event can say both. Returns whether it did.
    pub(super) fn absorb(&mut self, next: &Self) -> bool {
        let (text, more) = match (self, next) {
            (
                Self::Progress { label, done, total },
                Self::Progress { label: same, done: now, total: all },
            ) if label == same && total == all && *done < *total => {
                *done = *now;
                return true;
            }
            (Self::Text { text }, Self::Text { text: more })
            | (Self::Reasoning { text }, Self::Reasoning { text: more }) => (text, more),
            (Self::ToolProgress { id, text }, Self::ToolProgress { id: same, text: more }) if id == same => {
                (text, more)
            }
            _ => return false,
        };
        let has_room = text.len() + more.len() <= MAX_TEXT;
        if has_room {
            text.push_str(more);
        }
        has_room
    }
}
