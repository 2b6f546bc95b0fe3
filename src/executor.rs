//! Runs futures on the thread that owns the Lua state.
//!
//! They are polled outside tokio's runtime, so the thread can block inside one. Lua needs that wherever it
//! cannot yield. While it waits it runs the runtime, which saves two thread switches for each wait, until
//! I/O is given a thread of its own.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Poll, Wake, Waker};

use async_executor::{LocalExecutor, Task};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::Notify;

use crate::error::{Context, Error, Result};

/// Blocked calls run other tasks on top of their own stack, but only this many deep.
const MAX_NESTED_BLOCKS: u32 = 8;

pub struct Executor {
    tasks: LocalExecutor<'static>,
    handle: Handle,
    /// The runtime, unless the I/O thread has it.
    runtime: RefCell<Option<Runtime>>,
    /// Ends the I/O thread.
    dropped: Arc<Notify>,
    blocks: Cell<u32>,
    /// Ends every wait that is under way.
    pub interrupt: Arc<Notify>,
}

#[derive(Default)]
struct Bell(Notify);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

impl Executor {
    pub fn new() -> Result<Self> {
        let runtime = Builder::new_current_thread()
            .max_blocking_threads(64)
            .thread_name("selkie-work")
            .on_thread_start(block_sigpipe)
            .enable_all()
            .build()
            .context("cannot set up I/O")?;
        Ok(Self {
            tasks: LocalExecutor::new(),
            handle: runtime.handle().clone(),
            runtime: Some(runtime).into(),
            dropped: Arc::default(),
            blocks: Cell::new(0),
            interrupt: Arc::default(),
        })
    }

    /// From now on I/O also goes on while this thread is busy, or waits in another executor.
    pub fn start_io_thread(&self) -> Result<()> {
        let (Some(runtime), dropped) = (self.runtime.take(), self.dropped.clone()) else { return Ok(()) };
        let serve = move || {
            block_sigpipe();
            runtime.block_on(dropped.notified());
            runtime.shutdown_background();
        };
        let thread = std::thread::Builder::new().name("selkie-io".into());
        thread.spawn(serve).map(drop).context("cannot start the I/O thread")
    }

    pub fn io(&self) -> &Handle {
        &self.handle
    }

    /// Starts a task that makes progress whenever something is being driven.
    pub fn spawn<T: 'static>(&self, task: impl Future<Output = T> + 'static) -> Task<T> {
        self.tasks.spawn(task)
    }

    /// Makes `work` awaitable, with the I/O thread from any executor. An interrupt ends it.
    pub async fn drive<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.enter(self.tasks.run(work)).await
    }

    pub fn block_on<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let depth = self.blocks.replace(self.blocks.get() + 1);
        let work = Box::pin(work);
        let outcome = match depth < MAX_NESTED_BLOCKS {
            true => self.wait(self.drive(work)),
            false => self.wait(self.enter(work)),
        };
        self.blocks.set(depth);
        outcome
    }

    /// Lets cancelled tasks drop what they hold.
    pub fn settle(&self) {
        let _inside = self.handle.enter();
        while self.tasks.try_tick() {}
    }

    fn wait<T>(&self, work: impl Future<Output = T>) -> T {
        let (mut work, bell) = (pin!(work), Arc::<Bell>::default());
        let waker = Waker::from(bell.clone());
        loop {
            if let Poll::Ready(outcome) = work.as_mut().poll(&mut std::task::Context::from_waker(&waker)) {
                return outcome;
            }
            let rung = tokio::task::unconstrained(bell.0.notified());
            match &*self.runtime.borrow() {
                Some(runtime) => runtime.block_on(rung),
                None => futures_lite::future::block_on(rung),
            }
        }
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
            let _inside = self.handle.enter();
            work.as_mut().poll(context)
        })
        .await
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        self.dropped.notify_one();
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

/// A write to a closed pipe must be an error on our threads, whatever the host does about SIGPIPE.
fn block_sigpipe() {
    // SAFETY: the set is initialised before use, and only this thread's mask changes.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigemptyset(&mut set);
        libc::sigaddset(&mut set, libc::SIGPIPE);
        libc::pthread_sigmask(libc::SIG_BLOCK, &set, std::ptr::null_mut());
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
