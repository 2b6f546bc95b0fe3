//! Changes to files, done off Lua's thread. Those of one file are done in the order in which they were asked for.

use std::collections::{HashMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::{Notify, oneshot};

use crate::error::{Context, Result};
use crate::executor::{DiskPool, locked, wait_until};

/// Makes a change, and gives the function that reports its outcome.
type Change = Box<dyn FnOnce() -> Box<dyn FnOnce()> + Send>;

pub struct ChangeQueue {
    shared: Arc<Shared>,
    pool: DiskPool,
}

#[derive(Default)]
struct Shared {
    /// A file has an entry for as long as a change of it is under way.
    waiting: Mutex<HashMap<PathBuf, VecDeque<Change>>>,
    emptied: Notify,
}

impl ChangeQueue {
    pub fn new() -> Result<Self> {
        Ok(Self { shared: Arc::default(), pool: DiskPool::new()? })
    }

    /// Once it has been queued, the change is made even if nobody waits for it any more.
    pub async fn run<T: Send + 'static>(
        &self,
        path: PathBuf,
        change: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (sender, outcome) = oneshot::channel();
        self.push(
            path,
            Box::new(|| {
                let done = change();
                Box::new(|| drop(sender.send(done)))
            }),
        );
        outcome.await.context("the change failed")?
    }

    pub fn is_busy(&self, path: &Path) -> bool {
        self.shared.waiting().contains_key(path)
    }

    /// Waits until the file has no change under way. If it has none now, no other task runs.
    pub async fn idle(&self, path: &Path) {
        wait_until(&self.shared.emptied, || !self.is_busy(path)).await;
    }

    pub async fn all_idle(&self) {
        wait_until(&self.shared.emptied, || self.shared.waiting().is_empty()).await;
    }

    fn push(&self, path: PathBuf, change: Change) {
        let mut waiting = self.shared.waiting();
        if let Some(queue) = waiting.get_mut(&path) {
            return queue.push_back(change);
        }
        waiting.insert(path.clone(), VecDeque::new());
        drop(waiting);
        let shared = self.shared.clone();
        self.pool.spawn(move || shared.work_through(&path, change));
    }
}

impl Shared {
    fn work_through(&self, path: &Path, first: Change) {
        let mut next = Some(first);
        while let Some(change) = next {
            let report = catch_unwind(AssertUnwindSafe(change));
            next = self.take_next(path);
            if let Ok(report) = report {
                report();
            }
        }
        self.emptied.notify_waiters();
    }

    fn take_next(&self, path: &Path) -> Option<Change> {
        let mut waiting = self.waiting();
        let next = waiting.get_mut(path)?.pop_front();
        if next.is_none() {
            waiting.remove(path);
        }
        next
    }

    fn waiting(&self) -> MutexGuard<'_, HashMap<PathBuf, VecDeque<Change>>> {
        locked(&self.waiting)
    }
}
