//! The line editor's own process: rustyline, with its history, its search, and its emacs and vi keys.
//! Orders and reports go through standard error, which is a socket.

use std::borrow::Cow;
use std::io::BufReader;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustyline::completion::{Completer, FilenameCompleter, Pair};
use rustyline::config::Configurer;
use rustyline::error::ReadlineError;
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::history::FileHistory;
use rustyline::{
    Cmd, ColorMode, ConditionalEventHandler, Config, EditMode, Event, EventContext, EventHandler, KeyEvent,
    RepeatCount,
};

use super::{ATTENTION, Draft, Order, Report, receive, send};
use crate::executor::locked;

const MAX_HISTORY: usize = 5000;
/// An order is sent before its key. If none has come by then, the key was a repeat.
const ORDER_TIME: Duration = Duration::from_millis(20);

type Editor = rustyline::Editor<Reporter, FileHistory>;

struct State {
    socket: UnixStream,
    orders: Receiver<Order>,
    /// An order that needs the editing to start again.
    unfinished: Option<Order>,
    /// Whether the next report answers an order.
    owes_answer: bool,
    search: Option<String>,
}

#[derive(Clone)]
struct Reporter(Arc<Mutex<State>>);

/// The arguments are the history's file, and perhaps `vi`. It ends with its parent.
pub fn run() -> rustyline::Result<()> {
    let history = PathBuf::from(std::env::args_os().nth(2).unwrap_or_default());
    let socket = UnixStream::from(std::io::stderr().as_fd().try_clone_to_owned()?);
    let (mut incoming, (sender, orders)) = (BufReader::new(socket.try_clone()?), channel());
    std::thread::spawn(move || {
        while receive(&mut incoming).is_some_and(|order| sender.send(order).is_ok()) {}
        std::process::exit(0);
    });
    let reporter = Reporter(Arc::new(Mutex::new(State {
        socket,
        orders,
        unfinished: None,
        owes_answer: false,
        search: None,
    })));

    // Each key comes whole, so Escape needs no time to be told from a sequence. Only with colours does it report the line.
    let config = Config::builder().max_history_size(MAX_HISTORY)?.history_ignore_space(true);
    let mut editor =
        Editor::with_config(config.keyseq_timeout(Some(0)).color_mode(ColorMode::Forced).build())?;
    editor.set_edit_mode(edit_mode(std::env::args_os().nth(3).is_some()));
    editor.set_helper(Some(reporter.clone()));
    editor.bind_sequence(KeyEvent::from(ATTENTION), EventHandler::Conditional(Box::new(reporter.clone())));
    let _ = editor.load_history(&history);

    let (mut text, mut cursor) = (String::new(), 0);
    loop {
        match editor.readline_with_initial("", text.split_at(text.floor_char_boundary(cursor))) {
            Ok(line) => (cursor, text) = (line.len(), line),
            Err(ReadlineError::Interrupted | ReadlineError::Eof) => (text, cursor) = Default::default(),
            Err(error) => return Err(error),
        }
        let mut state = locked(&reporter.0);
        if let Some(Order::Set { text: new_text, cursor: new_cursor, remember, is_vi }) =
            state.unfinished.take()
        {
            (text, cursor, state.owes_answer) = (new_text, new_cursor, true);
            editor.set_edit_mode(edit_mode(is_vi));
            remember.inspect(|line| add_to_history(&mut editor, line, &history));
        }
    }
}

fn edit_mode(is_vi: bool) -> EditMode {
    if is_vi { EditMode::Vi } else { EditMode::Emacs }
}

/// History is a convenience: a folder that cannot hold it must not stop the conversation.
fn add_to_history(editor: &mut Editor, line: &str, file: &Path) {
    if editor.add_history_entry(line).unwrap_or(false) {
        let _ = file.parent().map(crate::files::create_private_folder);
        let _ = editor.append_history(file);
    }
}

impl State {
    fn report(&mut self, text: &str, cursor: usize) {
        let draft = Draft { text: text.into(), cursor, search: self.search.take() };
        let _ = send(&self.socket, &Report { draft, answers_order: std::mem::take(&mut self.owes_answer) });
    }
}

impl ConditionalEventHandler for Reporter {
    fn handle(&self, _: &Event, _: RepeatCount, _: bool, context: &EventContext) -> Option<Cmd> {
        let mut state = locked(&self.0);
        match state.orders.recv_timeout(ORDER_TIME) {
            Ok(Order::Report) => {
                state.owes_answer = true;
                state.report(context.line(), context.pos());
            }
            Ok(order) => {
                state.unfinished = Some(order);
                return Some(Cmd::Interrupt);
            }
            Err(_) => {}
        }
        Some(Cmd::Noop)
    }
}

/// rustyline calls these whenever it would draw.
impl Highlighter for Reporter {
    fn highlight<'l>(&self, line: &'l str, cursor: usize) -> Cow<'l, str> {
        locked(&self.0).report(line, cursor);
        line.into()
    }

    fn highlight_prompt<'b, 's: 'b, 'p: 'b>(&'s self, prompt: &'p str, is_usual: bool) -> Cow<'b, str> {
        locked(&self.0).search = (!is_usual).then(|| prompt.into());
        prompt.into()
    }

    fn highlight_char(&self, _: &str, _: usize, _: CmdKind) -> bool {
        true
    }
}

/// For the paths that Lua leaves to it.
impl Completer for Reporter {
    type Candidate = Pair;

    fn complete(
        &self,
        line: &str,
        end: usize,
        _: &rustyline::Context,
    ) -> rustyline::Result<(usize, Vec<Pair>)> {
        FilenameCompleter::new().complete_path(line, end)
    }
}

impl rustyline::hint::Hinter for Reporter {
    type Hint = String;
}

impl rustyline::validate::Validator for Reporter {}

impl rustyline::Helper for Reporter {}
