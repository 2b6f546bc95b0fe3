//! tokio's runtime, and which thread runs it.

use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Poll, Wake, Waker};
use std::time::Duration;

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::Notify;

use crate::error::{Context, Result};

/// When this long passes without a new wait, the I/O thread takes over.
const LULL: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Driver {
    /// The I/O thread, from the start. A host may wait in an executor of its own, and may not expect SIGPIPE.
    #[default]
    Thread,
    /// Lua's thread, while it waits, which saves two thread switches each time. That matters only while waits
    /// come thick and fast, and works only while Lua does nothing long.
    WaiterFirst,
}

pub struct Io {
    pub handle: Handle,
    driver: Driver,
    shared: Arc<Shared>,
}

struct Shared {
    /// Until the I/O thread takes it.
    runtime: Mutex<Option<Runtime>>,
    waits: AtomicU64,
    closed: Notify,
}

#[derive(Default)]
struct Bell(Notify);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

impl Io {
    pub fn new(driver: Driver) -> Result<Self> {
        let mut builder = Builder::new_current_thread();
        builder.max_blocking_threads(64).thread_name("selkie-work").on_thread_start(block_sigpipe);
        let runtime = builder.enable_all().build().context("cannot set up I/O")?;
        let handle = runtime.handle().clone();
        let shared =
            Arc::new(Shared { runtime: Some(runtime).into(), waits: 0.into(), closed: Notify::new() });
        let (thread, theirs) = (std::thread::Builder::new().name("selkie-io".into()), shared.clone());
        thread.spawn(move || theirs.serve(driver)).context("cannot start the I/O thread")?;
        Ok(Self { handle, driver, shared })
    }

    pub fn wait<T>(&self, work: impl Future<Output = T>) -> T {
        let (mut work, bell) = (pin!(work), Arc::<Bell>::default());
        let waker = Waker::from(bell.clone());
        loop {
            if let Poll::Ready(outcome) = work.as_mut().poll(&mut std::task::Context::from_waker(&waker)) {
                return outcome;
            }
            self.shared.waits.fetch_add(1, Ordering::Relaxed);
            let rung = tokio::task::unconstrained(bell.0.notified());
            let held = (self.driver == Driver::WaiterFirst).then(|| self.shared.runtime());
            match held.as_deref() {
                Some(Some(runtime)) => runtime.block_on(rung),
                _ => futures_lite::future::block_on(rung),
            }
        }
    }
}

impl Drop for Io {
    fn drop(&mut self) {
        self.shared.closed.notify_one();
    }
}

impl Shared {
    fn runtime(&self) -> MutexGuard<'_, Option<Runtime>> {
        self.runtime.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn serve(&self, driver: Driver) {
        block_sigpipe();
        let mut seen = None;
        while driver == Driver::WaiterFirst && seen.replace(self.waits.load(Ordering::Relaxed)) != seen {
            std::thread::sleep(LULL);
        }
        let Some(runtime) = self.runtime().take() else { return };
        runtime.block_on(self.closed.notified());
        runtime.shutdown_background();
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
