//! Learns how fast a provider takes requests. It is told the time, and never waits.
//!
//! Each refusal marks a moment at which the server had nothing to spare, so the requests accepted between two
//! refusals measure its rate. The pace goes just below that, and then creeps up until the next refusal.

use std::time::Duration;

use tokio::time::Instant;

use super::quota::Quota;

/// The share of a measured rate at which sending goes on.
const MARGIN: f64 = 0.97;
/// A few refusals show that the rate is only just too high, and each cuts it to this share.
const STEP_BACK: f64 = 0.93;
const MAX_STEPS_BACK: u32 = 2;
/// The rate grows by a share with each request.
const MIN_GROWTH: f64 = 0.001;
const MAX_GROWTH: f64 = 0.1;
const MIN_RATE: f64 = 1.0 / 60.0;
/// After each run of this many requests without a refusal, the growth doubles: the limit may have been lifted.
const LONG_RUN: u64 = 100;
/// Servers give waits in whole seconds, so one that is shorter than this says little.
const TELLING_WAIT: Duration = Duration::from_secs(2);
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(5);
const MAX_PROBE_TIME: Duration = Duration::from_millis(250);
/// Many quotas fill up bit by bit before their reset, so one request goes out after this long to see.
const MAX_QUOTA_WAIT: Duration = Duration::from_secs(2);
/// A sender that was woken late may catch up by this much.
const SLACK: Duration = Duration::from_millis(5);

/// Requests are numbered as they are sent.
pub type Ticket = u64;

pub struct Pace {
    sent: Ticket,
    refused: u64,
    /// Nothing is sent before this.
    next: Instant,
    last_sent: Instant,
    /// Where the present measurement began.
    start: Mark,
    /// What refusals have taught, if there have been any.
    learned: Option<Learned>,
    /// The latest quota, with the request that it came back for.
    quota: Option<(Ticket, Quota)>,
    /// The latest request that went beyond the quota, to see whether that fills up before its reset.
    trial: Option<Ticket>,
    /// Such a request has been refused.
    fills_only_at_reset: bool,
}

#[derive(Clone, Copy)]
struct Mark {
    at: Instant,
    accepted: u64,
}

struct Learned {
    /// Requests a second.
    rate: f64,
    growth: f64,
    /// The rate at which the last refusal came, if it came at one.
    refused_rate: Option<f64>,
    /// How many requests have been refused since, with that one.
    refusals: u32,
    /// Where the measurement ended.
    end: Mark,
    /// The first request that was sent in the knowledge of that refusal.
    first_after: Ticket,
    pause: Duration,
}

impl Pace {
    pub fn new(now: Instant) -> Self {
        let start = Mark { at: now, accepted: 0 };
        Self {
            sent: 0,
            refused: 0,
            next: now,
            last_sent: now,
            start,
            learned: None,
            quota: None,
            trial: None,
            fills_only_at_reset: false,
        }
    }

    pub fn has_learned(&self) -> bool {
        self.learned.is_some()
    }

    pub fn last_sent(&self) -> Instant {
        self.last_sent
    }

    /// Counts a request as sent, or says when to ask again.
    pub fn send(&mut self, now: Instant) -> Result<Ticket, Instant> {
        if now < self.next {
            return Err(self.next);
        } else if let Some(until) = self.quota_wait(now) {
            return Err(until);
        }
        let accepted = self.accepted();
        if let Some(learned) = &mut self.learned {
            match self.sent - learned.first_after {
                // By now the refusals of the requests that were under way have come in too.
                0 => learned.measure(self.start, accepted),
                run if run.is_multiple_of(LONG_RUN) => {
                    learned.growth = (learned.growth * 2.0).min(MAX_GROWTH)
                }
                _ => {}
            }
            // In a dry spell one request finds out whether it is over, before the others follow.
            let is_probe = self.sent == learned.first_after && learned.pause > learned.interval() * 4;
            let probe_time = if is_probe { (learned.pause / 4).min(MAX_PROBE_TIME) } else { Duration::ZERO };
            self.next = self.next.max(now - SLACK) + learned.interval().max(probe_time);
            learned.rate *= 1.0 + learned.growth;
        }
        self.last_sent = now;
        self.sent += 1;
        Ok(self.sent - 1)
    }

    pub fn note_quota(&mut self, ticket: Ticket, quota: Quota) {
        if self.quota.is_none_or(|(earlier, _)| earlier <= ticket) {
            self.quota = Some((ticket, quota));
        }
    }

    /// For a refusal that teaches no rate.
    pub fn count_refusal(&mut self) {
        self.refused += 1;
    }

    /// `wait` is what the server asked for.
    pub fn note_refusal(&mut self, ticket: Ticket, wait: Option<Duration>, now: Instant) {
        self.refused += 1;
        if self.trial == Some(ticket) {
            self.fills_only_at_reset = true;
            return;
        }
        let (accepted, first_after) = (self.accepted(), self.sent);
        let Some(learned) = &mut self.learned else {
            let pause = wait.filter(|wait| !wait.is_zero()).unwrap_or(FIRST_PAUSE);
            let end = Mark { at: now + pause, accepted };
            self.learned = Some(Learned {
                rate: 1.0,
                growth: MAX_GROWTH,
                refused_rate: None,
                refusals: 1,
                end,
                first_after,
                pause,
            });
            self.next = end.at;
            return;
        };
        learned.refusals = if ticket > learned.first_after { 1 } else { learned.refusals + 1 };
        if ticket < learned.first_after {
            return;
        } else if ticket == learned.first_after {
            // Nothing was accepted in between, so this is still the same dry spell.
            learned.pause = (learned.pause * 2).max(learned.interval()).min(MAX_PAUSE);
        } else {
            // The first measurement has the burst that the server allows in it, and a short one has too much chance.
            if learned.refused_rate.is_none() || accepted >= learned.end.accepted + LONG_RUN {
                self.start = learned.end;
            }
            (learned.refused_rate, learned.pause) = (Some(learned.rate), learned.interval());
        }
        let asked = wait.filter(|wait| *wait >= TELLING_WAIT);
        (learned.end, learned.first_after) =
            (Mark { at: now + asked.unwrap_or_default(), accepted }, first_after);
        self.next = now + asked.unwrap_or(learned.pause.min(MAX_PAUSE));
    }

    /// Those that are under way count too, since a refusal comes at once.
    fn accepted(&self) -> u64 {
        self.sent.saturating_sub(self.refused)
    }

    fn quota_wait(&mut self, now: Instant) -> Option<Instant> {
        // Together with a pace, a reset that is rounded up would waste part of each window.
        let (ticket, quota) = self.quota.filter(|_| self.learned.is_none())?;
        if now >= quota.reset {
            let renewed = |limit| Quota { remaining: limit, reset: now + MAX_QUOTA_WAIT, limit: None };
            self.quota = quota.limit.map(|limit| (self.sent.saturating_sub(1), renewed(limit)));
            return None;
        }
        if self.sent <= ticket.saturating_add(quota.remaining) {
            return None;
        }
        let trial_at = self.last_sent + MAX_QUOTA_WAIT;
        if self.fills_only_at_reset {
            Some(quota.reset)
        } else if now < trial_at {
            Some(quota.reset.min(trial_at))
        } else {
            self.trial = Some(self.sent);
            None
        }
    }
}

impl Learned {
    fn interval(&self) -> Duration {
        Duration::from_secs_f64(1.0 / self.rate)
    }

    fn measure(&mut self, start: Mark, accepted: u64) {
        self.end.accepted = accepted;
        let seconds = self.end.at.saturating_duration_since(start.at).as_secs_f64().max(1e-3);
        let count = accepted.saturating_sub(start.accepted).max(1) as f64;
        let measured = count / seconds * MARGIN;
        let rate = match self.refused_rate {
            Some(refused) => {
                let stepped_back = refused * STEP_BACK.powi(self.refusals as i32);
                if self.refusals <= MAX_STEPS_BACK { stepped_back } else { measured.min(refused * STEP_BACK) }
            }
            None => measured,
        };
        self.rate = rate.max(MIN_RATE);
        // A first measurement from few requests may be far too low.
        let is_first = self.refused_rate.is_none();
        self.growth = if is_first { (MAX_GROWTH / count).max(MIN_GROWTH) } else { MIN_GROWTH };
    }
}

#[cfg(test)]
mod tests;
