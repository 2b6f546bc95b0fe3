//! Slow synchronous work, done off Lua's thread.

use std::cell::OnceCell;
use std::sync::mpsc;

use tokio::sync::oneshot;

use crate::error::{Context, Result};

const THREAD_FAILED: &str = "a background thread failed";

/// Runs `work` on a pool of threads. It runs to its end even if nobody waits for it any more.
pub async fn unblock<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.context(THREAD_FAILED)?
}

type Job<S> = Box<dyn FnOnce(&mut S) + Send>;

/// One thread that owns an `S` and does jobs on it in turn. It starts with the first job.
pub struct Worker<S>(OnceCell<mpsc::Sender<Job<S>>>);

impl<S> Default for Worker<S> {
    fn default() -> Self {
        Self(OnceCell::new())
    }
}

impl<S: Default + 'static> Worker<S> {
    pub fn has_started(&self) -> bool {
        self.0.get().is_some()
    }

    /// A job that nobody waits for any more when its turn comes is skipped.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut S) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let jobs = self.0.get_or_init(|| {
            let (jobs, queue) = mpsc::channel::<Job<S>>();
            tokio::task::spawn_blocking(move || {
                let mut state = S::default();
                for job in queue {
                    job(&mut state);
                }
            });
            jobs
        });
        let (sender, outcome) = oneshot::channel();
        let job = move |state: &mut S| {
            if !sender.is_closed() {
                let _ = sender.send(work(state));
            }
        };
        jobs.send(Box::new(job)).context(THREAD_FAILED)?;
        outcome.await.context(THREAD_FAILED)?
    }
}
