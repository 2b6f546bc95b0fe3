//! Batches against each kind of limit, on a simulated clock.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use super::*;

const ITEMS: u64 = 10_000;

#[derive(Debug, Clone, Copy)]
enum Limit {
    Bucket { size: f64 },
    FixedWindow { seconds: f64 },
    SlidingWindow { seconds: f64 },
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Says {
    Nothing,
    RetryAfter,
    Quota,
}

struct Server {
    limit: Limit,
    rate: f64,
    tokens: f64,
    last: f64,
    accepted: VecDeque<f64>,
}

impl Server {
    /// Whether it accepts a request, how many more it would, and the seconds until it has more.
    fn take(&mut self, now: f64) -> (bool, u64, f64) {
        let (seconds, start) = match self.limit {
            Limit::Bucket { size } => {
                self.tokens = (self.tokens + (now - self.last) * self.rate).min(size);
                let accepts = self.tokens >= 1.0;
                (self.last, self.tokens) = (now, self.tokens - f64::from(accepts));
                return (accepts, self.tokens as u64, (1.0 - self.tokens.fract()) / self.rate);
            }
            Limit::FixedWindow { seconds } => (seconds, (now / seconds).floor() * seconds),
            Limit::SlidingWindow { seconds } => (seconds, now - seconds),
        };
        while self.accepted.pop_front_if(|time| *time < start).is_some() {}
        let room = (self.rate * seconds) as usize - self.accepted.len();
        if room > 0 {
            self.accepted.push_back(now);
        }
        let oldest = if let Limit::FixedWindow { .. } = self.limit { start } else { self.accepted[0] };
        (room > 0, room.saturating_sub(1) as u64, oldest + seconds - now)
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Happening {
    Response { ticket: Ticket, is_accepted: bool, remaining: u64, reset: Instant },
    WorkerIsFree,
    Retry,
}

/// The share of the allowed rate that was used, and the share of requests that was refused.
fn run(limit: Limit, rate: f64, says: Says, workers: u64) -> (f64, f64) {
    let (zero, mut random) = (Instant::now(), fastrand::Rng::with_seed(7));
    let mut server = Server { limit, rate, tokens: f64::MAX, last: 0.0, accepted: VecDeque::new() };
    let (mut pace, mut coming, mut waiting, mut done) = (Pace::new(zero), BinaryHeap::new(), workers, 0);
    let (mut now, mut begun, seconds) = (zero, workers, Duration::from_secs_f64);
    while done < ITEMS {
        while waiting > 0 {
            match pace.send(now) {
                Ok(ticket) => {
                    let (is_accepted, remaining, reset) = server.take((now - zero).as_secs_f64());
                    let latency = if is_accepted { 0.02 + random.f64() * 0.1 } else { 0.02 };
                    let response =
                        Happening::Response { ticket, is_accepted, remaining, reset: now + seconds(reset) };
                    coming.push(Reverse((now + seconds(latency), response)));
                    waiting -= 1;
                }
                Err(later) => {
                    if coming.peek().is_none_or(|Reverse((time, _))| *time > later) {
                        coming.push(Reverse((later, Happening::Retry)));
                    }
                    break;
                }
            }
        }
        let Reverse((time, happening)) = coming.pop().expect("something is under way");
        now = time;
        match happening {
            Happening::Retry => {}
            Happening::WorkerIsFree => waiting += 1,
            Happening::Response { ticket, is_accepted, remaining, reset } => {
                if says == Says::Quota {
                    pace.note_quota(ticket, Quota { remaining, reset, limit: None });
                }
                if is_accepted {
                    (done, begun, waiting) = (done + 1, begun + 1, waiting + u64::from(begun < ITEMS));
                    continue;
                }
                let wait = seconds(reset.saturating_duration_since(now).as_secs_f64().ceil().max(1.0));
                pace.note_refusal(ticket, (says != Says::Nothing).then_some(wait), now);
                coming.push(Reverse((
                    now + if says == Says::Nothing { seconds(0.4) } else { wait },
                    Happening::WorkerIsFree,
                )));
            }
        }
    }
    (ITEMS as f64 / (now - zero).as_secs_f64() / rate, pace.refused as f64 / pace.sent as f64)
}

#[test]
fn a_batch_uses_nine_tenths_of_any_limit_and_has_few_requests_refused() {
    let mut misses = Vec::new();
    for rate in [2.0, 20.0, 100.0] {
        let buckets = [f64::max(rate / 20.0, 1.0), rate, rate * 60.0].map(|size| Limit::Bucket { size });
        let windows =
            [1.0, 60.0].map(|seconds| [Limit::FixedWindow { seconds }, Limit::SlidingWindow { seconds }]);
        for limit in buckets.into_iter().chain(windows.into_iter().flatten()) {
            for says in [Says::Nothing, Says::RetryAfter, Says::Quota] {
                // The first burst is sent before anything is known, and with many workers most of it is refused.
                for (workers, most_refused) in [(16, 0.05), (64, 0.05), (200, 0.1)] {
                    let (used, refused) = run(limit, rate, says, workers);
                    if used < 0.9 || refused >= most_refused {
                        misses.push(format!(
                            "{limit:?} {rate}/s {says:?} {workers}: used {used:.2}, refused {refused:.3}"
                        ));
                    }
                }
            }
        }
    }
    assert!(misses.is_empty(), "{}", misses.join("\n"));
}
