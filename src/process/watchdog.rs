//! A shell that outlives Selkie by a moment, to kill what Selkie has left running.

use std::collections::HashMap;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use rustix::process::Pid;

use super::Status;
use crate::error::{Context, Result};

/// Reads lists of live groups. When its input closes, which even `kill -9` causes, it kills those of the last.
const SCRIPT: &str = r#"while read -r line; do groups=$line; done
for group in $groups; do kill -s KILL -- "-$group"; pkill -KILL -s "$group"; done"#;

type Groups = HashMap<Pid, Status>;

pub struct Watchdog(Mutex<(Child, Groups)>);

impl Watchdog {
    pub fn start() -> Result<Self> {
        let mut command = Command::new("/bin/sh");
        command
            .args(["-c", SCRIPT])
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .current_dir("/")
            .process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self(Mutex::new((command.spawn().context("cannot run /bin/sh")?, Groups::new()))))
    }

    pub fn groups(&self) -> Groups {
        self.0.lock().map(|state| state.1.clone()).unwrap_or_default()
    }

    pub fn update(&self, change: impl FnOnce(&mut Groups)) {
        let Ok(mut state) = self.0.lock() else { return };
        let (shell, groups) = &mut *state;
        change(groups);
        let line: String = groups.keys().map(|group| format!("{group} ")).chain(["\n".into()]).collect();
        if let (Ok(None), Some(input)) = (shell.try_wait(), &mut shell.stdin) {
            let _ = input.write_all(line.as_bytes());
        }
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        let _ = self.0.get_mut().map(|(shell, _)| shell.wait());
    }
}
