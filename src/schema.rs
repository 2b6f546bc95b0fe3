//! Checks values against a JSON Schema, and says what is wrong in words that a model can act on.

use serde_json::Value;

use crate::error::{Context, Result, fail};
use crate::text;

const MAX_REPORTED: usize = 5;
const RETRIES: u32 = 3;

pub struct Schema(jsonschema::Validator);

impl Schema {
    pub fn new(schema: &Value) -> Result<Self> {
        jsonschema::validator_for(schema).map(Self).context("not a valid JSON Schema")
    }

    pub fn check(&self, value: &Value) -> Result<(), String> {
        if self.0.is_valid(value) {
            return Ok(());
        }
        let describe = |error: jsonschema::ValidationError| {
            let problem = text::clip(&error.to_string(), 400).into_owned();
            match error.instance_path().to_string().trim_start_matches('/') {
                "" => problem,
                path => format!("{path}: {problem}"),
            }
        };
        Err(self.0.iter_errors(value).take(MAX_REPORTED).map(describe).collect::<Vec<_>>().join("; "))
    }
}

/// Reads a turn's answers until one matches a schema.
pub struct Answers {
    schema: Schema,
    written: String,
    retries: u32,
}

impl Answers {
    pub fn new(schema: &Value, retries: Option<u32>) -> Result<Self> {
        let (written, retries) = (schema.to_string(), retries.unwrap_or(RETRIES));
        Ok(Self { schema: Schema::new(schema).context("schema")?, written, retries })
    }

    pub fn instruction(&self) -> String {
        format!("Give your final answer as JSON alone, matching this JSON Schema:\n{}", self.written)
    }

    /// The data, or what to tell the model. When the retries are used up, that is an error.
    pub fn read(&mut self, answer: &str) -> Result<Result<Value, String>> {
        let checked = extract(answer).and_then(|data| self.schema.check(&data).map(|()| data));
        match (checked, self.retries.checked_sub(1)) {
            (Ok(data), _) => Ok(Ok(data)),
            (Err(reason), None) => fail!("the answer does not match the schema: {reason}"),
            (Err(reason), Some(left)) => {
                self.retries = left;
                Ok(Err(format!("That does not match the schema: {reason}. Answer again with JSON alone.")))
            }
        }
    }
}

/// The JSON in an answer, which models like to put in a code fence or after a sentence.
fn extract(answer: &str) -> Result<Value, String> {
    serde_json::from_str(answer).or_else(|error| {
        let fenced = answer.split("```").nth(1).map(|code| code.trim_start_matches("json"));
        let bracketed = answer
            .find(['{', '['])
            .zip(answer.rfind(['}', ']']))
            .and_then(|(from, to)| answer.get(from..=to));
        let found =
            [fenced, bracketed].into_iter().flatten().find_map(|text| serde_json::from_str(text).ok());
        found.ok_or_else(|| format!("it is not JSON ({error})"))
    })
}
