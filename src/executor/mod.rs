//! Runs futures on the thread that owns the Lua state.
//!
//! They are polled outside tokio's runtime, so the thread can block inside one. Lua needs that wherever it
//! cannot yield.

mod io;

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;

use async_executor::{LocalExecutor, Task};
use tokio::runtime::Handle;
use tokio::sync::Notify;

use crate::error::{Context, Error, Result};
pub use io::Driver;
use io::Io;

/// Blocked calls run other tasks on top of their own stack, but only this many deep.
const MAX_NESTED_BLOCKS: u32 = 8;

pub struct Executor {
    tasks: LocalExecutor<'static>,
    io: Io,
    blocks: Cell<u32>,
    /// Ends every wait that is under way.
    pub interrupt: Arc<Notify>,
}

impl Executor {
    pub fn new(driver: Driver) -> Result<Self> {
        Ok(Self {
            tasks: LocalExecutor::new(),
            io: Io::new(driver)?,
            blocks: Cell::new(0),
            interrupt: Arc::default(),
        })
    }

    pub fn io(&self) -> &Handle {
        &self.io.handle
    }

    /// Starts a task that makes progress whenever something is being driven.
    pub fn spawn<T: 'static>(&self, task: impl Future<Output = T> + 'static) -> Task<T> {
        self.tasks.spawn(task)
    }

    /// Makes `work` awaitable from any executor. An interrupt ends it.
    pub async fn drive<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.enter(self.tasks.run(work)).await
    }

    pub fn block_on<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let depth = self.blocks.replace(self.blocks.get() + 1);
        let work = Box::pin(work);
        let outcome = match depth < MAX_NESTED_BLOCKS {
            true => self.io.wait(self.drive(work)),
            false => self.io.wait(self.enter(work)),
        };
        self.blocks.set(depth);
        outcome
    }

    /// Lets cancelled tasks drop what they hold.
    pub fn settle(&self) {
        let _inside = self.io().enter();
        while self.tasks.try_tick() {}
    }

    async fn enter<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let interrupted = self.interrupt.notified();
        let interrupted = async {
            interrupted.await;
            Err(Error::Interrupted)
        };
        // A host's tokio task has a budget that a blocked call could never renew.
        let mut work = pin!(tokio::task::unconstrained(futures_lite::future::or(interrupted, work)));
        poll_fn(|context| {
            let _inside = self.io().enter();
            work.as_mut().poll(context)
        })
        .await
    }
}

/// Runs slow synchronous work off the Lua thread.
pub async fn unblock<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.context("a background thread failed")?
}

/// Keeps `value` in `slot` while `work` is being polled, like a task-local variable.
pub async fn scoped<V, T>(slot: &RefCell<V>, mut value: V, work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    poll_fn(|context| {
        std::mem::swap(&mut *slot.borrow_mut(), &mut value);
        let progress = work.as_mut().poll(context);
        std::mem::swap(&mut *slot.borrow_mut(), &mut value);
        progress
    })
    .await
}

/// Runs a function when dropped, which is how a cancelled future tidies up.
pub struct OnDrop<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}
