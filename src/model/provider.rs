//! Where a model is and how to speak to it.

use std::collections::BTreeMap;

use reqwest::Url;
use reqwest::header::HeaderMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::key::Key;
use super::{Effort, FetchKey, Prices, Quirks, Usage};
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
    /// How often a failed request is sent again, in place of the usual numbers.
    pub retries: Option<u32>,
    /// Whether to pass by any proxy that the environment names.
    pub direct: bool,
    /// More headers for every request.
    pub headers: BTreeMap<String, String>,
    /// More fields for every request's body, such as `temperature`.
    pub body: Map<String, Value>,
    /// What its models cost.
    pub prices: Option<Prices>,
    /// What they cost when the input has more than `long_input` tokens.
    pub long_prices: Option<Prices>,
    /// Where `long_prices` begin.
    pub long_input: Option<u64>,
    /// The efforts that its models take, and the fields that each adds to the body. The default is the API's own.
    pub efforts: Option<BTreeMap<Effort, Map<String, Value>>>,
    /// How it departs from its API, as `selkie.Quirks` in Lua.
    pub quirks: Map<String, Value>,
}

/// One model of a provider, ready to be asked.
pub struct Model {
    /// `provider/name`.
    pub id: String,
    pub name: String,
    pub provider: Provider,
    pub(super) quirks: Quirks,
    pub(super) url: Url,
    pub(super) key: Key,
}

impl Model {
    /// `fetch_key` stands in for the provider's key.
    pub fn new(provider: Provider, name: &str, fetch_key: Option<FetchKey>) -> Result<Self> {
        let id = format!("{}/{name}", provider.name);
        let quirks = Quirks::new(&provider.quirks).context(&id)?;
        let mut url = match Url::parse(provider.base_url.trim()) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => url,
            _ => fail!("{id}: base_url must start with http:// or https://, but is {:?}", provider.base_url),
        };
        let path = quirks.path.as_deref().unwrap_or(provider.api.wire().path());
        url.set_path(&format!("{}/{path}", url.path().trim_end_matches('/')));
        let key = Key::new(&provider, fetch_key, &id)?;
        Ok(Self { id, name: name.into(), provider, quirks, url, key })
    }

    /// Its key, if that is at hand without running anything.
    pub fn known_key(&self) -> Option<String> {
        self.key.known()
    }

    /// The fields that Selkie adds to the body, and that a request can do without.
    pub fn optional_fields(&self) -> &'static [&'static str] {
        self.provider.api.wire().optional_fields()
    }

    pub(super) fn headers(&self, key: Option<&str>) -> Result<HeaderMap> {
        let mut pairs = BTreeMap::from([("content-type".to_owned(), "application/json".to_owned())]);
        let is_anthropic = self.provider.api == Api::Anthropic;
        if is_anthropic {
            pairs.insert("anthropic-version".into(), "2023-06-01".into());
        }
        match key.map(str::trim) {
            Some(key) if is_anthropic && !self.quirks.bearer => pairs.insert("x-api-key".into(), key.into()),
            Some(key) => pairs.insert("authorization".into(), format!("Bearer {key}")),
            None => None,
        };
        pairs.extend(self.provider.headers.iter().map(|(name, value)| (name.to_lowercase(), value.clone())));
        crate::http::headers(&pairs)
    }

    pub(super) fn cost(&self, usage: &Usage) -> Option<f64> {
        let Provider { prices, long_prices, long_input, .. } = &self.provider;
        let is_long = long_input.is_some_and(|tokens| usage.input_tokens > tokens);
        Some(long_prices.filter(|_| is_long).or(*prices)?.of(usage))
    }
}
