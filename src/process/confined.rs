//! A child that can compute, print and talk to Selkie, and nothing else. However it loops or crashes, Selkie goes on.

use std::fs::File;
use std::io;
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;

use super::child::{Child, Memory, Steps, Streams};
use super::group::Processes;
use super::program::Program;
use super::run::Process;
use crate::error::{Context, Result};

/// The one argument with which the `selkie` command becomes such a child.
pub const ARGUMENT: &str = "--confined-child";

/// The child's whole work. It exits with 0 if this returns true, and else with 1.
pub type Main = fn(Ends) -> bool;

/// How the child comes to be.
#[derive(Clone, Copy, Default)]
pub enum Start {
    /// As a copy of this process, because in a host program there is no Selkie executable to run.
    #[default]
    Fork,
    /// As a new run of this executable, whose memory and environment hold no key. Only the command can do this.
    Fresh,
}

/// All that the child can reach.
#[derive(Clone, Copy)]
pub struct Ends {
    pub output: &'static File,
    pub channel: &'static File,
}

/// Returns the process, which keeps `limit` bytes of output, and the other end of its channel.
pub async fn start(
    processes: &Processes,
    how: Start,
    main: Main,
    limit: usize,
) -> Result<(Process, tokio::net::UnixStream)> {
    let (ours, theirs) = UnixStream::pair().context("cannot make a socket")?;
    ours.set_nonblocking(true).context("cannot make a socket")?;
    let ours = tokio::net::UnixStream::from_std(ours).context("cannot make a socket")?;
    let start = move |streams: Streams| match how {
        Start::Fresh => Program::own(ARGUMENT)?.start(streams),
        Start::Fork => {
            // SAFETY: the only lock that the child shares with other threads is the allocator's, which a fork frees.
            let child = unsafe { Child::start(&streams, Memory::Copied, Steps::only(&|| run(main))) };
            child.context("cannot start a child")
        }
    };
    Ok((Process::merged(processes, OwnedFd::from(theirs), limit, start).await?, ours))
}

/// For a fresh child, which a small PDF could otherwise make unpack without end. A fork may be larger from the start.
#[cfg(feature = "cli")]
pub fn limit_memory() {
    use rustix::process::{Resource, Rlimit, setrlimit};
    const MAX_MEMORY: Option<u64> = Some(2 << 30);
    // It fails only where the limit is lower already.
    let _ = setrlimit(Resource::Data, Rlimit { current: MAX_MEMORY, maximum: MAX_MEMORY });
}

/// Confines this process, whose standard input is the channel, and runs `main` in it.
pub fn run(main: Main) -> ! {
    let status = match confine() {
        Ok(ends) => std::panic::catch_unwind(|| main(ends)).map_or(2, |succeeded| i32::from(!succeeded)),
        Err(_) => 127,
    };
    // SAFETY: ends the process without running exit handlers, which in a fork are the parent's.
    unsafe { libc::_exit(status) }
}

fn confine() -> io::Result<Ends> {
    // SAFETY: these are plain system calls, in a process that never returns to the code that owned the descriptors.
    let [channel, output] = unsafe {
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
        close_from(3);
        [0, 1].map(|descriptor| &*Box::leak(Box::new(File::from_raw_fd(descriptor))))
    };
    #[cfg(target_os = "linux")]
    super::sandbox::seccomp::Filter::for_computing().map_err(io::Error::other)?.install()?;
    Ok(Ends { output, channel })
}

/// # Safety
/// Nothing may use these descriptors afterwards.
unsafe fn close_from(first: i32) {
    // SAFETY: the caller vouches for it.
    unsafe {
        #[cfg(target_os = "linux")]
        if libc::syscall(libc::SYS_close_range, first, u32::MAX, 0) == 0 {
            return;
        }
        for descriptor in first..libc::getdtablesize() {
            libc::close(descriptor);
        }
    }
}
