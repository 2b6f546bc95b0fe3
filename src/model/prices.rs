//! What a reply costs.

use serde::{Deserialize, Serialize};

use super::Usage;

/// Dollars for a million tokens.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Prices {
    /// Sent and not cached.
    pub input: f64,
    /// Read from the cache. The default is the price of input.
    pub cached: Option<f64>,
    /// Written to the cache. The default is the price of input.
    pub cache_write: Option<f64>,
    /// Generated.
    pub output: f64,
}

impl Prices {
    pub(super) fn of(&self, usage: &Usage) -> f64 {
        let fresh =
            usage.input_tokens.saturating_sub(usage.cached_tokens).saturating_sub(usage.cache_write_tokens);
        let parts = [
            (fresh, self.input),
            (usage.cached_tokens, self.cached.unwrap_or(self.input)),
            (usage.cache_write_tokens, self.cache_write.unwrap_or(self.input)),
            (usage.output_tokens, self.output),
        ];
        parts.iter().map(|(tokens, price)| *tokens as f64 * price / 1e6).sum()
    }
}
