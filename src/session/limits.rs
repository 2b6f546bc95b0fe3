//! Bounds on one turn.

use serde::Deserialize;

use crate::error::{Result, fail};

/// Bounds on one turn. There are none by default.
#[derive(Debug, Clone, Copy, Default, Deserialize)]
pub struct Limits {
    /// The most requests to the model.
    pub max_steps: Option<u64>,
    /// The most tokens, sent and generated together.
    pub max_tokens: Option<u64>,
}

impl Limits {
    pub(crate) fn or(self, other: Self) -> Self {
        Self {
            max_steps: self.max_steps.or(other.max_steps),
            max_tokens: self.max_tokens.or(other.max_tokens),
        }
    }

    pub(crate) fn check(self, steps: u64, tokens: u64) -> Result<()> {
        match (self.max_steps, self.max_tokens) {
            (Some(most), _) if steps >= most => fail!("stopped at the limit of {most} steps"),
            (_, Some(most)) if tokens >= most => fail!("stopped at the limit of {most} tokens"),
            _ => Ok(()),
        }
    }
}
