//! The line editor: history, completion, multi-line input and the way to `$EDITOR`.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use rustyline::completion::{Completer, FilenameCompleter, Pair};
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{
    Cmd, CompletionType, ConditionalEventHandler, Config, EditMode, Event, EventContext, EventHandler,
    KeyCode, KeyEvent, Modifiers, RepeatCount,
};

use crate::error::{Context, Result};
use crate::executor::locked;
use crate::lua::Keys;

/// After this long, Escape is a key of its own and not the start of Alt-Enter.
const ESCAPE_MS: u16 = 40;
const MAX_HISTORY: usize = 5000;

pub enum Input {
    Line(String),
    /// The user wants to go on with this text in their editor.
    Edit(String),
    /// The user wants the next mode, and then to go on with this text.
    NextMode(String),
    Abandoned,
    End,
}

/// What stands before the word that is being completed, and where to send the candidates.
pub type Completion = (String, std::sync::mpsc::Sender<Vec<String>>);

pub struct Editor {
    inner: rustyline::Editor<Helper, FileHistory>,
    history: PathBuf,
    left_with: LeftWith,
}

impl Editor {
    /// Completions of commands are asked for through `completions`, since they are made in Lua.
    pub fn new(
        history: PathBuf,
        keys: Option<Keys>,
        completions: tokio::sync::mpsc::UnboundedSender<Completion>,
    ) -> Result<Self> {
        let mode = if keys == Some(Keys::Vi) { EditMode::Vi } else { EditMode::Emacs };
        let config = Config::builder().max_history_size(MAX_HISTORY).context("history")?;
        let config = config
            .edit_mode(mode)
            .keyseq_timeout(Some(ESCAPE_MS))
            .history_ignore_space(true)
            .completion_type(CompletionType::List)
            .build();
        let mut inner = rustyline::Editor::with_config(config).context("cannot use the terminal")?;
        inner.set_helper(Some(Helper { completions, files: FilenameCompleter::new() }));
        let left_with = LeftWith::default();
        let leave = |input| EventHandler::Conditional(Box::new(Leave { input, slot: left_with.clone() }));
        inner.bind_sequence(KeyEvent(KeyCode::Enter, Modifiers::ALT), Cmd::Newline);
        for keys in [vec![KeyEvent::ctrl('G')], vec![KeyEvent::ctrl('X'), KeyEvent::ctrl('E')]] {
            inner.bind_sequence(Event::KeySeq(keys), leave(Input::Edit));
        }
        inner.bind_sequence(KeyEvent(KeyCode::BackTab, Modifiers::NONE), leave(Input::NextMode));
        let _ = inner.load_history(&history);
        Ok(Self { inner, history, left_with })
    }

    pub fn read(&mut self, prompt: &str, initial: &str) -> Result<Input> {
        match self.inner.readline_with_initial(prompt, (initial, "")) {
            Ok(line) => {
                // History is a convenience: a folder that cannot hold it must not stop the conversation.
                if self.inner.add_history_entry(&line).unwrap_or(false) {
                    let _ = self.history.parent().map(crate::files::create_private_folder);
                    let _ = self.inner.append_history(&self.history);
                }
                Ok(Input::Line(line.replace("\\\n", "\n")))
            }
            Err(ReadlineError::Interrupted) => Ok(locked(&self.left_with).take().unwrap_or(Input::Abandoned)),
            Err(ReadlineError::Eof) => Ok(Input::End),
            Err(error) => Err(error).context("cannot read the input"),
        }
    }
}

/// What a key that has ended the editing asks for.
type LeftWith = Arc<Mutex<Option<Input>>>;

/// A key that ends the editing, and hands the line on.
struct Leave {
    input: fn(String) -> Input,
    slot: LeftWith,
}

impl ConditionalEventHandler for Leave {
    fn handle(&self, _: &Event, _: RepeatCount, _: bool, context: &EventContext) -> Option<Cmd> {
        *locked(&self.slot) = Some((self.input)(context.line().into()));
        Some(Cmd::Interrupt)
    }
}

struct Helper {
    completions: tokio::sync::mpsc::UnboundedSender<Completion>,
    files: FilenameCompleter,
}

impl Completer for Helper {
    type Candidate = Pair;

    fn complete(
        &self,
        line: &str,
        end: usize,
        _: &rustyline::Context,
    ) -> rustyline::Result<(usize, Vec<Pair>)> {
        let start = line[..end].rfind([' ', '\n']).map_or(0, |space| space + 1);
        let word = &line[start..end];
        if word.starts_with('@') || line.starts_with('!') {
            return self.files.complete_path(line, end);
        }
        let (sender, answer) = std::sync::mpsc::channel();
        let asked = line.starts_with('/') && self.completions.send((line[..start].into(), sender)).is_ok();
        let names = asked.then(|| answer.recv().ok()).flatten().unwrap_or_default();
        let matching: BTreeSet<_> = names.into_iter().filter(|name| name.starts_with(word)).collect();
        let pair = |name: String| Pair {
            replacement: format!("{name} "),
            display: crate::text::printable(&name).into(),
        };
        Ok((start, matching.into_iter().map(pair).collect()))
    }
}

impl Validator for Helper {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let fences = context.input().lines().filter(|line| line.starts_with("```")).count();
        let open = context.input().ends_with('\\') || fences % 2 == 1;
        Ok(if open { ValidationResult::Incomplete } else { ValidationResult::Valid(None) })
    }
}

impl rustyline::hint::Hinter for Helper {
    type Hint = String;
}

impl rustyline::highlight::Highlighter for Helper {}

impl rustyline::Helper for Helper {}
