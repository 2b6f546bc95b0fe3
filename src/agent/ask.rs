//! What goes into a turn, and what comes out.

use futures_util::future::LocalBoxFuture;
use serde::Serialize;
use serde_json::Value;

use crate::model::{Image, Usage};
use crate::session::Limits;

pub type OnText = Box<dyn Fn(String) -> LocalBoxFuture<'static, ()>>;

/// A message for the agent, with options.
#[derive(Default)]
pub struct Ask {
    /// The user's words.
    pub text: String,
    /// Pictures that go with them.
    pub images: Vec<Image>,
    /// A JSON Schema that the answer must match. It then arrives in [`Reply::data`].
    pub schema: Option<Value>,
    /// How often an answer that does not match goes back to the model. The default is 3.
    pub retries: Option<u32>,
    /// Bounds for this turn, in place of the session's.
    pub limits: Limits,
    /// Gets the text of replies as it streams.
    pub on_text: Option<OnText>,
}

/// The outcome of a turn.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Reply {
    /// The model's last reply.
    pub text: String,
    /// The checked answer, if there was a schema.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<Value>,
    /// Summed over the turn's requests.
    pub usage: Usage,
    /// How many requests the turn took.
    pub steps: u64,
    /// Whether the model's token limit cut the text short.
    pub cut: bool,
}

impl Reply {
    pub(crate) const CUT: &str = "the answer was cut off by the model's token limit";
}

impl<T: Into<String>> From<T> for Ask {
    fn from(text: T) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}
