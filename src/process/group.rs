//! Starts a process with a group of its own, and sees to its end.

use std::cell::RefCell;
use std::sync::Arc;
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
    /// Starting holds a thread until the program has been loaded. One thread for it also paces a burst of starts.
    starter: Worker<Option<Arc<Watchdog>>>,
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
        start: impl FnOnce(Supervisor) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let stop = self.stop_all.borrow().child_token();
        let spawn = move |watchdog: &mut Option<Arc<Watchdog>>| {
            let watchdog = match watchdog {
                Some(watchdog) => watchdog,
                None => watchdog.insert(Watchdog::start()?.into()),
            };
            start(Supervisor { watchdog: watchdog.clone(), stop })
        };
        self.starter.run(spawn).await
    }

    pub async fn stop_all(&self) {
        self.stop_all.take().cancel();
        if !self.starter.has_started() {
            return;
        }
        let statuses = self.starter.run(|watchdog| Ok(watchdog.as_deref().map(Watchdog::statuses))).await;
        for mut status in statuses.ok().flatten().unwrap_or_default() {
            let _ = status.wait_for(Option::is_some).await;
        }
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
