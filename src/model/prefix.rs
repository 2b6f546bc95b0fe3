//! The start of a session's requests, which providers cache.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Api, Reveal, ToolSpec};

/// What stands before the messages. It is stored with the session, so that it stays the same.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Prefix {
    pub model: String,
    pub api: Api,
    pub reveal: Reveal,
    pub system: String,
    pub tools: Vec<Arc<ToolSpec>>,
    /// Hidden tools, for an API that wants them declared from the start.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub deferred: Vec<Arc<ToolSpec>>,
    pub cache_key: String,
    /// How many messages were there when this prefix began.
    pub since: usize,
    /// The endpoint refused its API's own way of revealing tools.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub no_native: bool,
    /// The endpoint refused images.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub no_images: bool,
}
