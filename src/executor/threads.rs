//! Slow synchronous work, done off Lua's thread.

use std::cell::OnceCell;
use std::sync::mpsc;

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::io::block_sigpipe;
use crate::error::{Context, Result};

/// As much as a main thread has, since a confined child that is forked from a worker runs parsers on it.
const WORKER_STACK: usize = 8 << 20;
const DISK_THREADS: usize = 8;
const THREAD_FAILED: &str = "a background thread failed";

/// Runs `work` on a pool of threads. It runs to its end even if nobody waits for it any more.
pub async fn unblock<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.context(THREAD_FAILED)?
}

/// A few threads for one kind of write. They start when they are needed.
pub struct DiskPool(Option<Runtime>);

impl DiskPool {
    pub fn new() -> Result<Self> {
        let mut builder = Builder::new_current_thread();
        builder.max_blocking_threads(DISK_THREADS).thread_name("selkie-disk").on_thread_start(give_way);
        Ok(Self(Some(builder.build().context("cannot set up threads")?)))
    }

    /// `work` runs to its end whether or not anyone waits for it.
    pub fn spawn<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
        self.0.as_ref().expect("only dropping takes it").spawn_blocking(work)
    }
}

impl Drop for DiskPool {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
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
        let (sender, outcome) = oneshot::channel();
        let job = move |state: &mut S| {
            if !sender.is_closed() {
                let _ = sender.send(work(state));
            }
        };
        self.send(Box::new(job))?;
        outcome.await.context(THREAD_FAILED)?
    }

    /// Has a job done that nobody waits for.
    pub fn start(&self, job: impl FnOnce(&mut S) + Send + 'static) {
        let _ = self.send(Box::new(job));
    }

    fn send(&self, job: Job<S>) -> Result<()> {
        let jobs = match self.0.get() {
            Some(jobs) => jobs,
            None => start_thread().map(|jobs| self.0.get_or_init(|| jobs))?,
        };
        jobs.send(job).context(THREAD_FAILED)
    }
}

fn start_thread<S: Default + 'static>() -> Result<mpsc::Sender<Job<S>>> {
    let ((jobs, queue), io) = (mpsc::channel::<Job<S>>(), Handle::current());
    let serve = move || {
        block_sigpipe();
        let (_inside, mut state) = (io.enter(), S::default());
        for job in queue {
            job(&mut state);
        }
    };
    let thread = std::thread::Builder::new().name("selkie-worker".into()).stack_size(WORKER_STACK);
    thread.spawn(serve).context("cannot start a thread")?;
    Ok(jobs)
}

/// Gives this thread the lowest priority, so that a burst of writes does not keep Lua's thread from its core. Only
/// on Linux does a thread have a priority of its own.
fn give_way() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::nice(19);
}
