//! Shows events: the reply on standard output, and everything else on standard error.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt::Write;
use std::io::IsTerminal;
use std::rc::Rc;
use std::time::Duration;

use console::truncate_str;
use futures_util::future::LocalBoxFuture;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressState, ProgressStyle};

use super::lines::{coloured_diff, count, gist, summary, tool_line};
use super::markdown::Markdown;
use super::questions::Asked;
use super::{print, print_line, say, style, width};
use crate::event::{Event, EventKind, Level};
use crate::executor::OnDrop;
use crate::model::Usage;
use crate::text::printable;

const LIVE_LINES: usize = 6;
const LIVE_BYTES: usize = 800;
const MAX_DIFF_LINES: usize = 60;

#[derive(Clone, Copy, PartialEq)]
pub enum View {
    /// Only warnings, logs and progress bars, for scripts and servers.
    Quiet,
    /// Tool calls too.
    Tools,
    /// The reply too, when it has a terminal to stream to.
    Answer,
    /// The reply in any case, and what each turn used.
    Conversation,
    /// Every event as a line of JSON.
    Json,
}

pub struct Screen {
    view: View,
    /// Whether standard output is a terminal.
    pub is_terminal: bool,
    /// If there is one, it gets the events and the questions instead.
    pub takeover: RefCell<Option<Rc<dyn Takeover>>>,
    state: RefCell<State>,
}

/// A display that has the terminal to itself.
pub trait Takeover {
    fn show(&self, event: &Event);

    /// Puts a question, and gives the line that answers it.
    fn ask(&self, asked: &Asked) -> LocalBoxFuture<'static, Option<String>>;
}

#[derive(Default)]
struct State {
    /// The session whose text is the answer. Others are sub-agents.
    session: Option<String>,
    markdown: Markdown,
    /// The spinner or progress bar below the printed lines.
    live: Option<ProgressBar>,
    output: String,
    /// What to say of each running call, and whether another call made it.
    calls: HashMap<String, (String, bool)>,
    in_turn: bool,
    /// What has been used since the progress bar appeared.
    spent: Usage,
    /// What waits to be written while someone types.
    held: Option<Vec<Box<dyn FnOnce()>>>,
}

impl Screen {
    pub fn new(view: View) -> Self {
        Self {
            view,
            is_terminal: std::io::stdout().is_terminal(),
            takeover: RefCell::default(),
            state: RefCell::default(),
        }
    }

    pub fn follow(&self, session: &str) {
        self.state.borrow_mut().session = Some(session.into());
    }

    /// Whether the reply is printed as it arrives.
    pub fn streams(&self) -> bool {
        self.is_terminal && matches!(self.view, View::Answer | View::Conversation)
    }

    /// Ends the display of a turn, however the turn ended.
    pub fn settle(&self) {
        let state = &mut *self.state.borrow_mut();
        state.in_turn = false;
        state.calls.clear();
        state.end_reply();
        state.hide();
    }

    /// Holds all output back until the guard is dropped, while someone types.
    pub fn make_way(&self) -> impl Drop {
        self.state.borrow_mut().hide();
        self.state.borrow_mut().held = Some(Vec::new());
        OnDrop(|| {
            let held = self.state.borrow_mut().held.take();
            held.into_iter().flatten().for_each(|write| write());
        })
    }

    /// Whether the line editor or a question has the keyboard.
    pub fn is_taken(&self) -> bool {
        self.state.borrow().held.is_some()
    }

    pub fn follows(&self, session: &str) -> bool {
        self.state.borrow().session.as_ref().is_none_or(|followed| followed == session)
    }

    pub fn show(&self, event: &Event) {
        if let Some(takeover) = &*self.takeover.borrow() {
            return takeover.show(event);
        } else if self.view == View::Json {
            return drop(print(&format!("{}\n", serde_json::json!(event))));
        }
        let state = &mut *self.state.borrow_mut();
        let ours = event.session.is_some() && event.session == state.session;
        if let EventKind::Reply { usage, .. } = &event.kind {
            state.spent += *usage;
        }
        match &event.kind {
            EventKind::Log { level, message } => state.log(*level, message),
            EventKind::Progress { label, done, total } => state.progress(label, *done, *total),
            EventKind::Retry { attempt, delay, reason } => {
                state.end_reply();
                state.log(Level::Warn, &format!("{reason}; retry {attempt} in {delay:.1} s"));
                state.spin(&format!("waiting {delay:.0} s to try again"), "");
            }
            _ if self.view == View::Quiet => {}
            EventKind::ToolStart { id, name, args, parent } => {
                let call = format!("{} {}", style(printable(name)).bold(), gist(args));
                state.output.clear();
                state.spin(&call, "");
                state.calls.insert(id.clone(), (call, parent.is_some() && (ours || state.session.is_none())));
            }
            EventKind::ToolProgress { id, text } => {
                state.output = tail(&(std::mem::take(&mut state.output) + text)).into();
                let (call, output) =
                    (state.calls.get(id).cloned().unwrap_or_default().0, state.output.clone());
                state.spin(&call, &output);
            }
            EventKind::ToolEnd { id, success, output, diff, .. } => {
                if let Some((call, nested)) =
                    state.calls.remove(id).filter(|(_, nested)| !nested || diff.is_some())
                {
                    state.say(&tool_line(
                        &call,
                        *success,
                        output,
                        nested || !ours && state.session.is_some(),
                    ));
                    diff.iter()
                        .filter(|diff| !diff.is_empty())
                        .for_each(|diff| state.say(&coloured_diff(diff, MAX_DIFF_LINES)));
                }
                state.spin("", "");
            }
            _ if !ours => {}
            EventKind::TurnStart { .. } => {
                state.in_turn = true;
                state.spin("", "");
            }
            EventKind::Reasoning { .. } => state.spin("thinking", ""),
            EventKind::Text { text } if self.streams() => {
                let lines = state.markdown.push(text, width());
                state.print(lines);
                let pending = tail(&state.markdown.pending).to_owned();
                state.spin("", &pending);
            }
            EventKind::Reply { .. } if self.streams() => state.end_reply(),
            EventKind::Reply { text, .. } if self.view == View::Conversation => drop(print_line(text)),
            EventKind::Reply { text, calls: 1.., .. } if !text.trim().is_empty() => {
                state.say(&printable(text.trim()))
            }
            EventKind::Compacted { before, after } => {
                state.log(
                    Level::Info,
                    &format!("compacted from {} to about {} tokens", count(*before), count(*after)),
                );
            }
            EventKind::TurnEnd { usage, context, window, .. }
                if self.view == View::Conversation || self.streams() =>
            {
                state.hide();
                state.log(Level::Info, &summary(usage, *context, *window));
            }
            _ => {}
        }
    }
}

impl State {
    fn end_reply(&mut self) {
        let rest = self.markdown.finish(width());
        self.live.iter().for_each(|live| live.set_message(""));
        self.print(rest);
    }

    fn print(&mut self, text: String) {
        if !text.is_empty() {
            self.above(move || drop(print(&text)));
        }
    }

    fn say(&mut self, line: &str) {
        let line = line.to_owned();
        self.above(|| say(line));
    }

    fn above(&mut self, write: impl FnOnce() + 'static) {
        match (&mut self.held, &self.live) {
            (Some(held), _) => held.push(Box::new(write)),
            (None, Some(live)) => live.suspend(write),
            (None, None) => write(),
        }
    }

    fn log(&mut self, level: Level, message: &str) {
        let message = printable(message);
        match level {
            Level::Debug if std::env::var_os("SELKIE_DEBUG").is_none() => {}
            Level::Debug | Level::Info => self.say(&style(message).dim().to_string()),
            Level::Warn => self.say(&format!("{} {message}", style("warning:").yellow())),
            Level::Error => self.say(&format!("{} {message}", style("error:").red())),
        }
    }

    /// Shows text that is still changing above the spinner, and a label beside it.
    fn spin(&mut self, label: &str, changing: &str) {
        if !self.in_turn || self.held.is_some() || !std::io::stderr().is_terminal() {
            return;
        }
        let live = self.live.get_or_insert_with(|| {
            let look = ProgressStyle::with_template("{msg}{spinner:.cyan} {prefix} {elapsed:.dim}")
                .expect("a valid template");
            let live = ProgressBar::new_spinner().with_style(look);
            live.enable_steady_tick(Duration::from_millis(80));
            live
        });
        live.set_prefix(truncate_str(label, width() - 8, "…").into_owned());
        let changing = printable(changing).replace('\t', "    ");
        let last: Vec<_> = changing.lines().rev().take(LIVE_LINES).collect();
        live.set_message(last.iter().rev().flat_map(|line| [line, "\n"]).collect::<String>());
    }

    fn progress(&mut self, label: &str, done: u64, total: u64) {
        if self.in_turn && done >= total {
            return self.spin("", "");
        } else if self.in_turn {
            return self.spin(&format!("{} {}%", printable(label), done * 100 / total.max(1)), "");
        } else if done >= total || self.held.is_some() {
            return self.hide();
        }
        let bar = self.live.get_or_insert_with(|| {
            self.spent = Usage::default();
            progress_bar(label, done, total)
        });
        bar.set_message(self.spent.cost.map(|dollars| format!(" · ${dollars:.2}")).unwrap_or_default());
        bar.set_position(done);
    }

    fn hide(&mut self) {
        self.live.take().inspect(|live| live.finish_and_clear());
    }
}

fn progress_bar(label: &str, done: u64, total: u64) -> ProgressBar {
    let amount =
        if total > 1 << 24 { "{bytes}/{total_bytes} · {bytes_per_sec}" } else { "{pos}/{len} · {rate}" };
    let rate = |state: &ProgressState, out: &mut dyn Write| {
        write!(out, "{:.1}/s", state.per_sec()).unwrap_or_default()
    };
    let look =
        ProgressStyle::with_template(&format!("{{prefix}} {{wide_bar}} {amount} · {{eta}} left{{msg}}"));
    let look = look.expect("a valid template").with_key("rate", rate);
    let bar = ProgressBar::with_draw_target(Some(total), ProgressDrawTarget::hidden())
        .with_style(look)
        .with_prefix(printable(label).into_owned())
        .with_position(done);
    // What a checkpoint has finished says nothing of the rate, so it is counted and then left out of the estimate.
    bar.tick();
    bar.reset_eta();
    bar.set_draw_target(ProgressDrawTarget::stderr());
    bar
}

fn tail(text: &str) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(LIVE_BYTES))..]
}
