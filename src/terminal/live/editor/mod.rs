//! The line editor.
//!
//! rustyline draws on standard output, and reads until a line is finished. So it runs in a child process, on a
//! pseudo-terminal of its own: it gets the keys, reports the line after each, and the canvas draws that.

pub mod child;

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};
use serde::{Deserialize, Serialize};

use super::{Input, Shared};
use crate::error::{Context, Result, fail};
use crate::executor::locked;

/// The first argument with which Selkie becomes the line editor.
pub const ARGUMENT: &str = "__line-editor";
/// A key that nobody types. It has the editor take its next order, after all the keys before it.
const ATTENTION: char = '\u{10fffd}';
/// A command of several keys, such as vi's `d`, swallows the key after it.
const ATTENTION_AGAIN: Duration = Duration::from_millis(50);

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Draft {
    pub text: String,
    /// The bytes before the cursor.
    pub cursor: usize,
    /// The prompt of a search in the history, while there is one.
    pub search: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub enum Order {
    Report,
    /// `remember` goes into the history.
    Set {
        text: String,
        cursor: usize,
        remember: Option<String>,
        is_vi: bool,
    },
}

#[derive(Serialize, Deserialize)]
struct Report {
    draft: Draft,
    answers_order: bool,
}

pub struct Editor(Mutex<Link>);

struct Link {
    keys: File,
    orders: UnixStream,
    answers: Receiver<Draft>,
}

impl Editor {
    pub(super) fn start(history: &Path, is_vi: bool, shared: Arc<Shared>) -> Result<Arc<Self>> {
        let start = || -> std::io::Result<Arc<Self>> {
            let ((keys, line), (orders, theirs)) = (pseudo_terminal()?, UnixStream::pair()?);
            let mut command = Command::new(std::env::current_exe()?);
            command
                .arg(ARGUMENT)
                .arg(history)
                .args(is_vi.then_some("vi"))
                .env("TERM", "xterm")
                .process_group(0);
            let mut child =
                command.stdin(line).stdout(Stdio::null()).stderr(OwnedFd::from(theirs)).spawn()?;
            let (reports, (sender, answers)) = (orders.try_clone()?, channel());
            std::thread::spawn(move || {
                hear(reports, &sender, &shared);
                let _ = child.wait();
                shared.send(Input::EditorLost);
            });
            Ok(Arc::new(Self(Mutex::new(Link { keys: keys.into(), orders, answers }))))
        };
        start().context("cannot start the line editor")
    }

    pub(super) fn press(&self, bytes: &[u8]) {
        // If the editor has gone, the thread that hears it says so.
        let _ = locked(&self.0).keys.write_all(bytes);
    }

    /// Gives the line as it is after the order.
    pub fn order(&self, order: &Order) -> Result<Draft> {
        let mut link = locked(&self.0);
        send(&link.orders, order).context("the line editor")?;
        // It never gives up: an order that was carried out later would change a line that the user has typed since.
        let mut patience = ATTENTION_AGAIN;
        loop {
            write!(link.keys, "{ATTENTION}").context("the line editor")?;
            match link.answers.recv_timeout(patience) {
                Ok(draft) => return Ok(draft),
                Err(RecvTimeoutError::Timeout) => patience *= 2,
                Err(RecvTimeoutError::Disconnected) => fail!("the line editor has ended"),
            }
        }
    }

    /// As a paste, which undo can take back. Gives the line with it.
    pub fn insert(&self, text: &str) -> Result<Draft> {
        self.order(&Order::Report)?;
        self.press(format!("\x1b[200~{}\x1b[201~", text.replace('\x1b', "")).as_bytes());
        self.order(&Order::Report)
    }
}

fn hear(reports: UnixStream, answers: &Sender<Draft>, shared: &Shared) {
    let mut reports = BufReader::new(reports);
    while let Some(Report { draft, answers_order }) = receive(&mut reports) {
        let mut canvas = locked(&shared.canvas);
        canvas.draft = draft.clone();
        if answers_order {
            // Whoever gave the order draws next, with the prompt that belongs to this line.
            let _ = answers.send(draft);
            continue;
        }
        if reports.buffer().is_empty() {
            canvas.draw();
        }
        shared.send(Input::Change);
    }
}

fn send(mut to: &UnixStream, message: &impl Serialize) -> std::io::Result<()> {
    to.write_all(format!("{}\n", serde_json::json!(message)).as_bytes())
}

fn receive<T: serde::de::DeserializeOwned>(from: &mut impl BufRead) -> Option<T> {
    serde_json::from_str(&from.lines().next()?.ok()?).ok()
}

/// Its two ends. It is raw from the start, so keys that come before the editor is ready are kept as they are.
fn pseudo_terminal() -> std::io::Result<(OwnedFd, OwnedFd)> {
    let keys = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
    rustix::io::fcntl_setfd(&keys, rustix::io::FdFlags::CLOEXEC)?;
    grantpt(&keys)?;
    unlockpt(&keys)?;
    let line = rustix::fs::open(
        ptsname(&keys, Vec::new())?,
        OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC,
        Mode::empty(),
    )?;
    let mut raw = tcgetattr(&line)?;
    raw.make_raw();
    tcsetattr(&line, OptionalActions::Now, &raw)?;
    Ok((keys, line))
}
