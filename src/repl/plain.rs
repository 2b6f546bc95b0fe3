//! The REPL's input where there is no terminal to draw on: piped lines, or a dumb terminal.

use std::cell::Cell;

use rustyline::error::ReadlineError;
use rustyline::history::MemHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};

use crate::error::{Context, Result};
use crate::executor::unblock;
use crate::session::Mode;

#[derive(Default)]
pub struct Lines(Cell<Option<rustyline::Editor<Continuation, MemHistory>>>);

impl Lines {
    /// Gives nothing at the end of the input. It reads on another thread, so that sub-agents and jobs go on meanwhile.
    pub async fn read(&self, mode: Mode) -> Result<Option<String>> {
        let mut editor = match self.0.take() {
            Some(editor) => editor,
            None => rustyline::Editor::with_history(Default::default(), MemHistory::new())
                .context("cannot read the input")?,
        };
        editor.set_helper(Some(Continuation));
        let prompt = if mode == Mode::Auto { "› ".into() } else { format!("{mode} › ") };
        let (line, editor) = unblock(move || Ok((editor.readline(&prompt), editor))).await?;
        self.0.set(Some(editor));
        match line {
            Ok(line) => Ok(Some(line.replace("\\\n", "\n"))),
            Err(ReadlineError::Interrupted) => Ok(Some(String::new())),
            Err(ReadlineError::Eof) => Ok(None),
            Err(error) => Err(error).context("cannot read the input"),
        }
    }
}

/// A message goes on after a backslash, and inside a code fence.
struct Continuation;

impl Validator for Continuation {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let fences = context.input().lines().filter(|line| line.starts_with("```")).count();
        let open = context.input().ends_with('\\') || fences % 2 == 1;
        Ok(if open { ValidationResult::Incomplete } else { ValidationResult::Valid(None) })
    }
}

impl rustyline::completion::Completer for Continuation {
    type Candidate = String;
}

impl rustyline::hint::Hinter for Continuation {
    type Hint = String;
}

impl rustyline::highlight::Highlighter for Continuation {}

impl rustyline::Helper for Continuation {}
