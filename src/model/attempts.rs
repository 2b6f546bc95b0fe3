//! Sends a request at the provider's pace, and tries again when that can help.

use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use reqwest::{Client, RequestBuilder, Url};
use tokio::time::sleep;

use super::client::stream_reply;
use super::limiter::{Limiter, Verdict};
use super::quota::Quota;
use super::{Assistant, Cause, Delta, Failure, Model, retry};

/// Under a rate limit, a request is reported only when it has been refused more often than this.
const QUIET_REFUSALS: u32 = 3;

pub enum Progress {
    Delta(Delta),
    Retry { attempt: u32, delay: Duration, reason: String },
}

/// The way to one model.
pub struct Route<'a> {
    pub client: Client,
    pub limiter: Rc<Limiter>,
    pub model: &'a Model,
}

impl Route<'_> {
    pub async fn complete(&self, body: Bytes, report: impl AsyncFn(Progress)) -> Result<Assistant, Failure> {
        let model = self.model;
        let attempt = async |request, quota: &mut _| stream_reply(request, model, quota, &report).await;
        let mut reply = self.persist(&model.url, body, attempt, &report).await?;
        reply.model.clone_from(&model.id);
        // Some servers say that a reply is complete when it has reached the limit.
        reply.cut |= model.provider.max_tokens == Some(reply.usage.output_tokens);
        reply.usage.cost = reply.usage.cost.or(model.cost(&reply.usage));
        Ok(reply)
    }

    /// `attempt_once` sends the request, and fills in the quota if the response has one.
    pub(super) async fn persist<T>(
        &self,
        url: &Url,
        body: Bytes,
        attempt_once: impl AsyncFn(RequestBuilder, &mut Option<Quota>) -> Result<T, Failure>,
        report: &impl AsyncFn(Progress),
    ) -> Result<T, Failure> {
        let (model, _active) = (self.model, self.limiter.enter());
        let (mut attempt, mut has_new_key) = (0, false);
        loop {
            let no_request = |error| Failure::new(Cause::Other, format!("{}: {error}", model.id));
            let key = model.key.get().await.map_err(no_request)?;
            let headers = model.headers(key.as_deref()).map_err(no_request)?;
            let request = self.client.post(url.clone()).headers(headers).body(body.clone());
            let (ticket, mut quota) = (self.limiter.admit().await, None);
            let outcome = attempt_once(request, &mut quota).await;
            let outcome = outcome.map_err(|failure| failure.interpreted(model, key.as_deref()));
            let verdict = self.limiter.note(ticket, quota, outcome.as_ref().err());
            let Err(failure) = outcome else { return outcome };
            if failure.cause == Cause::Key && model.key.expire(key.as_ref()) && !has_new_key {
                has_new_key = true;
                continue;
            }
            let delay = retry::delay(&failure, attempt, model.provider.retries);
            let Some(delay) = delay.filter(|_| verdict != Verdict::GiveUp) else {
                return Err(failure.with_advice(model));
            };
            attempt += 1;
            // The waits for a server that is down are too short to notice, and it deserves one message, not three.
            let is_quiet = failure.cause == Cause::Unreachable
                || verdict == Verdict::RetryQuietly && attempt <= QUIET_REFUSALS;
            if !is_quiet {
                report(Progress::Retry { attempt, delay, reason: failure.message }).await;
            }
            sleep(delay).await;
        }
    }
}
