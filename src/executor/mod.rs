//! Runs futures on the thread that owns the Lua state.
//!
//! They are polled outside tokio's runtime, so the thread can block inside one. Lua needs that wherever it
//! cannot yield.

mod doorbell;
mod io;
mod scheduler;
mod scope;
mod sync;
mod threads;

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use futures_lite::future::{block_on, or, yield_now};
use tokio::runtime::Handle;
use tokio::sync::{Notify, oneshot};

use crate::error::{Error, Result};
use io::Io;
use scheduler::{Scheduler, TaskId};
pub use scope::{Exclusive, Scope};
pub use sync::{locked, wait_until};
pub use threads::{DiskPool, Worker, unblock};

/// While Lua is blocked, other tasks run on top of its stack and may block too. Past this depth, only those run that
/// a blocked call may be waiting for, and those that the latest blocked call has led to.
const MAX_NESTED_BLOCKS: usize = 8;
/// Even the shortest sleep lets other tasks run, and does not spin.
const MIN_SLEEP: Duration = Duration::from_micros(500);
/// A poll begins no task after this long, so that it fits in a frame.
const POLL_TIME: Duration = Duration::from_millis(2);
/// Ten years, which the clock can still add.
const MAX_SLEEP: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

pub struct Executor {
    scheduler: Rc<Scheduler>,
    scope: Rc<RefCell<Scope>>,
    /// How many calls Lua is blocked in, one on top of another.
    blocks: Cell<usize>,
    /// Ends every wait that is under way.
    pub interrupt: Arc<Notify>,
    io: Io,
}

/// Gives the task's outcome. Dropping it cancels the task.
#[must_use]
pub struct Task<T> {
    id: TaskId,
    scheduler: Rc<Scheduler>,
    outcome: oneshot::Receiver<Result<T>>,
}

impl Executor {
    pub fn new() -> Result<Self> {
        Ok(Self {
            scheduler: Rc::default(),
            scope: Rc::default(),
            blocks: Cell::new(0),
            interrupt: Arc::default(),
            io: Io::new()?,
        })
    }

    pub fn io(&self) -> &Handle {
        &self.io.handle
    }

    /// The scope of the code that is running now.
    pub fn scope(&self) -> Scope {
        self.scope.borrow().clone()
    }

    /// Makes `scope` the current one whenever `work` is being polled.
    pub fn in_scope<F: Future>(&self, mut scope: Scope, work: F) -> impl Future<Output = F::Output> + use<F> {
        let (current, mut work) = (self.scope.clone(), Box::pin(work));
        poll_fn(move |context| {
            std::mem::swap(&mut *current.borrow_mut(), &mut scope);
            let progress = work.as_mut().poll(context);
            std::mem::swap(&mut *current.borrow_mut(), &mut scope);
            progress
        })
    }

    /// Runs `work` beside everything else, until it ends or Selkie closes.
    pub fn spawn(&self, work: impl Future<Output = ()> + 'static) {
        self.add(work, false).1.wake();
    }

    /// Like [`spawn`](Self::spawn), but `work` runs up to its first wait before this returns.
    pub fn spawn_now(&self, work: impl Future<Output = ()> + 'static) {
        self.run_now(self.add(work, self.scheduler.is_running_awaited()).0);
    }

    /// Runs `work` as a part of the running task that goes on even if that one blocks, for as long as the
    /// [`Task`] is kept.
    pub fn start<T: 'static>(&self, work: impl Future<Output = Result<T>> + 'static) -> Task<T> {
        self.start_as(self.scheduler.is_running_awaited(), work)
    }

    /// Like [`start`](Self::start). `is_awaited` says whether the task must run however many calls are blocked. That
    /// suits work that anyone may come to wait for, and not one of thousands that may all block.
    pub fn start_as<T: 'static>(
        &self,
        is_awaited: bool,
        work: impl Future<Output = Result<T>> + 'static,
    ) -> Task<T> {
        let (task, waker) = self.add_owned(work, is_awaited);
        waker.wake();
        task
    }

    /// A task that wakes from this goes before the others.
    pub async fn sleep(&self, duration: Duration) {
        let deadline = Instant::now() + duration.clamp(MIN_SLEEP, MAX_SLEEP);
        let (alarm, mut timer) =
            ((deadline, fastrand::u64(..)), pin!(tokio::time::sleep_until(deadline.into())));
        let _clear = OnDrop(|| self.scheduler.clear_alarm(alarm));
        poll_fn(|context| {
            if Instant::now() >= deadline {
                return Poll::Ready(());
            }
            self.scheduler.set_alarm(alarm, context.waker());
            timer.as_mut().poll(context)
        })
        .await
    }

    /// Makes `work` awaitable from any executor, and runs the tasks meanwhile. An interrupt ends it.
    pub async fn drive<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.drive_beside(work, |_| true).await
    }

    /// For a front end, which has no executor of its own.
    pub fn block_on<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        block_on(self.drive(Box::pin(work)))
    }

    /// For Lua where it cannot yield. The work is a task, so it goes on even if another call blocks on top of it.
    pub fn block_lua_on<T: 'static>(&self, work: impl Future<Output = Result<T>> + 'static) -> Result<T> {
        let first_of_its_own = self.scheduler.next_id();
        let (task, _) = self.add_owned(work, true);
        self.run_now(task.id);
        self.blocks.update(|depth| depth + 1);
        let _unblock = OnDrop(|| self.blocks.update(|depth| depth - 1));
        let has_stack = self.blocks.get() <= MAX_NESTED_BLOCKS;
        let may_run = |id| has_stack || id >= first_of_its_own || self.scheduler.is_awaited(id);
        block_on(self.drive_beside(task, may_run))
    }

    /// Blocks on work that needs only other threads, and runs no task meanwhile.
    pub fn block_alone_on<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        block_on(self.drive_beside(work, |_| false))
    }

    /// Runs the tasks that are ready, and never waits. Returns whether it ran out of time.
    pub fn poll(&self) -> bool {
        let mut deadline = None;
        while let Some(id) = self.scheduler.next_ready() {
            let deadline = *deadline.get_or_insert_with(|| Instant::now() + POLL_TIME);
            self.run_now(id);
            if Instant::now() >= deadline {
                return true;
            }
        }
        false
    }

    /// It is readable whenever [`poll`](Self::poll) has something to do.
    pub fn descriptor(&self) -> Result<std::os::fd::RawFd> {
        self.scheduler.descriptor()
    }

    pub fn cancel_tasks(&self) {
        let _inside = self.io().enter();
        self.scheduler.cancel_all();
    }

    fn add(&self, work: impl Future<Output = ()> + 'static, is_awaited: bool) -> (TaskId, Waker) {
        self.scheduler.add(Box::pin(self.in_scope(self.scope(), work)), is_awaited)
    }

    fn add_owned<T: 'static>(
        &self,
        work: impl Future<Output = Result<T>> + 'static,
        is_awaited: bool,
    ) -> (Task<T>, Waker) {
        let (sender, outcome) = oneshot::channel();
        let work = Box::pin(work);
        let (id, waker) = self.add(async { drop(sender.send(work.await)) }, is_awaited);
        (Task { id, scheduler: self.scheduler.clone(), outcome }, waker)
    }

    fn run_now(&self, id: TaskId) {
        let _inside = self.io().enter();
        self.scheduler.run(id);
    }

    async fn drive_beside<T>(
        &self,
        work: impl Future<Output = Result<T>>,
        may_run: impl Fn(TaskId) -> bool,
    ) -> Result<T> {
        let interrupted = self.interrupt.notified();
        let interrupted = async {
            interrupted.await;
            Err(Error::Interrupted)
        };
        let tasks = async {
            loop {
                self.scheduler.run(self.scheduler.next(&may_run).await);
                // So that `work` has a turn after each task.
                yield_now().await;
            }
        };
        // A host's tokio task has a budget that a blocked call could never renew.
        let mut all = pin!(tokio::task::unconstrained(or(interrupted, or(work, tasks))));
        poll_fn(|context| {
            let _inside = self.io().enter();
            all.as_mut().poll(context)
        })
        .await
    }
}

impl<T> Task<T> {
    pub fn is_running(&self) -> bool {
        self.scheduler.has(self.id)
    }
}

impl<T> Future for Task<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        Pin::new(&mut self.outcome).poll(context).map(|sent| sent.unwrap_or(Err(Error::Interrupted)))
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.scheduler.cancel(self.id);
    }
}

/// Runs a function when dropped, which is how a cancelled future tidies up.
pub struct OnDrop<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}
