//! Where a model is and how to speak to it.

use std::collections::BTreeMap;

use reqwest::Url;
use reqwest::header::HeaderMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Usage;
use crate::error::{Context, Result, fail};

/// A wire format.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Api {
    /// OpenAI Chat Completions, which most servers speak.
    #[default]
    Chat,
    /// OpenAI Responses.
    Responses,
    /// Anthropic Messages.
    Anthropic,
}

/// How the model learns of tools that appear during a session.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reveal {
    /// In the API's own way. Chat Completions has none, and uses the bridge.
    Native,
    /// As text. The model calls them through `call_tool`.
    #[default]
    Bridge,
    /// By growing the tool list, at the price of one cache miss.
    Append,
}

/// Dollars for a million tokens.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Prices {
    /// Sent and not cached.
    pub input: f64,
    /// Read from the cache. The default is the price of input.
    pub cached: Option<f64>,
    /// Generated.
    pub output: f64,
}

/// A server with models. The fields are those of `selkie.provider` in Lua.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Provider {
    /// What comes before the slash in a model's name.
    pub name: String,
    /// The wire format.
    pub api: Api,
    /// Ends where `/chat/completions`, `/responses` or `/messages` begins.
    pub base_url: String,
    /// The environment variable that holds the key.
    pub api_key_env: Option<String>,
    /// The key itself.
    pub api_key: Option<String>,
    /// The reveal mode.
    pub reveal: Reveal,
    /// The context window in tokens.
    pub context_window: Option<u64>,
    /// The most tokens in one reply.
    pub max_tokens: Option<u64>,
    /// Seconds of silence after which a request is given up and tried again.
    pub idle_timeout: Option<f64>,
    /// Whether to pass by any proxy that the environment names.
    pub direct: bool,
    /// More headers for every request.
    pub headers: BTreeMap<String, String>,
    /// More fields for every request's body, such as `temperature`.
    pub body: Map<String, Value>,
    /// What its models cost.
    pub prices: Option<Prices>,
}

/// One model of a provider, ready to be asked.
pub struct Model {
    /// `provider/name`.
    pub id: String,
    pub name: String,
    pub provider: Provider,
    pub(super) url: Url,
    pub(super) headers: HeaderMap,
}

impl Model {
    pub fn new(provider: Provider, name: &str) -> Result<Self> {
        let id = format!("{}/{name}", provider.name);
        let mut url = match Url::parse(provider.base_url.trim()) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => url,
            _ => fail!("{id}: base_url must start with http:// or https://, but is {:?}", provider.base_url),
        };
        url.set_path(&format!("{}/{}", url.path().trim_end_matches('/'), provider.api.wire().path()));
        let key = match (&provider.api_key, &provider.api_key_env) {
            (Some(key), _) => Some(key.clone()),
            (None, None) => None,
            (None, Some(variable)) => match std::env::var(variable) {
                Ok(key) if !key.trim().is_empty() => Some(key),
                _ => fail!("{id} needs a key: set {variable}"),
            },
        };
        let mut pairs = provider.api.wire().headers(key.as_deref().map(str::trim));
        pairs.insert("content-type".into(), "application/json".into());
        pairs.extend(provider.headers.iter().map(|(name, value)| (name.to_lowercase(), value.clone())));
        let headers = crate::http::headers(&pairs).context(&id)?;
        Ok(Self { id, name: name.into(), provider, url, headers })
    }

    pub(super) fn cost(&self, usage: &Usage) -> Option<f64> {
        let Prices { input, cached, output } = self.provider.prices?;
        let fresh = usage.input_tokens.saturating_sub(usage.cached_tokens);
        let parts =
            [(fresh, input), (usage.cached_tokens, cached.unwrap_or(input)), (usage.output_tokens, output)];
        Some(parts.iter().map(|(tokens, price)| *tokens as f64 * price / 1e6).sum())
    }
}
