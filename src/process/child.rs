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

/// Standard input, output and error.
pub type Streams = [OwnedFd; 3];
/// What the child does. It returns only if it cannot start.
pub type Body<'a> = &'a dyn Fn() -> io::Result<Infallible>;

/// Something that a child does on its way into a sandbox.
pub type Step<'a> = &'a dyn Fn() -> io::Result<()>;

/// Enough for a child that makes only system calls.
pub const STACK: usize = 64 << 10;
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
}

/// What happens on the way to a running child, in this order.
pub struct Steps<'a> {
    /// Runs in a process in between, since a process cannot itself enter a namespace of processes.
    pub join: Option<Step<'a>>,
    /// Runs in the child, while what it opens is still opened for Selkie too.
    pub enter: Option<Step<'a>>,
    pub body: Body<'a>,
}

impl<'a> Steps<'a> {
    pub fn only(body: Body<'a>) -> Self {
        Self { join: None, enter: None, body }
    }
}

impl Child {
    /// # Safety
    /// `enter` and `body` run without the other threads. With borrowed memory they may only make system calls.
    pub unsafe fn start(streams: &Streams, memory: Memory, steps: Steps) -> io::Result<Self> {
        let (mut failures, report) = io::pipe()?;
        let life = || {
            let Err(error) = prepare(streams, steps.enter).and_then(|()| (steps.body)());
            let _ = (&report).write(&error.raw_os_error().unwrap_or(libc::EINVAL).to_ne_bytes());
            // SAFETY: ends the child without running the parent's exit handlers.
            unsafe { libc::_exit(127) }
        };
        // SAFETY: the caller vouches for the steps, and `prepare` makes only system calls.
        let child = Self { pid: unsafe { split(memory, &steps, &life) }? };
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
#[cfg_attr(
    not(target_os = "linux"),
    expect(unused_variables, reason = "only Linux has steps that need flags")
)]
unsafe fn split(memory: Memory, steps: &Steps, life: Life) -> io::Result<Pid> {
    match memory {
        #[cfg(target_os = "linux")]
        Memory::Borrowed(size) => {
            let flags = if steps.enter.is_some() { libc::CLONE_FILES } else { 0 };
            // SAFETY: the caller vouches for `life`.
            let start = |flags| unsafe { borrow_memory(size, flags, life) };
            match steps.join {
                Some(join) => in_child(|| join().and_then(|()| start(flags | libc::CLONE_PARENT))),
                None => start(flags),
            }
        }
        // SAFETY: the child runs only `life`.
        _ => without_signals(|| match unsafe { libc::fork() } {
            0 => life(),
            pid => pid,
        }),
    }
}

/// Runs `work` in a process that shares our memory and descriptors, while this thread waits. It may do all that the
/// thread could, and also what only a process with one thread can, such as entering a user namespace.
#[cfg(target_os = "linux")]
pub fn in_child<T>(work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    use std::cell::Cell;
    use std::panic::{AssertUnwindSafe, catch_unwind};
    let (work, outcome) = (Cell::new(Some(work)), Cell::new(None));
    let life = || {
        outcome.set(work.take().and_then(|work| catch_unwind(AssertUnwindSafe(work)).ok()));
        0
    };
    // SAFETY: the child stands in for this thread, which is held meanwhile, so it may use the thread's own state.
    Child { pid: unsafe { borrow_memory(1 << 20, libc::CLONE_FILES, &life) }? }.reap();
    outcome.take().unwrap_or_else(|| Err(io::Error::other("a helping process failed")))
}

/// # Safety
/// `life` runs on our memory, until it ends or starts a program.
#[cfg(target_os = "linux")]
unsafe fn borrow_memory(stack_size: usize, flags: libc::c_int, life: Life) -> io::Result<Pid> {
    extern "C" fn live(life: *mut libc::c_void) -> libc::c_int {
        // SAFETY: it points to `life` below, whose thread is held meanwhile.
        unsafe { (*life.cast::<Life>())() }
    }
    let (stack, flags) =
        (Stack::new(stack_size)?, flags | libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD);
    // SAFETY: CLONE_VFORK holds this thread until the child has let go of the stack and of `life`.
    without_signals(|| unsafe { libc::clone(live, stack.top(), flags, (&raw const life).cast_mut().cast()) })
}

/// No handler of ours may run in a child. `split` returns the child's number, or less than 0.
fn without_signals(split: impl FnOnce() -> libc::pid_t) -> io::Result<Pid> {
    let mask = set_mask(libc::sigfillset);
    let pid = Pid::from_raw(split().max(0)).ok_or_else(io::Error::last_os_error);
    // SAFETY: `mask` is the set that the thread had before.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &mask, null_mut()) };
    pid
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

fn prepare(streams: &Streams, enter: Option<Step>) -> io::Result<()> {
    // Without a controlling terminal, an editor or a password prompt fails at once.
    rustix::process::setsid()?;
    if let Some(enter) = enter {
        enter()?;
        // From here on its descriptors are its own. Containers refuse `unshare`, which would do the same.
        #[cfg(target_os = "linux")]
        // SAFETY: the range holds no descriptor.
        if unsafe { libc::syscall(libc::SYS_close_range, u32::MAX, u32::MAX, libc::CLOSE_RANGE_UNSHARE) } < 0
        {
            return Err(io::Error::last_os_error());
        }
    }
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
