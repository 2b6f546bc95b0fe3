//! A capability's `danger_patterns` and `confirm_patterns`.

use serde::Deserialize;
use serde_json::Value;

use crate::error::{Context, Result};
use crate::skill::Skill;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Warn,
    Confirm,
    Destructive,
    Block,
}

pub struct Pattern {
    pub regex: Regex,
    pub severity: Severity,
    pub reason: String,
}

/// A regular expression that guards something. It ignores case.
pub struct Regex(fancy_regex::Regex);

impl Regex {
    pub fn new(pattern: &str) -> Result<Self> {
        let regex = fancy_regex::RegexBuilder::new(pattern).case_insensitive(true).build();
        regex.map(Self).context(format!("pattern {pattern:?} is not a valid regular expression"))
    }

    /// A text too hard to decide counts as a match, so that it cannot slip through.
    pub fn matches(&self, text: &str) -> bool {
        self.0.is_match(text).unwrap_or(true)
    }

    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }
}

#[derive(Deserialize)]
struct Written {
    pattern: String,
    level: Option<Severity>,
    reason: Option<String>,
}

impl Pattern {
    pub fn all_of(skill: &Skill) -> Result<Vec<Self>> {
        let mut patterns = Vec::new();
        for (key, default) in [("danger_patterns", Severity::Block), ("confirm_patterns", Severity::Confirm)]
        {
            let entries = match skill.strict_field(key)? {
                Value::Null => &[],
                Value::Array(entries) => entries.as_slice(),
                single => std::slice::from_ref(single),
            };
            for entry in entries {
                let Written { pattern, level, reason } = match entry {
                    Value::String(pattern) => Written { pattern: pattern.clone(), level: None, reason: None },
                    entry => Written::deserialize(entry)
                        .map_err(|error| skill.error(key, format!("{key}: {error}")))?,
                };
                let regex = Regex::new(&pattern).map_err(|error| skill.error(&pattern, error))?;
                let reason = reason.unwrap_or_else(|| format!("it matches the pattern {pattern}"));
                patterns.push(Self { regex, severity: level.unwrap_or(default), reason });
            }
        }
        Ok(patterns)
    }
}
