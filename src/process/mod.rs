//! Child processes. Each leads a session of its own, and none outlives Selkie.

mod child;
mod fork;
pub mod output;
mod program;
mod run;
pub mod sandbox;
mod watchdog;

use std::cell::{OnceCell, RefCell};
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::error::Result;
use child::Child;
pub use fork::Ends;
pub use program::{Program, which};
pub use run::{Options, Process, incoming, outgoing, pump};
use watchdog::Watchdog;

/// The time between asking a process to end and killing it.
const GRACE: Duration = Duration::from_millis(300);

/// The exit status once there is one: 128 and the signal's number if a signal ended it.
type Status = watch::Receiver<Option<i32>>;

#[derive(Default)]
pub struct Processes {
    watchdog: OnceCell<Arc<Watchdog>>,
    stop_all: RefCell<CancellationToken>,
}

/// A process and all that it starts. Dropping this ends them.
pub struct Group {
    pub pid: Pid,
    status: Status,
    stop: DropGuard,
}

impl Processes {
    pub fn spawn(&self, start: impl FnOnce() -> Result<Child>) -> Result<Group> {
        let watchdog = match self.watchdog.get() {
            Some(watchdog) => watchdog.clone(),
            None => Watchdog::start().map(|new| self.watchdog.get_or_init(|| new.into()).clone())?,
        };
        let child = start()?;
        let ((report, status), stop) = (watch::channel(None), self.stop_all.borrow().child_token());
        let (pid, stopped) = (child.pid, stop.clone());
        watchdog.update(|groups| drop(groups.insert(pid, status.clone())));
        tokio::spawn(async move {
            if stopped.run_until_cancelled(child.ended()).await.is_none() {
                signal_session(pid, Signal::TERM);
                let _ = tokio::time::timeout(GRACE, child.ended()).await;
                signal_session(pid, Signal::KILL);
                child.ended().await;
            }
            let _ = kill_process_group(pid, Signal::KILL);
            report.send_replace(Some(child.reap()));
            watchdog.update(|groups| drop(groups.remove(&pid)));
        });
        Ok(Group { pid, status, stop: stop.drop_guard() })
    }

    pub async fn stop_all(&self) {
        self.stop_all.take().cancel();
        for mut status in self.watchdog.get().into_iter().flat_map(|watchdog| watchdog.groups().into_values())
        {
            let _ = status.wait_for(Option::is_some).await;
        }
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
