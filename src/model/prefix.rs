//! The start of a session's requests, which providers cache.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Api, Effort, Image, Reveal, ToolSpec};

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
    /// What the user asked for. The model gets the nearest effort that it has.
    #[serde(default, skip_serializing_if = "Effort::is_default")]
    pub effort: Effort,
    #[serde(flatten)]
    pub refused: Refused,
}

/// What the endpoint has refused, and took the same request without.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Refused {
    /// Its API's own way of revealing tools.
    #[serde(rename = "no_native", skip_serializing_if = "std::ops::Not::not")]
    pub native: bool,
    /// The reasoning that was stored before this prefix began.
    #[serde(rename = "no_earlier_reasoning", skip_serializing_if = "std::ops::Not::not")]
    pub reasoning: bool,
    /// Images, by their digests.
    #[serde(rename = "refused_images", skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<String>,
    /// Fields of the body.
    #[serde(rename = "refused_fields", skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<String>,
}

impl Refused {
    pub fn has_image(&self, image: &Image) -> bool {
        !self.images.is_empty() && self.images.contains(&image.digest())
    }
}
