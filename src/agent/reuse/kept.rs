//! The model's answers during a checkpointed map, kept by request until the work is done.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::outline::Request;
use crate::error::Result;
use crate::model::Assistant;
use crate::session::Varies;
use crate::store::{self, Store};
use crate::text::digest;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Answer {
    version: u32,
    /// The item that it was asked for, and the script that asked, as digests.
    item: String,
    script: String,
    reply: Assistant,
}

pub struct KeptAnswers {
    /// Where they are in the store.
    pub space: String,
    script: String,
    /// By request, each with its key in the store. An answer serves one request, so that samples stay different.
    unused: RefCell<HashMap<String, Vec<(String, Answer)>>>,
    store: Rc<Store>,
}

/// In scope while a map with a checkpoint works on its items, one after another.
pub struct Worker {
    answers: Rc<KeptAnswers>,
    attempt: RefCell<Attempt>,
}

/// One run of one item.
#[derive(Default)]
struct Attempt {
    item: String,
    /// The keys of the answers that it has reused.
    reused: Vec<String>,
    /// Whether it has asked the model, or reused what another version of the script asked.
    differs: bool,
}

impl KeptAnswers {
    /// The answers of `finished` items are spent.
    pub async fn open(
        store: Rc<Store>,
        space: String,
        script: String,
        finished: &HashSet<&str>,
    ) -> Result<Self> {
        let mut unused = HashMap::<String, Vec<_>>::new();
        for (key, answer) in store.list::<Answer>(store::key(&space, "")).await? {
            if answer.version == VERSION && !finished.contains(answer.item.as_str()) {
                unused
                    .entry(key.split(' ').next().unwrap_or_default().into())
                    .or_default()
                    .push((key, answer));
            }
        }
        Ok(Self { space, script, unused: unused.into(), store })
    }

    pub fn unused(&self) -> usize {
        self.unused.borrow().values().map(Vec::len).sum()
    }
}

impl Worker {
    pub fn new(answers: Rc<KeptAnswers>) -> Self {
        Self { answers, attempt: RefCell::default() }
    }

    pub fn begin(&self, item: String) {
        self.attempt.replace(Attempt { item, ..Attempt::default() });
    }

    pub fn digest_of(request: &Request) -> String {
        let outline = request.outline(Varies::Run, |text| text);
        let all = json!([outline.after, outline.text, request.prefix.tools, request.model.provider.body]);
        digest(all.to_string().as_bytes())
    }

    /// A kept answer to the request with this digest, which now costs nothing.
    pub async fn take(&self, request: &str) -> Result<Option<Assistant>> {
        let item = self.attempt.borrow().item.clone();
        let found = self.answers.unused.borrow_mut().get_mut(request).and_then(|answers| {
            let own = answers.iter().rposition(|(_, answer)| answer.item == item);
            Some(answers.remove(own.or(answers.len().checked_sub(1))?))
        });
        let Some((key, mut answer)) = found else {
            self.attempt.borrow_mut().differs = true;
            return Ok(None);
        };
        let is_same_script = answer.script == self.answers.script;
        self.attempt.borrow_mut().differs |= !is_same_script;
        self.attempt.borrow_mut().reused.push(key.clone());
        if answer.item != item || !is_same_script {
            self.store(&key, &answer.reply).await?;
        }
        answer.reply.usage.cost = answer.reply.usage.cost.map(|_| 0.0);
        Ok(Some(answer.reply))
    }

    pub async fn keep(&self, request: &str, reply: &Assistant) -> Result<()> {
        self.store(&format!("{request} {:016x}", fastrand::u64(..)), reply).await
    }

    /// For an item that has failed. If it only repeated an earlier run, its answers may be the cause, and it could never
    /// succeed with them. They are then forgotten, and this returns true.
    pub async fn forget_if_repeated(&self) -> Result<bool> {
        let Attempt { reused, differs, .. } = self.attempt.take();
        if differs || reused.is_empty() {
            return Ok(false);
        }
        for key in reused {
            self.answers.store.delete(store::key(&self.answers.space, &key)).await?;
        }
        Ok(true)
    }

    async fn store(&self, key: &str, reply: &Assistant) -> Result<()> {
        let KeptAnswers { space, script, store, .. } = &*self.answers;
        let item = self.attempt.borrow().item.clone();
        let answer = Answer { version: VERSION, item, script: script.clone(), reply: reply.clone() };
        store.set(store::key(space, key), &answer).await
    }
}
