//! Runs a function in a child that can compute and print, and nothing else. However it loops or crashes,
//! Selkie goes on.
//!
//! The child is a fork that never execs, because in a host program there is no Selkie executable to run.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::child::{Child, Memory};
use super::{Options, Process, Processes};
use crate::error::{Context, Result};

/// The child's descriptor for the socket.
const CHANNEL: i32 = 3;

/// All that the child can reach.
#[derive(Clone, Copy)]
pub struct Ends {
    pub output: &'static File,
    pub channel: &'static File,
}

impl Processes {
    /// Returns the process and the other end of its channel. It exits with 0 if `work` returns true, and else with 1.
    pub fn fork(&self, limit: usize, work: impl Fn(Ends) -> bool) -> Result<(Process, UnixStream)> {
        let (ours, theirs) = UnixStream::pair().context("cannot make a socket")?;
        #[cfg(target_os = "linux")]
        let filter = super::sandbox::seccomp::Filter::for_computing()?;
        let body = || {
            let ends = isolate(theirs.as_raw_fd())?;
            #[cfg(target_os = "linux")]
            filter.install()?;
            let status = catch_unwind(AssertUnwindSafe(|| work(ends))).map_or(2, |ok| i32::from(!ok));
            // SAFETY: ends the child without running the parent's exit handlers.
            unsafe { libc::_exit(status) }
        };
        let start = |streams| {
            // SAFETY: the only lock that the child shares with other threads is the allocator's, which a fork frees.
            unsafe { Child::start(&streams, Memory::Copied, &body) }.context("cannot start a child")
        };
        Ok((self.start(Options { merge: true, limit, ..Options::default() }, start)?, ours))
    }
}

/// Leaves the child only its standard streams and the socket.
fn isolate(socket: i32) -> io::Result<Ends> {
    // SAFETY: these are plain system calls, in a child that never returns to the code that owned the descriptors.
    unsafe {
        if libc::dup2(socket, CHANNEL) < 0 {
            return Err(io::Error::last_os_error());
        }
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
        #[cfg(target_os = "linux")]
        let closed = libc::syscall(libc::SYS_close_range, CHANNEL + 1, u32::MAX, 0) == 0;
        #[cfg(not(target_os = "linux"))]
        let closed = false;
        for descriptor in (CHANNEL + 1..libc::getdtablesize()).take_while(|_| !closed) {
            libc::close(descriptor);
        }
        let [output, channel] =
            [1, CHANNEL].map(|descriptor| &*Box::leak(Box::new(File::from_raw_fd(descriptor))));
        Ok(Ends { output, channel })
    }
}
