//! The binary in a pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::FromRawFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::ptr::null_mut;
use std::sync::{Arc, Mutex};

use super::eventually;

pub struct Terminal {
    pub child: Child,
    keyboard: File,
    shown: Arc<Mutex<Vec<u8>>>,
    /// How much of the plain text has been matched already.
    seen: usize,
}

impl Terminal {
    pub fn start(mut command: Command, columns: u16) -> Self {
        let (mut master, mut slave) = (0, 0);
        let mut size = libc::winsize { ws_row: 40, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        // SAFETY: openpty fills in two new descriptors, and the child makes only system calls.
        let (keyboard, line) = unsafe {
            assert_eq!(libc::openpty(&mut master, &mut slave, null_mut(), null_mut(), &raw mut size), 0);
            [master, slave]
                .iter()
                .for_each(|fd| assert_eq!(libc::fcntl(*fd, libc::F_SETFD, libc::FD_CLOEXEC), 0));
            command.pre_exec(|| {
                libc::setsid();
                libc::ioctl(0, libc::TIOCSCTTY as _, 0);
                Ok(())
            });
            (File::from_raw_fd(master), File::from_raw_fd(slave))
        };
        command
            .env("TERM", "xterm-256color")
            .stdin(line.try_clone().unwrap())
            .stdout(line.try_clone().unwrap())
            .stderr(line);
        let (shown, mut screen) = (Arc::<Mutex<Vec<u8>>>::default(), keyboard.try_clone().unwrap());
        let filled = shown.clone();
        std::thread::spawn(move || {
            let mut block = [0; 4096];
            while let Ok(count @ 1..) = screen.read(&mut block) {
                filled.lock().unwrap().extend(&block[..count]);
            }
        });
        Self { child: command.spawn().unwrap(), keyboard, shown, seen: 0 }
    }

    pub fn raw(&self) -> String {
        String::from_utf8_lossy(&self.shown.lock().unwrap()).into()
    }

    pub fn plain(&self) -> String {
        console::strip_ansi_codes(&self.raw()).replace('\r', "")
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Waits for a fresh prompt, and types at it.
    #[track_caller]
    pub fn prompted(&mut self, keys: &str) -> &mut Self {
        let ready = |raw: String| raw.rfind("\x1b[?2004h") > raw.rfind("\x1b[?2004l");
        self.expect("› ");
        eventually("the line editor", || ready(self.raw()));
        self.press(keys)
    }

    #[track_caller]
    pub fn enter(&mut self, line: &str) -> &mut Self {
        let lines = |terminal: &Self| terminal.raw().matches("\x1b[?2004l").count();
        let before = lines(self.prompted(""));
        self.press(&format!("{line}\r"));
        eventually("the line to be taken", || lines(self) > before);
        let raw = self.raw();
        let taken = raw.match_indices("\x1b[?2004l").nth(before).unwrap().0;
        self.seen = console::strip_ansi_codes(&raw[..taken]).replace('\r', "").len();
        self
    }

    #[track_caller]
    pub fn expect(&mut self, text: &str) -> &mut Self {
        let start = std::time::Instant::now();
        loop {
            let plain = self.plain();
            if let Some(at) = plain.get(self.seen..).and_then(|rest| rest.find(text)) {
                self.seen += at + text.len();
                return self;
            }
            assert!(start.elapsed().as_secs() < 30, "{text:?} did not appear in:\n{plain}");
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
    }

    pub fn status(&mut self) -> Option<i32> {
        eventually("the exit", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
