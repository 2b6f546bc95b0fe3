//! What went wrong with a request, and whether trying again can help.

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::error::Error;
use crate::text;

/// How servers word it when a request does not fit the context window.
const OVERFLOW: [&str; 9] = [
    "exceed_context_size",
    "context_length_exceeded",
    "maximum context length",
    "context window",
    "context size",
    "context limit",
    "prompt is too long",
    "request_too_large",
    "exceeds the maximum number of tokens",
];
/// How servers word it when they take no images.
const IMAGES: [&str; 3] = ["image", "multimodal", "vision"];
/// The types and codes of errors inside a 200 that pass by themselves.
const PASSING: [&str; 5] = ["overloaded", "rate_limit", "server_error", "api_error", "timeout"];

#[derive(Debug, Clone, PartialEq)]
pub struct Failure {
    pub cause: Cause,
    pub message: String,
    /// Whether the server's words may mean that it takes no images.
    pub is_about_images: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Cause {
    Unreachable,
    /// Likely to pass, perhaps after the time that the server asked for.
    Passing(Option<Duration>),
    /// The request does not fit the window, whose size the server may have told.
    Overflow(Option<u64>),
    /// The server did not accept the request's content.
    Rejected,
    Other,
}

impl Failure {
    pub(super) fn new(cause: Cause, message: impl Into<String>) -> Self {
        Self { cause, message: message.into(), is_about_images: false }
    }

    pub(super) fn passing(message: impl Into<String>) -> Self {
        Self::new(Cause::Passing(None), message)
    }

    pub(super) fn from_response(status: u16, headers: &HeaderMap, body: &[u8]) -> Self {
        let failure = Self::from_body(Some(status), body);
        let cause = match (headers.get("x-should-retry").map(|advice| advice == "true"), failure.cause) {
            (Some(false), Cause::Passing(_)) => Cause::Other,
            (_, Cause::Passing(_)) | (Some(true), Cause::Rejected | Cause::Other) => {
                Cause::Passing(retry_after(headers))
            }
            _ => failure.cause,
        };
        Self { cause, ..failure }
    }

    /// Reads an error that came inside a 200.
    pub(super) fn from_event(event: &[u8]) -> Self {
        Self::from_body(None, event)
    }

    fn from_body(status: Option<u16>, body: &[u8]) -> Self {
        let raw = String::from_utf8_lossy(body);
        let json: Value = serde_json::from_slice(body).unwrap_or_default();
        let places = [&json["error"], &json["response"]["error"], &json[0]["error"], &json];
        let error = places.into_iter().find(|place| !place.is_null()).unwrap_or(&json);
        let said =
            [&error["message"], error, &error["detail"]].into_iter().find_map(Value::as_str).unwrap_or(&raw);
        let kind = format!("{} {}", error["type"], error["code"]);
        let words = format!("{kind} {said}").to_lowercase();
        let cause = match status.map(u64::from).or(error["code"].as_u64()) {
            code if code != Some(429) && OVERFLOW.iter().any(|sign| words.contains(sign)) => {
                Cause::Overflow(error["n_ctx"].as_u64())
            }
            Some(413) => Cause::Overflow(None),
            _ if kind.contains("insufficient_quota") => Cause::Other,
            Some(408 | 409 | 429 | 500 | 502..=599) => Cause::Passing(None),
            Some(400 | 422) => Cause::Rejected,
            None if PASSING.iter().any(|sign| kind.contains(sign)) => Cause::Passing(None),
            _ => Cause::Other,
        };
        let said = text::one_line(&text::clip(said, 1000));
        let message = match status {
            Some(status @ (401 | 403)) => format!("HTTP {status}: {said} (check the API key)"),
            Some(404) => format!("HTTP 404: {said} (check the model's name and the base URL)"),
            Some(status) => format!("HTTP {status}: {said}"),
            None => said,
        };
        Self { cause, message, is_about_images: IMAGES.iter().any(|sign| words.contains(sign)) }
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        Self::passing(format!("the server sent an event that cannot be read: {error}"))
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure.message)
    }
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
