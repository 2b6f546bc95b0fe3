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

    /// The data in an answer, or why it will not do.
    pub fn check(&self, answer: &str) -> Result<Value, String> {
        let data = extract(answer)?;
        self.schema.check(&data).map(|()| data)
    }

    /// The data, or what to tell the model. When the retries are used up, that is an error.
    pub fn read(&mut self, answer: &str) -> Result<Result<Value, String>> {
        match (self.check(answer), self.retries.checked_sub(1)) {
            (Ok(data), _) => Ok(Ok(data)),
            (Err(reason), None) => fail!("the answer does not match the schema: {reason}"),
            (Err(reason), Some(left)) => {
                self.retries = left;
                Ok(Err(format!("That does not match the schema: {reason}. Answer again with JSON alone.")))
            }
        }
    }
}

/// The JSON in an answer, which models like to put in a code fence or after a sentence. Of several it is the last,
/// since a model that corrects itself leaves its draft standing.
fn extract(answer: &str) -> Result<Value, String> {
    let error = match serde_json::from_str(answer) {
        Ok(data) => return Ok(data),
        Err(error) => error,
    };
    let not_json = |error| format!("it is not JSON ({error})");
    // A fence may also stand inside a string of the answer.
    if let Some(data) = bracketed(answer).filter(|data| data.to_string().contains("```")) {
        return Ok(data);
    }
    let (mut last_fenced, mut prose_after) = (None, String::new());
    for (index, part) in answer.split("```").enumerate() {
        let is_fenced = index % 2 == 1;
        let code = part.strip_prefix("json").or(part.strip_prefix("JSON")).unwrap_or(part);
        if !is_fenced {
            prose_after += part;
        } else if code.trim_start().starts_with(['{', '[']) || serde_json::from_str::<Value>(code).is_ok() {
            last_fenced = Some(code);
            prose_after.clear();
        }
    }
    let Some(code) = last_fenced else { return bracketed(&prose_after).ok_or_else(|| not_json(error)) };
    let data: Value = serde_json::from_str(code).map_err(not_json)?;
    match bracketed(&prose_after) {
        Some(later) if later != data && later.is_object() == data.is_object() => {
            Err("it holds more than one JSON value".into())
        }
        _ => Ok(data),
    }
}

/// The value from the first opening bracket to the last closing one, if that is JSON.
fn bracketed(text: &str) -> Option<Value> {
    let (from, to) = text.find(['{', '[']).zip(text.rfind(['}', ']']))?;
    serde_json::from_str(text.get(from..=to)?).ok()
}
