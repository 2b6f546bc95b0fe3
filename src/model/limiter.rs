//! Makes all requests to one provider share its rate limit.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

use super::pace::{Pace, Ticket};
use super::quota::Quota;
use super::retry::MAX_ASKED;
use super::{Failure, Provider};
use crate::executor::OnDrop;

/// After this long without a request, what was learned is forgotten.
const MEMORY: Duration = Duration::from_secs(60);
/// A provider that has accepted nothing for this long is not limiting the rate, but refusing.
const PATIENCE: Duration = Duration::from_secs(300);
/// A wait is cut into pieces of this length, since a response may shorten it.
const RECHECK: Duration = Duration::from_millis(100);

/// One limiter for each provider.
#[derive(Default)]
pub struct Limiters(RefCell<HashMap<(String, String), Rc<Limiter>>>);

pub struct Limiter {
    pace: RefCell<Pace>,
    /// Requests go out in the order in which they came.
    queue: Mutex<()>,
    /// The requests that are waiting, under way, or about to be tried again.
    active: Cell<usize>,
    refusing_since: Cell<Option<Instant>>,
}

/// What a refused request should do.
#[derive(PartialEq)]
pub enum Verdict {
    Retry,
    /// Such refusals are how the rate is followed, so there is nothing to report.
    RetryQuietly,
    GiveUp,
}

impl Limiters {
    pub fn of(&self, provider: &Provider) -> Rc<Limiter> {
        let new = || Limiter {
            pace: Pace::new(Instant::now()).into(),
            queue: Mutex::default(),
            active: Cell::default(),
            refusing_since: Cell::default(),
        };
        let key = (provider.name.clone(), provider.base_url.clone());
        self.0.borrow_mut().entry(key).or_insert_with(|| new().into()).clone()
    }
}

impl Limiter {
    /// Counts a request as active, through all its attempts, until the guard is dropped.
    pub(super) fn enter(&self) -> impl Drop {
        if self.active.get() == 0 && self.pace.borrow().last_sent().elapsed() > MEMORY {
            self.pace.replace(Pace::new(Instant::now()));
            self.refusing_since.take();
        }
        self.active.update(|count| count + 1);
        OnDrop(|| self.active.update(|count| count - 1))
    }

    /// Waits until an attempt may go out.
    pub(super) async fn admit(&self) -> Ticket {
        let _first = self.queue.lock().await;
        loop {
            let outcome = self.pace.borrow_mut().send(Instant::now());
            match outcome {
                Ok(ticket) => return ticket,
                Err(later) => sleep_until(later.min(Instant::now() + RECHECK)).await,
            }
        }
    }

    /// Learns from how an attempt has ended.
    pub(super) fn note(&self, ticket: Ticket, quota: Option<Quota>, failure: Option<&Failure>) -> Verdict {
        let (mut pace, now) = (self.pace.borrow_mut(), Instant::now());
        // A request that is alone has its own retries, and a person may be waiting for it.
        let is_alone = self.active.get() == 1 && !pace.has_learned();
        if let Some(quota) = quota.filter(|_| !is_alone) {
            pace.note_quota(ticket, quota);
        }
        let Some(refusal) = failure.filter(|failure| failure.is_rate_limit()) else {
            self.refusing_since.take();
            return Verdict::Retry;
        };
        if is_alone || refusal.wait().is_some_and(|wait| wait > MAX_ASKED) {
            pace.count_refusal();
            return Verdict::Retry;
        }
        let is_news = !pace.has_learned();
        pace.note_refusal(ticket, refusal.wait(), now);
        let since = self.refusing_since.get().unwrap_or(now);
        self.refusing_since.set(Some(since));
        if now - since > PATIENCE {
            Verdict::GiveUp
        } else if is_news {
            Verdict::Retry
        } else {
            Verdict::RetryQuietly
        }
    }
}
