//! Starts a process with a group of its own, and sees to its end.

use std::cell::RefCell;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::child::Child;
use super::watchdog::{Status, Watchdog};
use crate::error::Result;
use crate::executor::Worker;

/// The time between asking a process to end and killing it.
const GRACE: Duration = Duration::from_millis(300);

#[derive(Default)]
pub struct Processes {
    /// Starting holds a thread until the program has been loaded. Starts take turns on it, which also paces a burst.
    starter: Worker<()>,
    /// A thread that has started a sandboxed program stays restricted, so those have a thread of their own.
    sandboxed_starter: Worker<()>,
    watchdog: Arc<OnceLock<Arc<Watchdog>>>,
    stop_all: RefCell<CancellationToken>,
}

/// A process and all that it starts. Dropping this ends them.
pub struct Group {
    pub pid: Pid,
    status: Status,
    stop: DropGuard,
}

/// Sees to the end of one child.
pub struct Supervisor {
    watchdog: Arc<Watchdog>,
    stop: CancellationToken,
}

impl Processes {
    /// `start` runs on another thread, and hands the child that it makes to the supervisor.
    pub async fn spawn<T: Send + 'static>(
        &self,
        is_sandboxed: bool,
        start: impl FnOnce(Supervisor) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let stop = self.stop_all.borrow().child_token();
        let watchdog = match self.watchdog.get() {
            Some(watchdog) => watchdog.clone(),
            None => self.start_watchdog().await?,
        };
        let starter = if is_sandboxed { &self.sandboxed_starter } else { &self.starter };
        starter.run(move |()| start(Supervisor { watchdog, stop })).await
    }

    pub async fn stop_all(&self) {
        self.stop_all.take().cancel();
        for starter in
            [&self.starter, &self.sandboxed_starter].into_iter().filter(|starter| starter.has_started())
        {
            // A start that is under way comes first.
            let _ = starter.run(|()| Ok(())).await;
        }
        for mut status in self.watchdog.get().map(|watchdog| watchdog.statuses()).unwrap_or_default() {
            let _ = status.wait_for(Option::is_some).await;
        }
    }

    async fn start_watchdog(&self) -> Result<Arc<Watchdog>> {
        let slot = self.watchdog.clone();
        let start = move |(): &mut ()| match slot.get() {
            Some(watchdog) => Ok(watchdog.clone()),
            None => Watchdog::start().map(|new| slot.get_or_init(|| new.into()).clone()),
        };
        self.starter.run(start).await
    }
}

impl Supervisor {
    pub fn adopt(self, child: Child) -> Group {
        let (report, status) = watch::channel(None);
        let group = Group { pid: child.pid, status: status.clone(), stop: self.stop.clone().drop_guard() };
        self.watchdog.add(child.pid, status);
        tokio::spawn(async move { report.send_replace(Some(self.see_to_end(child).await)) });
        group
    }

    async fn see_to_end(self, child: Child) -> i32 {
        let pid = child.pid;
        let signal = |signal| tokio::task::spawn_blocking(move || signal_session(pid, signal));
        if self.stop.run_until_cancelled(child.ended()).await.is_none() {
            let _ = signal(Signal::TERM).await;
            let _ = tokio::time::timeout(GRACE, child.ended()).await;
            let _ = signal(Signal::KILL).await;
            child.ended().await;
        }
        let _ = kill_process_group(pid, Signal::KILL);
        // Its number is free for another process once it has been reaped.
        self.watchdog.remove(pid);
        child.reap()
    }
}

impl Group {
    pub fn stop(&self) {
        self.stop.token().cancel();
    }

    pub fn ended(&self) -> impl Future<Output = i32> + Send + use<> {
        let mut status = self.status.clone();
        async move { status.wait_for(Option::is_some).await.ok().and_then(|status| *status).unwrap_or(-1) }
    }
}

/// Also reaches those that have made a group of their own, as `timeout` does.
fn signal_session(leader: Pid, signal: Signal) {
    let _ = kill_process_group(leader, signal);
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    for pid in entries.filter_map(|entry| entry.file_name().to_str()?.parse::<i32>().ok()) {
        // SAFETY: getsid only reads a number. (rustix's cannot take the 0 that kernel threads have.)
        if unsafe { libc::getsid(pid) } == leader.as_raw_pid() {
            Pid::from_raw(pid).map(|pid| kill_process(pid, signal));
        }
    }
}
