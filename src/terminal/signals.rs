//! Turns Ctrl-C, SIGTERM, SIGHUP and a closed output into an interrupt, even of Lua that never waits.

use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use libc::{SIGHUP, SIGINT, SIGPIPE, SIGTERM, SIGUSR2};
use tokio::signal::unix::{SignalKind, signal};

use crate::error::{Context, Result};
use crate::executor::OnDrop;
use crate::lua::Host;

/// How long an interrupt may go unheeded, as in a pattern match that never ends, before the process just exits.
const PATIENCE: Duration = Duration::from_millis(1500);
/// Lua that has not let anything else run for this long is taken to be in a loop.
const BUSY_TIME: Duration = Duration::from_millis(500);
const REPEAT: Duration = Duration::from_millis(50);

#[derive(Clone, Default)]
pub struct Signals(Arc<Shared>);

#[derive(Default)]
struct Shared {
    /// The signal that has not been dealt with yet, or 0.
    pending: AtomicI32,
    /// Held while interrupting, so that no interrupt comes after its signal has been taken.
    interrupting: Mutex<()>,
    /// Whether Ctrl-C belongs to another program for now.
    lent: AtomicBool,
}

impl Signals {
    /// Makes signals interrupt `host`, which must run on this thread.
    pub fn watch(&self, host: &Host) -> Result<()> {
        let _inside = host.system.executor.io().enter();
        let mut numbers = vec![SIGINT, SIGTERM, SIGPIPE];
        if !under_nohup() {
            numbers.push(SIGHUP);
        }
        for number in numbers {
            let (shared, running, lua_thread) = (self.0.clone(), host.vm.running.clone(), this_thread());
            let handler = move || {
                let counts = match number {
                    SIGINT => !shared.lent.load(SeqCst),
                    SIGPIPE => is_output_closed(),
                    _ => true,
                };
                if counts {
                    shared.pending.store(number, SeqCst);
                    if this_thread() == lua_thread {
                        // SAFETY: this is a signal handler on the thread that runs Lua.
                        unsafe { running.interrupt() };
                    }
                }
            };
            // SAFETY: the handler uses only atomics, poll and lua_sethook, which are async-signal-safe.
            unsafe { signal_hook_registry::register(number, handler) }.context("cannot handle signals")?;
            let mut arrivals = signal(SignalKind::from_raw(number)).context("cannot handle signals")?;
            let (shared, interrupt) = (self.0.clone(), host.system.executor.interrupt.clone());
            tokio::spawn(async move {
                while arrivals.recv().await.is_some() {
                    let since = Instant::now();
                    while shared.while_pending(|| interrupt.notify_waiters()) {
                        if since.elapsed() > PATIENCE {
                            super::live::restore();
                            // SAFETY: the Lua thread is stuck and may hold any lock, so nothing else may run.
                            unsafe { libc::_exit(128 + number) };
                        }
                        tokio::time::sleep(REPEAT).await;
                    }
                }
            });
        }
        Ok(())
    }

    /// A way for another thread to stop the Lua that runs on this one, without a signal from outside.
    pub fn stopper(&self, host: &Host) -> Result<Stopper> {
        let (running, lua_thread) = (host.vm.running.clone(), this_thread());
        let handler = move || {
            if this_thread() == lua_thread {
                // SAFETY: this is a signal handler on the thread that runs Lua.
                unsafe { running.interrupt() };
            }
        };
        // SAFETY: the handler uses only an atomic and lua_sethook, which are async-signal-safe.
        unsafe { signal_hook_registry::register(SIGUSR2, handler) }.context("cannot handle signals")?;
        Ok(Stopper { lua_thread })
    }

    /// The signal that interrupted, if one did. It then counts as dealt with.
    pub fn take(&self) -> Option<i32> {
        let _interrupting = self.0.interrupting.lock();
        Some(self.0.pending.swap(0, SeqCst)).filter(|number| *number != 0)
    }

    /// Leaves Ctrl-C to a program in the foreground, such as an editor, until the guard is dropped.
    pub fn lend(&self) -> impl Drop {
        self.0.lent.store(true, SeqCst);
        OnDrop(|| self.0.lent.store(false, SeqCst))
    }
}

#[derive(Clone, Copy)]
pub struct Stopper {
    lua_thread: usize,
}

impl Stopper {
    /// Interrupts Lua again and again, until `heeded` shows that its thread sees to other things.
    pub async fn stop_lua_unless(self, heeded: impl Future) {
        let mut heeded = std::pin::pin!(heeded);
        while tokio::time::timeout(BUSY_TIME, &mut heeded).await.is_err() {
            // SAFETY: that thread is the main one, so it is alive.
            unsafe { libc::pthread_kill(self.lua_thread as libc::pthread_t, SIGUSR2) };
        }
    }
}

fn this_thread() -> usize {
    // SAFETY: it takes no arguments and cannot fail.
    unsafe { libc::pthread_self() as usize }
}

fn under_nohup() -> bool {
    // SAFETY: with no new action given, this only fills in the old one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(SIGHUP, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Any other pipe that has closed is an error for whoever wrote to it, and no reason to stop.
fn is_output_closed() -> bool {
    let mut outputs = [1, 2].map(|fd| libc::pollfd { fd, events: 0, revents: 0 });
    // SAFETY: the array has the length given.
    unsafe { libc::poll(outputs.as_mut_ptr(), 2, 0) > 0 }
}

impl Shared {
    fn while_pending(&self, interrupt: impl FnOnce()) -> bool {
        let _interrupting = self.interrupting.lock();
        (self.pending.load(SeqCst) != 0).then(interrupt).is_some()
    }
}
