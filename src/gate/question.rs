//! A question of the gate, its answer, and who gives that.

use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use serde::Serialize;
use serde_json::Value;

/// Who answers the gate's questions.
#[derive(Clone, Default)]
pub enum Approval {
    /// Nobody is there, so the answer is no.
    #[default]
    Nobody,
    /// Every answer is yes. What is blocked stays blocked.
    Yes,
    /// This function does. It gets one question at a time.
    Ask(Rc<dyn Fn(Question) -> LocalBoxFuture<'static, Answer>>),
}

/// A call that needs consent.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Question {
    /// The session that it comes from, if any.
    pub session: Option<String>,
    /// The call's id, as in its events.
    pub call_id: String,
    /// The tool's name.
    pub tool: String,
    /// Its arguments.
    pub args: Value,
    /// The command, the diff or whatever else shows what it would do.
    pub preview: String,
    /// Why it is asked about.
    pub reasons: Vec<String>,
    /// What a lasting answer would allow. If this is empty, a yes counts once.
    pub keeps: Vec<String>,
}

/// The answer to a [`Question`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Answer {
    /// Yes, this time.
    Once,
    /// Yes, for this session.
    Session,
    /// Yes, always in this project.
    Always,
    /// No, perhaps with a reason for the model.
    No(Option<String>),
}
