//! Child processes. Each leads a session of its own, and none outlives Selkie.

mod fork;
pub mod output;
mod run;
pub mod sandbox;

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::io::Write;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::error::{Context, Result};
pub use fork::Ends;
pub use run::{Options, Process, incoming, outgoing, pump};
use sandbox::Entrance;

/// The time between asking a process to end and killing it.
const GRACE: Duration = Duration::from_millis(300);

/// Reads lists of live groups. When its input closes, which even `kill -9` causes, it kills those of the last.
const WATCHDOG: &str = r#"while read -r line; do groups=$line; done
for group in $groups; do kill -s KILL -- "-$group"; pkill -KILL -s "$group"; done"#;

#[derive(Default)]
pub struct Processes {
    watchdog: OnceCell<Arc<Mutex<Watchdog>>>,
    stop_all: RefCell<CancellationToken>,
}

/// A process and all that it starts. Dropping this ends them.
pub struct Group {
    pub pid: u32,
    /// The exit status once there is one: 128 and the signal's number if a signal ended it.
    status: watch::Receiver<Option<i32>>,
    stop: DropGuard,
}

struct Watchdog {
    child: Child,
    groups: HashMap<u32, watch::Receiver<Option<i32>>>,
}

impl Processes {
    pub fn spawn(&self, mut command: Command, entrance: Option<Entrance>) -> Result<Group> {
        let watchdog = self.watchdog()?;
        // Without a controlling terminal, an editor or a password prompt fails at once.
        let in_child = entrance.clone();
        let prepare = move || {
            rustix::process::setsid()?;
            in_child.as_ref().map_or(Ok(()), |enter| enter())
        };
        // SAFETY: setsid is async-signal-safe, and an entrance is written to run in a forked child.
        unsafe { command.pre_exec(prepare) };
        let what = format!("cannot run {}", command.get_program().display());
        let mut child = tokio::process::Command::from(command).spawn().context(what)?;
        let pid = child.id().expect("the child has not been waited for");
        let ((report, status), stop) = (watch::channel(None), self.stop_all.borrow().child_token());
        Watchdog::update(&watchdog, |groups| drop(groups.insert(pid, status.clone())));
        let stopped = stop.clone();
        tokio::spawn(async move {
            if stopped.run_until_cancelled(child.wait()).await.is_none() {
                signal_session(pid, Signal::TERM);
                let _ = tokio::time::timeout(GRACE, child.wait()).await;
                signal_session(pid, Signal::KILL);
            }
            signal_group(pid, Signal::KILL);
            let status = child.wait().await.ok();
            drop(entrance);
            report.send_replace(Some(
                status.and_then(|s| s.code().or(s.signal().map(|n| 128 + n))).unwrap_or(-1),
            ));
            Watchdog::update(&watchdog, |groups| drop(groups.remove(&pid)));
        });
        Ok(Group { pid, status, stop: stop.drop_guard() })
    }

    pub async fn stop_all(&self) {
        self.stop_all.take().cancel();
        let groups = self.watchdog.get().and_then(|watchdog| Some(watchdog.lock().ok()?.groups.clone()));
        for mut status in groups.unwrap_or_default().into_values() {
            let _ = status.wait_for(Option::is_some).await;
        }
    }

    fn watchdog(&self) -> Result<Arc<Mutex<Watchdog>>> {
        if let Some(watchdog) = self.watchdog.get() {
            return Ok(watchdog.clone());
        }
        let mut command = Command::new("/bin/sh");
        command
            .args(["-c", WATCHDOG])
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .current_dir("/")
            .process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let child = command.spawn().context("cannot run /bin/sh")?;
        Ok(self
            .watchdog
            .get_or_init(|| Arc::new(Mutex::new(Watchdog { child, groups: HashMap::new() })))
            .clone())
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

impl Watchdog {
    fn update(this: &Mutex<Self>, change: impl FnOnce(&mut HashMap<u32, watch::Receiver<Option<i32>>>)) {
        let Ok(mut this) = this.lock() else { return };
        change(&mut this.groups);
        let line: String = this.groups.keys().map(|group| format!("{group} ")).chain(["\n".into()]).collect();
        if let (Ok(None), Some(input)) = (this.child.try_wait(), &mut this.child.stdin) {
            let _ = input.write_all(line.as_bytes());
        }
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}

fn signal_group(leader: u32, signal: Signal) {
    Pid::from_raw(leader as i32).map(|leader| kill_process_group(leader, signal));
}

/// Also reaches those that have made a group of their own, as `timeout` does.
fn signal_session(leader: u32, signal: Signal) {
    signal_group(leader, signal);
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    for pid in entries.filter_map(|entry| entry.file_name().to_str()?.parse::<i32>().ok()) {
        // SAFETY: getsid only reads a number. (rustix's cannot take the 0 that kernel threads have.)
        if unsafe { libc::getsid(pid) } == leader as i32 {
            Pid::from_raw(pid).map(|pid| kill_process(pid, signal));
        }
    }
}
