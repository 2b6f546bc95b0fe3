//! Switches the terminal between its usual state and one that sends each key as it is pressed.

use std::sync::Mutex;

use rustix::termios::{
    InputModes, LocalModes, OptionalActions, SpecialCodeIndex, Termios, tcgetattr, tcsetattr,
};

use crate::error::{Context, Result};
use crate::executor::locked;
use crate::terminal::print;

/// Bracketed paste, and the kitty keyboard protocol, which tells Shift-Enter from Enter. A terminal ignores what it lacks.
const ON: &str = "\x1b[?2004h\x1b[>1u";
const OFF: &str = "\x1b[<u\x1b[?2004l\x1b[?25h";

/// The usual state, while the terminal is in another. The process may exit from anywhere, as by Lua's `os.exit`.
static TO_RESTORE: Mutex<Option<Termios>> = Mutex::new(None);

pub struct Modes {
    usual: Termios,
}

impl Modes {
    pub fn new() -> Result<Self> {
        // SAFETY: the function lives as long as the process, and does not unwind.
        unsafe { libc::atexit(restore) };
        Ok(Self { usual: tcgetattr(std::io::stdin()).context("cannot use the terminal")? })
    }

    /// Output is processed as before, so a newline still returns the cursor.
    pub fn enter(&self) {
        let mut raw = self.usual.clone();
        raw.local_modes.remove(LocalModes::ECHO | LocalModes::ICANON | LocalModes::IEXTEN | LocalModes::ISIG);
        raw.input_modes.remove(InputModes::ICRNL | InputModes::IXON);
        raw.special_codes[SpecialCodeIndex::VMIN] = 1;
        raw.special_codes[SpecialCodeIndex::VTIME] = 0;
        let _ = tcsetattr(std::io::stdin(), OptionalActions::Now, &raw);
        let _ = print(ON);
        *locked(&TO_RESTORE) = Some(self.usual.clone());
    }
}

/// Gives the terminal its usual state back. It takes no lock that a stuck thread could hold.
pub extern "C" fn restore() {
    if let Some(usual) = locked(&TO_RESTORE).take() {
        let _ = rustix::io::write(std::io::stdout(), OFF.as_bytes());
        let _ = tcsetattr(std::io::stdin(), OptionalActions::Now, &usual);
    }
}
