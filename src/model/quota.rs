//! What a response's rate-limit headers say of the requests that are left.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use reqwest::header::HeaderMap;
use tokio::time::Instant;

/// The names that providers use, with `{}` for `remaining`, `reset` and `limit`.
const FORMS: [&str; 4] =
    ["x-ratelimit-{}-requests", "anthropic-ratelimit-requests-{}", "x-ratelimit-{}", "ratelimit-{}"];

#[derive(Debug, Clone, Copy)]
pub struct Quota {
    pub remaining: u64,
    pub reset: Instant,
    /// How many there are after the reset.
    pub limit: Option<u64>,
}

impl Quota {
    pub fn read(headers: &HeaderMap) -> Option<Self> {
        FORMS.iter().find_map(|form| {
            let field = |name| Some(headers.get(form.replace("{}", name))?.to_str().ok()?.trim());
            Some(Self {
                remaining: field("remaining")?.parse().ok()?,
                reset: Instant::now().checked_add(time_until(field("reset")?)?)?,
                limit: field("limit").and_then(|limit| limit.parse().ok()),
            })
        })
    }
}

/// A reset is given in seconds, as a span such as `6m0s`, as a date, or in seconds or milliseconds since 1970.
fn time_until(reset: &str) -> Option<Duration> {
    let now = Timestamp::now().as_duration().as_secs_f64();
    let seconds = match reset.parse::<f64>() {
        Ok(number) if number > 1e12 => number / 1e3 - now,
        Ok(number) if number > 1e9 => number - now,
        Ok(number) => number,
        Err(_) => match reset.parse::<Timestamp>() {
            Ok(time) => time.as_duration().as_secs_f64() - now,
            Err(_) => reset.parse::<SignedDuration>().ok()?.as_secs_f64(),
        },
    };
    Duration::try_from_secs_f64(seconds.max(0.0)).ok()
}
