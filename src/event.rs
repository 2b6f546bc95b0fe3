//! What the core reports. It never prints: front ends show these.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::Usage;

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

type Listen = dyn Fn(&Event);
pub type Listener = Rc<Listen>;

/// Delivers events to listeners for as long as their owners keep them.
#[derive(Default)]
pub struct Events(RefCell<Vec<Weak<Listen>>>);

impl Events {
    pub fn listen(&self, listener: &Listener) {
        let mut listeners = self.0.borrow_mut();
        listeners.retain(|listener| listener.strong_count() > 0);
        listeners.push(Rc::downgrade(listener));
    }

    pub fn emit(&self, session: Option<&str>, kind: EventKind) {
        let listeners: Vec<_> = self.0.borrow().iter().filter_map(Weak::upgrade).collect();
        let event = Event { kind, session: session.map(String::from) };
        listeners.iter().for_each(|listener| listener(&event));
    }

    pub fn log(&self, level: Level, message: impl ToString) {
        self.emit(None, EventKind::Log { level, message: message.to_string() });
    }

    pub fn warn(&self, message: impl ToString) {
        self.log(Level::Warn, message);
    }
}
