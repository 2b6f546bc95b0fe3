//! A shell that outlives Selkie by a moment, to kill what Selkie has left running.

use std::collections::HashMap;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard};

use rustix::process::Pid;
use tokio::sync::watch;

use crate::error::{Context, Result};
use crate::executor::locked;

/// Keeps a variable for each live group. When its input closes, which even `kill -9` causes, it kills them all.
const SCRIPT: &str = r#"while read -r change; do eval "$change"; done
for group in $(set | sed -n 's/^group_\([0-9]*\)=.*/\1/p'); do
    kill -s KILL -- "-$group"; pkill -KILL -s "$group"
done"#;

/// The exit status once there is one: 128 and the signal's number if a signal ended it.
pub type Status = watch::Receiver<Option<i32>>;

pub struct Watchdog(Mutex<State>);

struct State {
    shell: Child,
    groups: HashMap<Pid, Status>,
}

impl Watchdog {
    pub fn start() -> Result<Self> {
        let shell = Command::new("/bin/sh")
            .args(["-c", SCRIPT])
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .current_dir("/")
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .context("cannot run /bin/sh")?;
        Ok(Self(Mutex::new(State { shell, groups: HashMap::new() })))
    }

    pub fn add(&self, group: Pid, status: Status) {
        let mut state = self.state();
        state.groups.insert(group, status);
        state.tell(&format!("group_{group}=1\n"));
    }

    pub fn remove(&self, group: Pid) {
        let mut state = self.state();
        state.groups.remove(&group);
        state.tell(&format!("unset group_{group}\n"));
    }

    pub fn statuses(&self) -> Vec<Status> {
        self.state().groups.values().cloned().collect()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        locked(&self.0)
    }
}

impl State {
    fn tell(&mut self, line: &str) {
        if let Some(input) = &mut self.shell.stdin {
            let _ = input.write_all(line.as_bytes());
        }
    }
}

impl Drop for State {
    fn drop(&mut self) {
        let _ = self.shell.wait();
    }
}
