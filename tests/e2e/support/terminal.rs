//! The binary in a pseudo-terminal, with an emulator that shows what a person would see.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::ptr::null_mut;
use std::sync::{Arc, Mutex};

use memchr::memmem::rfind;

use super::eventually;

const ROWS: u16 = 40;

pub struct Terminal {
    pub child: Child,
    keyboard: File,
    shown: Arc<Mutex<Vec<u8>>>,
    emulator: Arc<Mutex<vt100::Parser>>,
    /// How much of the plain text has been matched already.
    seen: usize,
}

impl Terminal {
    pub fn start(mut command: Command, columns: u16) -> Self {
        let (mut master, mut slave) = (0, 0);
        let mut size = libc::winsize { ws_row: ROWS, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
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
        if command.get_envs().all(|(name, _)| name != "TERM") {
            command.env("TERM", "xterm-256color");
        }
        command.stdin(line.try_clone().unwrap()).stdout(line.try_clone().unwrap()).stderr(line);
        let (shown, mut screen) = (Arc::<Mutex<Vec<u8>>>::default(), keyboard.try_clone().unwrap());
        let emulator = Arc::new(Mutex::new(vt100::Parser::new(
            ROWS.try_into().unwrap(),
            columns.try_into().unwrap(),
            10_000,
        )));
        let (filled, fed) = (shown.clone(), emulator.clone());
        std::thread::spawn(move || {
            let (mut block, mut unshown) = ([0; 4096], Vec::new());
            while let Ok(count @ 1..) = screen.read(&mut block) {
                unshown.extend(&block[..count]);
                // As in a terminal that synchronises its output, no frame is seen half drawn.
                let (begun, ended) = (rfind(&unshown, b"\x1b[?2026h"), rfind(&unshown, b"\x1b[?2026l"));
                let whole: Vec<u8> =
                    unshown.drain(..begun.filter(|_| begun > ended).unwrap_or(unshown.len())).collect();
                fed.lock().unwrap().process(&whole);
                filled.lock().unwrap().extend(whole);
            }
        });
        Self { child: command.spawn().unwrap(), keyboard, shown, emulator, seen: 0 }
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

    /// The rows of the scrollback and of the screen.
    pub fn screen(&self) -> String {
        let mut emulator = self.emulator.lock().unwrap();
        let (screen, mut rows) = (emulator.screen_mut(), Vec::new());
        screen.set_scrollback(usize::MAX);
        for back in (1..=screen.scrollback()).rev() {
            screen.set_scrollback(back);
            rows.extend(screen.rows(0, u16::MAX).next());
        }
        screen.set_scrollback(0);
        rows.extend(screen.rows(0, u16::MAX));
        rows.iter().map(|row| row.trim_end()).collect::<Vec<_>>().join("\n").trim_end().into()
    }

    /// The rows of the screen alone.
    pub fn visible(&self) -> String {
        self.emulator.lock().unwrap().screen().contents()
    }

    /// The row that the cursor is in, up to the cursor.
    pub fn before_cursor(&self) -> String {
        let emulator = self.emulator.lock().unwrap();
        let (row, column) = emulator.screen().cursor_position();
        emulator.screen().contents_between(row, 0, row, column)
    }

    pub fn resize(&mut self, columns: u16) -> &mut Self {
        let mut emulator = self.emulator.lock().unwrap();
        emulator.screen_mut().set_size(ROWS.try_into().unwrap(), columns.try_into().unwrap());
        let size = libc::winsize { ws_row: ROWS, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        // SAFETY: the descriptor is open, and this request takes a `winsize`.
        unsafe { libc::ioctl(self.keyboard.as_raw_fd(), libc::TIOCSWINSZ, &size) };
        drop(emulator);
        self
    }

    #[track_caller]
    pub fn until(&mut self, what: &str, holds: impl Fn(&str) -> bool) -> &mut Self {
        let start = std::time::Instant::now();
        while !holds(&self.screen()) {
            assert!(start.elapsed().as_secs() < 30, "gave up waiting for {what:?} in:\n{}", self.screen());
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
        self
    }

    #[track_caller]
    pub fn shows(&mut self, text: &str) -> &mut Self {
        self.until(text, |screen| screen.contains(text))
    }

    #[track_caller]
    pub fn hides(&mut self, text: &str) -> &mut Self {
        self.until(&format!("the end of {text}"), |screen| !screen.contains(text))
    }

    /// Waits until the REPL has nothing to do, and types.
    #[track_caller]
    pub fn prompted(&mut self, keys: &str) -> &mut Self {
        self.until("a free prompt", |screen| screen.contains('›') && !screen.contains("Esc stops"));
        self.press(keys)
    }

    #[track_caller]
    pub fn enter(&mut self, line: &str) -> &mut Self {
        self.seen = self.prompted("").plain().len();
        self.press(&format!("{line}\r"))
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
            assert!(start.elapsed().as_secs() < 30, "{text:?} did not appear in:\n{}", self.screen());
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
