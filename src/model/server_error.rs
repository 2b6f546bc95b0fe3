//! Reads a server's error, and finds its cause from its status and its wording.

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;
use serde::Deserialize;
use serde_json::Value;

use super::{Cause, Model};
use crate::text;

/// What a phrase in an error means. Where an error has several, the one that comes first here counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Meaning {
    BadCall,
    Credit,
    Key,
    Overflow,
    Busy,
    Filter,
    Model,
    Images,
    Reasoning,
    Effort,
    Passing,
}

#[derive(Debug, Clone)]
pub struct ServerError {
    pub message: String,
    /// Its message, types and codes, in lower case. Parts that may repeat the request are left out.
    pub words: String,
    pub wait: Option<Duration>,
    /// The cause, unless the wording tells another.
    pub usual_cause: Cause,
    pub status: Option<u64>,
    window: Option<u64>,
    should_retry: Option<bool>,
}

impl ServerError {
    pub fn from_response(status: u16, headers: &HeaderMap, body: &[u8]) -> Self {
        let error = Self::read(Some(status.into()), body);
        Self {
            message: format!("HTTP {status}: {}", error.message),
            wait: retry_after(headers).or(error.wait),
            should_retry: headers.get("x-should-retry").map(|advice| advice == "true"),
            ..error
        }
    }

    pub fn from_event(event: &[u8]) -> Self {
        Self::read(None, event)
    }

    /// For a reply that ended for a reason which is not a usual one.
    pub fn from_ending(reason: &str, explanation: Option<&str>) -> Self {
        let mut message = format!("the server ended its reply with {reason:?}");
        if let Some(explanation) = explanation {
            message += &format!(": {explanation}");
        }
        Self {
            message,
            words: format!("finish_reason {}", reason.to_lowercase()),
            wait: None,
            usual_cause: Cause::Ending,
            status: None,
            window: None,
            should_retry: None,
        }
    }

    fn read(status: Option<u64>, body: &[u8]) -> Self {
        let json: Value = serde_json::from_slice(body).unwrap_or_default();
        let error = error_in(&json);
        let mut message = message_of(error).map_or_else(|| text::lossy(body), String::from);
        let mut codes = codes_of(error);
        // A router passes on the error of the provider behind it as text.
        if let Some(raw) = error["metadata"]["raw"].as_str() {
            let json: Value = serde_json::from_str(raw).unwrap_or_default();
            message += &format!(": {}", message_of(error_in(&json)).unwrap_or(raw));
            codes += &codes_of(error_in(&json));
        }
        let status = status.or(error["code"].as_u64());
        Self {
            words: format!("{codes} {message}").to_lowercase(),
            message,
            wait: retry_delay(error),
            usual_cause: cause_of_status(status),
            status,
            window: error["n_ctx"].as_u64(),
            should_retry: None,
        }
    }

    pub fn cause(&self, model: &Model) -> Cause {
        let meanings = model.quirks.errors.iter().filter(|(phrase, _)| self.says(phrase, &model.name));
        // The least is the one that comes first in `Meaning`.
        let cause = meanings
            .map(|(_, meaning)| *meaning)
            .min()
            .map_or(self.usual_cause, |meaning| self.meaning(meaning));
        match (self.should_retry, cause) {
            (Some(false), Cause::Passing | Cause::Busy) => Cause::Other,
            (Some(true), Cause::Rejected | Cause::Other) => Cause::Passing,
            _ => cause,
        }
    }

    /// A phrase does not count where it is only a part of the model's name, such as `thinking`.
    fn says(&self, phrase: &str, model: &str) -> bool {
        let (phrase, model) = (phrase.to_lowercase(), model.to_lowercase());
        match model.contains(&phrase) {
            true => self.words.replace(&model, "").contains(&phrase),
            false => self.words.contains(&phrase),
        }
    }

    fn meaning(&self, meaning: Meaning) -> Cause {
        let is_about_content = matches!(self.status, None | Some(400 | 404 | 422 | 500));
        match meaning {
            Meaning::Credit => Cause::Credit,
            Meaning::Overflow => Cause::Overflow(self.window),
            // A request that is too large for a rate limit has a rate limit's code.
            _ if matches!(self.status, Some(413 | 429)) => self.usual_cause,
            Meaning::BadCall => Cause::BadCall,
            Meaning::Key => Cause::Key,
            Meaning::Busy => Cause::Busy,
            Meaning::Filter => Cause::Other,
            Meaning::Model => Cause::UnknownModel,
            Meaning::Images if is_about_content => Cause::Images,
            Meaning::Reasoning if is_about_content => Cause::Reasoning,
            Meaning::Effort if is_about_content => Cause::Effort,
            Meaning::Passing if self.status.is_none() => Cause::Passing,
            _ => self.usual_cause,
        }
    }
}

fn cause_of_status(status: Option<u64>) -> Cause {
    match status {
        Some(400 | 422) => Cause::Rejected,
        Some(401 | 403) => Cause::Key,
        Some(402) => Cause::Credit,
        Some(404) => Cause::UnknownModel,
        Some(413) => Cause::Overflow(None),
        Some(429 | 529) => Cause::Busy,
        Some(408 | 409 | 500 | 502..=599) => Cause::Passing,
        _ => Cause::Other,
    }
}

fn error_in(json: &Value) -> &Value {
    match [&json["error"], &json["response"]["error"], &json[0]["error"]].into_iter().find(|at| !at.is_null())
    {
        Some(error) => error,
        None => json,
    }
}

fn message_of(error: &Value) -> Option<&str> {
    [&error["message"], &error["Message"], error, &error["detail"]].into_iter().find_map(Value::as_str)
}

fn codes_of(error: &Value) -> String {
    let places =
        [&error["type"], &error["code"], &error["param"], &error["details"], &error["metadata"]["reason"]];
    places.iter().filter(|code| !code.is_null()).map(|code| format!("{code} ")).collect()
}

/// The wait in Google's error model, which is written like `34.5s`.
fn retry_delay(error: &Value) -> Option<Duration> {
    let delay = error["details"].as_array()?.iter().find_map(|detail| detail["retryDelay"].as_str())?;
    Duration::try_from_secs_f64(delay.strip_suffix('s')?.parse().ok()?).ok()
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok();
    let number =
        |name, scale: f64| Duration::try_from_secs_f64(text(name)?.parse::<f64>().ok()? * scale).ok();
    let date = || {
        let time = httpdate::parse_http_date(text("retry-after")?).ok()?;
        Some(time.duration_since(SystemTime::now()).unwrap_or_default())
    };
    number("retry-after-ms", 0.001).or_else(|| number("retry-after", 1.0)).or_else(date)
}
