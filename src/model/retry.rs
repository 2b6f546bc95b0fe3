//! Whether a failed request is sent again, and after how long.

use std::time::Duration;

use super::{Cause, Failure};

const RETRIES_UNREACHABLE: u32 = 2;
const RETRIES_PASSING: u32 = 4;
/// With these the waits add up to more than 100 seconds, which outlasts a limit that is counted by the minute.
const RETRIES_BUSY: u32 = 10;
const FIRST_DELAY: Duration = Duration::from_millis(400);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// A server that asks for more than this has a limit that is not worth waiting for.
pub const MAX_ASKED: Duration = Duration::from_secs(120);

/// The wait before the next try, after `retries` of them, unless there is to be none. `limit` is the provider's own.
pub fn delay(failure: &Failure, retries: u32, limit: Option<u32>) -> Option<Duration> {
    let usual_limit = match failure.cause {
        Cause::Unreachable => RETRIES_UNREACHABLE,
        Cause::Passing => RETRIES_PASSING,
        Cause::Busy => RETRIES_BUSY,
        _ => return None,
    };
    if retries >= limit.unwrap_or(usual_limit) {
        return None;
    }
    let doubled = FIRST_DELAY.saturating_mul(2u32.saturating_pow(retries));
    let backoff = doubled.min(MAX_BACKOFF).mul_f64(1.0 - fastrand::f64() / 4.0);
    match failure.wait() {
        None => Some(backoff),
        Some(asked) if asked > MAX_ASKED => None,
        Some(asked) if retries < RETRIES_PASSING => Some(asked),
        // The server's short waits have not been enough.
        Some(asked) => Some(asked.max(backoff)),
    }
}
