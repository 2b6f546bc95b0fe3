//! Switches the terminal between its usual state and one that sends each key as it is pressed.

use rustix::termios::{
    InputModes, LocalModes, OptionalActions, SpecialCodeIndex, Termios, tcgetattr, tcsetattr,
};

use crate::error::{Context, Result};
use crate::terminal::print;

/// Bracketed paste, and the kitty keyboard protocol, which tells Shift-Enter from Enter. A terminal ignores what it lacks.
const ON: &str = "\x1b[?2004h\x1b[>1u";
const OFF: &str = "\x1b[<u\x1b[?2004l";

pub struct Modes {
    usual: Termios,
}

impl Modes {
    pub fn new() -> Result<Self> {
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
    }

    pub fn leave(&self) {
        let _ = print(OFF);
        let _ = tcsetattr(std::io::stdin(), OptionalActions::Now, &self.usual);
    }
}
