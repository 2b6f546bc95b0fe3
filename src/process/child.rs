//! Starts a child in a session of its own, and learns of its end.
//!
//! The standard library copies the whole process whenever a child has to prepare itself, as for the sandbox.
//! That takes longer than a quick command does, and grows with the host's memory.

use std::convert::Infallible;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::ptr::null_mut;

use rustix::io::retry_on_intr;
use rustix::process::{Pid, WaitId, WaitIdOptions, WaitOptions, waitid, waitpid};
use tokio::io::unix::AsyncFd;

use super::sandbox::ChildSetup;

/// Standard input, output and error.
pub type Streams = [OwnedFd; 3];
/// What the child does. It returns only if it cannot start.
pub type Body<'a> = &'a dyn Fn() -> io::Result<Infallible>;

/// One more than the highest signal's number.
const SIGNALS: i32 = 65;

pub enum Memory {
    /// The child gets a copy, and can go on running Selkie's code.
    Copied,
    /// The child borrows ours, with a stack of this many bytes, until it has started a program.
    Borrowed(#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "there it is a fork"))] usize),
}

pub struct Child {
    pub pid: Pid,
    /// Kept until the child has ended.
    pub _setup: Option<ChildSetup>,
}

impl Child {
    /// # Safety
    /// `body` runs without the other threads. With borrowed memory it may only make system calls.
    pub unsafe fn start(streams: &Streams, memory: Memory, body: Body) -> io::Result<Self> {
        let (mut failures, report) = io::pipe()?;
        let life = || {
            let Err(error) = prepare(streams).and_then(|()| body());
            let _ = (&report).write(&error.raw_os_error().unwrap_or(libc::EINVAL).to_ne_bytes());
            // SAFETY: ends the child without running the parent's exit handlers.
            unsafe { libc::_exit(127) }
        };
        // No handler of ours may run in the child.
        let mask = set_mask(libc::sigfillset);
        // SAFETY: the caller vouches for `body`, and `prepare` makes only system calls.
        let pid = unsafe { split(memory, &life) };
        // SAFETY: `mask` is the set that the thread had before.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &mask, null_mut()) };
        let child = Self { pid: pid?, _setup: None };
        drop(report);
        let mut code = [0; 4];
        if failures.read_exact(&mut code).is_ok() {
            child.reap();
            return Err(io::Error::from_raw_os_error(i32::from_ne_bytes(code)));
        }
        Ok(child)
    }

    /// Waits for its end. Its number stays taken until it is reaped.
    pub async fn ended(&self) {
        if let Some(handle) = self.handle() {
            let _ = handle.readable().await;
            return;
        }
        // The other way to learn of it would be a handler for SIGCHLD, and that signal is the host's.
        let (pid, (report, ended)) = (self.pid, tokio::sync::oneshot::channel());
        std::thread::spawn(move || {
            let _ = retry_on_intr(|| waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT));
            let _ = report.send(());
        });
        let _ = ended.await;
    }

    /// The exit status: 128 and the signal's number if a signal ended it.
    pub fn reap(self) -> i32 {
        let ended = retry_on_intr(|| waitpid(Some(self.pid), WaitOptions::empty())).ok().flatten();
        let code = ended.and_then(|(_, how)| how.exit_status().or(how.terminating_signal().map(|n| 128 + n)));
        code.unwrap_or(-1)
    }

    #[cfg(target_os = "linux")]
    fn handle(&self) -> Option<AsyncFd<OwnedFd>> {
        let handle = rustix::process::pidfd_open(self.pid, rustix::process::PidfdFlags::empty()).ok()?;
        // SAFETY: an OwnedFd stays the same open descriptor.
        unsafe { AsyncFd::register(handle) }.ok()
    }

    #[cfg(not(target_os = "linux"))]
    fn handle(&self) -> Option<AsyncFd<OwnedFd>> {
        None
    }
}

type Life<'a> = &'a dyn Fn() -> libc::c_int;

/// # Safety
/// As for [`Child::start`], and `life` must not return.
unsafe fn split(memory: Memory, life: Life) -> io::Result<Pid> {
    let pid = match memory {
        #[cfg(target_os = "linux")]
        Memory::Borrowed(size) => {
            extern "C" fn live(life: *mut libc::c_void) -> libc::c_int {
                // SAFETY: it points to `life` below, whose thread is held meanwhile.
                unsafe { (*life.cast::<Life>())() }
            }
            let stack = Stack::new(size)?;
            let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
            // SAFETY: CLONE_VFORK holds this thread until the child has let go of the stack and of `life`.
            unsafe { libc::clone(live, stack.top(), flags, (&raw const life).cast_mut().cast()) }
        }
        // SAFETY: the child runs only `life`.
        _ => match unsafe { libc::fork() } {
            0 => life(),
            pid => pid,
        },
    };
    Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error)
}

/// A stack with a guard page below it, so that an overflow ends the child and does not overwrite Selkie's memory.
#[cfg(target_os = "linux")]
struct Stack {
    start: *mut libc::c_void,
    length: usize,
}

#[cfg(target_os = "linux")]
impl Stack {
    fn new(size: usize) -> io::Result<Self> {
        use rustix::mm::{MapFlags, MprotectFlags, ProtFlags, mmap_anonymous, mprotect};
        let page = rustix::param::page_size();
        let length = size.next_multiple_of(page) + page;
        let (access, flags) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE | MapFlags::STACK);
        // SAFETY: the mapping is new, and only its own first page is closed.
        unsafe {
            let stack = Self { start: mmap_anonymous(null_mut(), length, access, flags)?, length };
            mprotect(stack.start, page, MprotectFlags::empty())?;
            Ok(stack)
        }
    }

    fn top(&self) -> *mut libc::c_void {
        self.start.wrapping_byte_add(self.length)
    }
}

#[cfg(target_os = "linux")]
impl Drop for Stack {
    fn drop(&mut self) {
        // SAFETY: it is our own mapping, and the child has let go of it.
        let _ = unsafe { rustix::mm::munmap(self.start, self.length) };
    }
}

fn prepare(streams: &Streams) -> io::Result<()> {
    // Without a controlling terminal, an editor or a password prompt fails at once.
    rustix::process::setsid()?;
    // SAFETY: these are plain system calls on the child's own descriptors and signals.
    unsafe {
        if (0..).zip(streams).any(|(number, stream)| libc::dup2(stream.as_raw_fd(), number) < 0) {
            return Err(io::Error::last_os_error());
        }
        for number in 1..SIGNALS {
            // What is ignored, as under nohup, stays so. Programs count on SIGPIPE, though.
            if libc::signal(number, libc::SIG_DFL) == libc::SIG_IGN && number != libc::SIGPIPE {
                libc::signal(number, libc::SIG_IGN);
            }
        }
    }
    set_mask(libc::sigemptyset);
    Ok(())
}

/// Blocks on this thread the signals that `fill` chooses, and returns those that were blocked.
fn set_mask(fill: unsafe extern "C" fn(*mut libc::sigset_t) -> libc::c_int) -> libc::sigset_t {
    // SAFETY: all zeroes is a valid set, and only this thread's mask changes.
    unsafe {
        let [mut new, mut old]: [libc::sigset_t; 2] = std::mem::zeroed();
        fill(&mut new);
        libc::pthread_sigmask(libc::SIG_SETMASK, &new, &mut old);
        old
    }
}
