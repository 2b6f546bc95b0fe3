//! tokio's runtime, on a thread of its own, so that I/O goes on however long Lua computes.

use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

use crate::error::{Context, Result};

const MAX_WORK_THREADS: usize = 64;

pub struct Io {
    pub handle: Handle,
    /// Dropping it ends the thread.
    _open: oneshot::Sender<()>,
}

impl Io {
    pub fn new() -> Result<Self> {
        let runtime = Builder::new_current_thread()
            .max_blocking_threads(MAX_WORK_THREADS)
            .thread_name("selkie-work")
            .on_thread_start(block_sigpipe)
            .enable_all()
            .build()
            .context("cannot set up I/O")?;
        let handle = runtime.handle().clone();
        let (open, closed) = oneshot::channel();
        let serve = move || {
            block_sigpipe();
            let _ = runtime.block_on(closed);
            runtime.shutdown_background();
        };
        std::thread::Builder::new()
            .name("selkie-io".into())
            .spawn(serve)
            .context("cannot start the I/O thread")?;
        Ok(Self { handle, _open: open })
    }
}

/// A write to a closed pipe must be an error on our threads, whatever the host does about SIGPIPE.
pub fn block_sigpipe() {
    // SAFETY: the set is initialised before use, and only this thread's mask changes.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigemptyset(&mut set);
        libc::sigaddset(&mut set, libc::SIGPIPE);
        libc::pthread_sigmask(libc::SIG_BLOCK, &set, std::ptr::null_mut());
    }
}
