//! The ways in which a server departs from its API. The values are data in the Lua presets.

use std::collections::BTreeMap;

use fancy_regex::Regex;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::server_error::Meaning;
use crate::error::{Context, Result};

/// `selkie.Quirks` in lua/types describes each field.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Quirks {
    pub path: Option<String>,
    pub bearer: bool,
    pub max_tokens_field: Option<String>,
    pub assistant_fields: Map<String, Value>,
    pub call_fields: Map<String, Value>,
    pub call_ids: Option<Pattern>,
    pub reply_after_results: Option<String>,
    pub mark_last_block: bool,
    pub reasoning_tag: Option<String>,
    pub max_repeated_calls: Option<usize>,
    pub finish_reasons: Vec<String>,
    pub unsupported_keywords: Vec<String>,
    pub string_enums: bool,
    pub errors: BTreeMap<String, Meaning>,
    pub advice: Advice,
}

/// The next step for the user, where a provider knows a better one than the usual.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Advice {
    pub unreachable: Option<String>,
    pub key: Option<String>,
    pub model: Option<String>,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern(pub Regex);

impl Quirks {
    pub fn new(fields: &Map<String, Value>) -> Result<Self> {
        serde_path_to_error::deserialize(fields).context("quirks")
    }
}

impl TryFrom<String> for Pattern {
    type Error = fancy_regex::Error;

    fn try_from(pattern: String) -> Result<Self, Self::Error> {
        Regex::new(&pattern).map(Self)
    }
}
