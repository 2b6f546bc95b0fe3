//! A terminal whose input line stays live while output goes on above it.
//!
//! One thread reads the keyboard and another hears the line editor, so typing never waits for Lua.

mod canvas;
pub mod editor;
mod keyboard;
mod keys;
mod modes;

use std::sync::{Arc, Mutex, MutexGuard};

use serde::Serialize;
use tokio::sync::mpsc::UnboundedSender;

use crate::error::Result;
use crate::executor::{OnDrop, locked};
pub use canvas::{Canvas, Frame, size};
use editor::Editor;
pub use keyboard::Keyboard;
use modes::Modes;
pub use modes::restore;

/// What the user has done.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Input {
    /// A key that is bound. Later keys wait until it is [released](Keyboard::release).
    Key {
        name: String,
        serial: u64,
    },
    /// Later keys wait for this too.
    Paste {
        text: String,
        serial: u64,
    },
    /// The line or its cursor has changed. It may have changed again since, so the canvas tells how it is now.
    Change,
    Resize,
    /// The keyboard has gone.
    End,
    EditorLost,
}

pub struct Terminal {
    pub editor: Arc<Editor>,
    pub keyboard: Arc<Keyboard>,
    shared: Arc<Shared>,
}

/// What the threads share.
struct Shared {
    canvas: Mutex<Canvas>,
    modes: Modes,
    inputs: UnboundedSender<Input>,
}

/// Whether there is a person at a terminal that can move its cursor.
pub fn is_possible() -> bool {
    use std::io::IsTerminal;
    let is_capable =
        std::env::var("TERM").is_ok_and(|name| !["", "dumb", "emacs", "cons25"].contains(&&*name));
    is_capable && std::io::stdin().is_terminal() && std::io::stdout().is_terminal()
}

impl Terminal {
    pub fn open(history: &std::path::Path, is_vi: bool, inputs: UnboundedSender<Input>) -> Result<Self> {
        let shared = Arc::new(Shared { canvas: Mutex::default(), modes: Modes::new()?, inputs });
        let editor = Editor::start(history, is_vi, shared.clone())?;
        shared.modes.enter();
        let keyboard = Keyboard::start(editor.clone(), shared.clone()).inspect_err(|_| restore())?;
        Ok(Self { editor, keyboard, shared })
    }

    pub fn canvas(&self) -> MutexGuard<'_, Canvas> {
        locked(&self.shared.canvas)
    }

    /// Gives the terminal to another program until the guard is dropped. What is printed meanwhile waits.
    pub fn lend(&self) -> impl Drop + use<> {
        let (keyboard, shared) = (self.keyboard.clone(), self.shared.clone());
        if keyboard.pause() {
            shared.step_aside();
        }
        OnDrop(move || keyboard.resume(|| shared.come_back()))
    }

    pub fn close(&self) {
        std::mem::forget(self.lend());
    }
}

impl Shared {
    fn step_aside(&self) {
        locked(&self.canvas).hide();
        restore();
    }

    fn come_back(&self) {
        self.modes.enter();
        locked(&self.canvas).show();
    }

    fn send(&self, input: Input) {
        // Nobody listens once the REPL has ended.
        let _ = self.inputs.send(input);
    }
}
