//! Reads the keyboard. A bound key goes to Lua, and any other to the line editor, in the order in which they came.

use std::collections::{HashSet, VecDeque};
use std::io::Read;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::editor::Editor;
use super::keys::{Parser, Pressed};
use super::{Input, Shared};
use crate::error::{Context, Result};
use crate::executor::locked;

/// After this long, Escape is a key of its own and not the start of a sequence.
const ESCAPE_TIME: Timespec = Timespec { tv_sec: 0, tv_nsec: 25_000_000 };
/// With these the line editor would take the next key literally, or stop itself.
const NOT_FOR_THE_EDITOR: [&str; 3] = ["ctrl-v", "ctrl-q", "ctrl-z"];

/// Why the thread is woken.
const RESIZED: u8 = b'r';
const CHANGED: u8 = b'c';

pub struct Keyboard {
    state: Mutex<State>,
    waker: UnixStream,
    editor: Arc<Editor>,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct State {
    /// Keys wait until the first bindings are known.
    bound: Option<HashSet<String>>,
    waiting: VecDeque<Pressed>,
    /// The bytes of the key that Lua is dealing with.
    with_lua: Option<Vec<u8>>,
    /// Counts the keys that have gone to Lua.
    serial: u64,
    /// Whether Ctrl-C is an interrupt, and not a key.
    is_busy: bool,
    /// How many borrowers the terminal has.
    pauses: u32,
}

impl Keyboard {
    pub(super) fn start(editor: Arc<Editor>, shared: Arc<Shared>) -> Result<Arc<Self>> {
        let (waker, woken) = UnixStream::pair().context("cannot read the keyboard")?;
        let descriptor = waker.as_raw_fd();
        // SAFETY: the handler only writes to a socket, which the thread keeps open for as long as the process lives.
        let on_resize = move || _ = unsafe { libc::write(descriptor, [RESIZED].as_ptr().cast(), 1) };
        waker.set_nonblocking(true).context("cannot read the keyboard")?;
        // SAFETY: `write` is async-signal-safe.
        unsafe { signal_hook_registry::register(libc::SIGWINCH, on_resize) }
            .context("cannot handle signals")?;
        let keyboard = Arc::new(Self { state: Mutex::default(), waker, editor, shared });
        let reader = keyboard.clone();
        std::thread::spawn(move || {
            reader.read(&woken);
            reader.shared.send(Input::End);
            std::mem::forget((reader, woken));
        });
        Ok(keyboard)
    }

    pub fn bind(&self, names: HashSet<String>) {
        self.change(|state| state.bound = Some(names));
    }

    pub fn set_busy(&self, is_busy: bool) {
        locked(&self.state).is_busy = is_busy;
    }

    /// Lets the keys after the one with this serial go on. With `pass_on`, the line editor gets that one after all.
    pub fn release(&self, serial: Option<u64>, pass_on: bool) {
        self.change(|state| {
            if serial.is_none_or(|serial| serial == state.serial)
                && let Some(bytes) = state.with_lua.take()
                && pass_on
            {
                self.editor.press(&bytes);
            }
        });
    }

    /// Once this returns, nothing more is read. Returns whether it was reading.
    pub(super) fn pause(&self) -> bool {
        let mut state = locked(&self.state);
        state.pauses += 1;
        state.pauses == 1
    }

    pub(super) fn resume(&self, before_reading: impl FnOnce()) {
        self.change(|state| {
            state.pauses -= 1;
            if state.pauses == 0 {
                before_reading();
            }
        });
        let _ = rustix::io::write(&self.waker, &[CHANGED]);
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = locked(&self.state);
        change(&mut state);
        self.route(&mut state);
    }

    /// Returns when the keyboard has gone.
    fn read(&self, mut woken: &UnixStream) {
        let (stdin, mut parser, mut bytes) = (std::io::stdin(), Parser::default(), vec![0; 64 << 10]);
        loop {
            let mut sources = vec![PollFd::new(woken, PollFlags::IN), PollFd::new(&stdin, PollFlags::IN)];
            sources.truncate(if locked(&self.state).pauses > 0 { 1 } else { 2 });
            match poll(&mut sources, parser.is_undecided().then_some(&ESCAPE_TIME)) {
                Ok(0) => self.change(|state| state.waiting.push_back(parser.take_escape())),
                Ok(_) if !sources[0].revents().is_empty() => {
                    let count = woken.read(&mut bytes).unwrap_or(0);
                    if bytes[..count].contains(&RESIZED) {
                        locked(&self.shared.canvas).draw();
                        self.shared.send(Input::Resize);
                    }
                }
                Ok(_) => {
                    let mut state = locked(&self.state);
                    if state.pauses == 0 {
                        let Ok(count @ 1..) = rustix::io::read(&stdin, &mut bytes) else { return };
                        parser
                            .feed(&bytes[..count])
                            .into_iter()
                            .for_each(|pressed| self.take(&mut state, pressed));
                    }
                }
                Err(rustix::io::Errno::INTR) => {}
                Err(_) => return,
            }
        }
    }

    /// Ctrl-C and Ctrl-Z work even if Lua never answers.
    fn take(&self, state: &mut State, pressed: Pressed) {
        // SAFETY: it only sends a signal.
        let signal = |process, number| _ = unsafe { libc::kill(process, number) };
        match &pressed {
            Pressed::Key { name, .. } if name == "ctrl-c" && (state.is_busy || state.with_lua.is_some()) => {
                signal(std::process::id() as i32, libc::SIGINT);
            }
            Pressed::Key { name, .. } if name == "ctrl-z" => {
                self.shared.step_aside();
                // SAFETY: it only stops this process. It returns once the process has been continued.
                unsafe { libc::raise(libc::SIGTSTP) };
                self.shared.come_back();
            }
            _ => {
                state.waiting.push_back(pressed);
                self.route(state);
            }
        }
    }

    fn route(&self, state: &mut State) {
        while state.with_lua.is_none()
            && state.pauses == 0
            && let Some(bound) = &state.bound
            && let Some(pressed) = state.waiting.pop_front()
        {
            let serial = state.serial + 1;
            let (input, bytes) = match pressed {
                Pressed::Paste(text) => (Input::Paste { text, serial }, Vec::new()),
                Pressed::Key { name, mut bytes } => {
                    if NOT_FOR_THE_EDITOR.contains(&&*name) {
                        bytes.clear();
                    }
                    if !bound.contains(&name) {
                        self.editor.press(&bytes);
                        continue;
                    }
                    (Input::Key { name, serial }, bytes)
                }
            };
            (state.serial, state.with_lua) = (serial, Some(bytes));
            self.shared.send(input);
        }
    }
}
