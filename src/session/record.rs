//! The lines of a session's log.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::{Content, Message, Prefix, Usage};

pub const VERSION: u32 = 2;

/// The first line.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Header {
    pub version: u32,
    pub workspace: PathBuf,
    pub title: String,
    /// What stands in for the built-in opening of the system prompt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system: Option<String>,
    /// The tools or capabilities that are visible from the start, if not the usual ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tools: Option<Vec<String>>,
    /// The session whose tool call made this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    /// Whether a script made it without a name.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub scripted: bool,
}

/// Every other line.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    /// A turn begins. The records up to the next of these are its own, or were made after it.
    Turn {
        /// What the undo journal knows it by.
        id: u64,
        /// Seconds since 1970.
        time: i64,
    },
    Prefix(Arc<Prefix>),
    /// A skill's text and its activation share a line, so that a crash keeps both or neither.
    Message {
        message: Arc<Message>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        activates: Vec<Activation>,
    },
    Deactivation {
        skill: String,
    },
    /// What a context provider said last.
    Context {
        name: String,
        scope: Scope,
        text: String,
    },
    /// What the gate decided about a call that did not simply run.
    Decision {
        call_id: String,
        tool: String,
        decision: String,
        reasons: Vec<String>,
    },
    /// From here on `summary` stands for all but the last `kept` messages.
    Compaction {
        summary: String,
        kept: usize,
        usage: Usage,
        /// The user's message of the running turn, if it is not among those kept. It follows the summary whole.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        request: Option<Content>,
    },
    /// The results of the last reply's calls did not fit the window, so each is cut to this many bytes.
    Shortening {
        bytes: usize,
    },
    /// The history goes back to just before this turn.
    Rewind {
        turn: u64,
    },
    /// The last rewind is reversed.
    Redo {},
    /// The lines above were copied from another session.
    Fork {
        from: String,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Activation {
    pub skill: String,
    /// What the model was told, which compaction repeats word for word.
    pub text: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    #[default]
    Session,
    Turn,
}

impl Record {
    pub fn as_message(&self) -> Option<&Arc<Message>> {
        if let Self::Message { message, .. } = self { Some(message) } else { None }
    }

    pub fn message(message: impl Into<Arc<Message>>) -> Self {
        Self::Message { message: message.into(), activates: Vec::new() }
    }
}
