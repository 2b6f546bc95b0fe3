//! Notices a model that goes round in circles.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use serde_json::json;

use crate::capability::ToolResult;
use crate::error::{Result, fail};
use crate::model::ToolCall;
use crate::text;

/// In how many replies one call may fail, with no success in between, before the turn is stopped.
const MAX_FAILURES: u32 = 5;
/// After how many replies in a row that bring nothing new the model is told so, and after how many it is stopped.
const NUDGE_AT: u32 = 3;
const STOP_AT: u32 = 10;
/// A call that takes this long is waiting for something, and may rightly be made again.
const WAITING: Duration = Duration::from_secs(5);
const LONG: usize = 1000;

const SAME: &str = "[The same as the result of this call above.]";
const NUDGE: &str = "You have made these calls before and got the same results. Repeating them will not help: \
    do something else, or give your answer. To wait for something, sleep in the command.";

/// The calls of one turn.
#[derive(Default)]
pub struct Repeats {
    /// How often each call has failed since the last success.
    failures: HashMap<String, u32>,
    failed_in_this_reply: HashSet<String>,
    /// A hash of each call with its result.
    seen: HashSet<u64>,
    seen_in_this_reply: HashSet<u64>,
    compactions: usize,
    reply_brought_news: bool,
    replies_without_news: u32,
    last_call: String,
}

impl Repeats {
    /// After a compaction the model may rightly ask again for what it has lost.
    pub fn begin_reply(&mut self, compactions: usize) {
        if std::mem::replace(&mut self.compactions, compactions) != compactions {
            self.seen.clear();
        }
        self.seen_in_this_reply.clear();
        self.failed_in_this_reply.clear();
    }

    /// A long result that the same call has just given in the same reply is replaced by a few words.
    pub fn note(&mut self, call: &ToolCall, result: &mut ToolResult, took: Duration) {
        self.last_call = format!("{} {}", call.name, json!(call.args));
        let mut hasher = DefaultHasher::new();
        (&self.last_call, &result.output, &result.error).hash(&mut hasher);
        result.images.iter().for_each(|image| image.data.hash(&mut hasher));
        let is_new = self.seen.insert(hasher.finish());
        self.reply_brought_news |= is_new || took >= WAITING;
        if !self.seen_in_this_reply.insert(hasher.finish()) && result.output.len() > LONG {
            result.output = SAME.into();
        }

        if result.success {
            self.failures.clear();
        } else if self.failed_in_this_reply.insert(self.last_call.clone()) {
            *self.failures.entry(self.last_call.clone()).or_default() += 1;
        }
    }

    /// Once all calls of a reply are noted: what to tell the model, if anything, or the error that stops the turn.
    pub fn end_reply(&mut self) -> Result<Option<&'static str>> {
        if let Some((call, count)) = self.failures.iter().find(|(_, count)| **count >= MAX_FAILURES) {
            fail!("stopped: the model made the same failing call {count} times: {}", text::clip(call, 200));
        }
        let brought_news = std::mem::take(&mut self.reply_brought_news);
        self.replies_without_news = if brought_news { 0 } else { self.replies_without_news + 1 };
        match self.replies_without_news {
            NUDGE_AT => Ok(Some(NUDGE)),
            STOP_AT => fail!(
                "stopped: the model kept repeating calls that gave the same results, the last being {}",
                text::clip(&self.last_call, 200)
            ),
            _ => Ok(None),
        }
    }
}
