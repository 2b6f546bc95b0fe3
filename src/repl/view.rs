//! Connects the live terminal to lua/selkie/ui, which decides what it shows and what its keys do.

use std::cell::RefCell;
use std::process::{Command, ExitStatus};
use std::rc::{Rc, Weak};
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use mlua::{FromLuaMulti, IntoLuaMulti, Table};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{Mutex, Notify, oneshot};
use tokio::time::{Instant, sleep_until};

use super::primitives;
use crate::error::{Error, Result};
use crate::event::Event;
use crate::lua::{Host, Keys, json};
use crate::session::Session;
use crate::terminal::live::{Input, Terminal};
use crate::terminal::questions::Asked;
use crate::terminal::{Markdown, Signals, Takeover};

/// Events are drawn at most this often. Keys are drawn at once.
const FRAME: Duration = Duration::from_millis(16);
/// The keys after a bound key wait for its action, but no longer than this.
const KEY_PATIENCE: Duration = Duration::from_millis(500);

/// What the REPL's loop has to say.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Notice {
    #[serde(rename = "output")]
    Text {
        text: String,
    },
    Diff {
        text: String,
    },
    /// Goes into the input line.
    Draft {
        text: String,
    },
    Error {
        message: String,
    },
    Interrupted,
    /// The last line has been dealt with.
    Ready,
}

enum News {
    /// An event or a notice.
    Item(Value),
    /// Is answered once all before it has been shown.
    Mark(oneshot::Sender<()>),
}

pub struct View {
    pub terminal: Terminal,
    pub markdown: RefCell<Markdown>,
    /// Lua's lines for the loop. Nothing stands for the end.
    pub submit: UnboundedSender<Option<String>>,
    /// Asks for a draw.
    pub changed: Notify,
    submitted: Mutex<UnboundedReceiver<Option<String>>>,
    news: UnboundedSender<News>,
    unread: RefCell<Option<(UnboundedReceiver<News>, UnboundedReceiver<Input>)>>,
    session: RefCell<Rc<Session>>,
    host: Rc<Host>,
    signals: Signals,
    this: Weak<Self>,
}

impl View {
    pub fn open(host: &Rc<Host>, signals: &Signals, session: &Rc<Session>) -> Result<Rc<Self>> {
        let ((news, unread_news), (inputs, unread_inputs)) = (unbounded_channel(), unbounded_channel());
        let (submit, submitted) = unbounded_channel();
        let is_vi = host.user.keys.get() == Some(Keys::Vi);
        let terminal = Terminal::open(&host.system.folders.data.join("history"), is_vi, inputs)?;
        Ok(Rc::new_cyclic(|this| Self {
            terminal,
            markdown: RefCell::default(),
            submit,
            changed: Notify::new(),
            submitted: Mutex::new(submitted),
            news,
            unread: RefCell::new(Some((unread_news, unread_inputs))),
            session: session.clone().into(),
            host: host.clone(),
            signals: signals.clone(),
            this: this.clone(),
        }))
    }

    pub async fn start(self: &Rc<Self>) -> Result<()> {
        let table: Table = self.host.vm.require("selkie.ui.terminal").await?;
        primitives::define(&self.host, self, &table)?;
        self.call::<()>("start", ()).await?;
        let (view, (news, inputs)) = (self.clone(), self.unread.take().expect("it starts once"));
        self.host.system.executor.spawn_now(view.serve(news, inputs));
        Ok(())
    }

    pub async fn follow(&self, session: &Rc<Session>) -> Result<()> {
        self.caught_up().await;
        self.session.replace(session.clone());
        self.call("follow", ()).await
    }

    pub async fn next_line(&self) -> Result<Option<String>> {
        self.tell(Notice::Ready);
        Ok(self.submitted.lock().await.recv().await.flatten())
    }

    /// They appear at the next draw.
    pub fn print_lines(&self, lines: &str) {
        if !lines.is_empty() {
            let mut canvas = self.terminal.canvas();
            canvas.end_line();
            canvas.print(lines);
        }
    }

    pub fn tell(&self, notice: Notice) {
        let _ = self.news.send(News::Item(json!(notice)));
    }

    /// Ends once all that has happened so far has been shown.
    pub async fn caught_up(&self) {
        let (sender, shown) = oneshot::channel();
        if self.unread.borrow().is_none() && self.news.send(News::Mark(sender)).is_ok() {
            let _ = shown.await;
        }
    }

    pub async fn hand_over(&self, command: &mut Command) -> Result<ExitStatus> {
        let _lent = self.terminal.lend();
        super::run_in_foreground(command, &self.signals).await
    }

    pub fn close(&self) {
        let _ = self.host.system.executor.block_on(async {
            self.caught_up().await;
            self.call::<()>("close", ()).await
        });
        self.terminal.close();
    }

    /// Gives Lua all that happens, and has it draw after each burst.
    async fn serve(self: Rc<Self>, mut news: UnboundedReceiver<News>, mut inputs: UnboundedReceiver<Input>) {
        let (mut last_draw, mut next_draw) = (Instant::now(), Some(Instant::now()));
        loop {
            let is_due = next_draw.is_some_and(|time| time <= Instant::now());
            if is_due && inputs.is_empty() {
                let pause = self.call_or_report::<Option<f64>>("draw", ()).await.flatten();
                last_draw = Instant::now();
                next_draw = pause.map(|seconds| last_draw + Duration::from_secs_f64(seconds));
            }
            let soon = next_draw.map_or(last_draw + FRAME, |time| time.min(last_draw + FRAME));
            tokio::select! {
                biased;
                Some(input) = inputs.recv() => {
                    self.take(input).await;
                    next_draw = Some(last_draw);
                }
                Some(next) = news.recv() => {
                    match next {
                        News::Item(item) => _ = self.handle(&item).await,
                        News::Mark(shown) => _ = shown.send(()),
                    }
                    next_draw = Some(soon);
                }
                () = self.changed.notified() => next_draw = Some(last_draw),
                () = sleep_until(next_draw.unwrap_or(last_draw)), if next_draw.is_some() => {}
            }
            futures_lite::future::yield_now().await;
        }
    }

    async fn take(self: &Rc<Self>, input: Input) {
        match input {
            Input::Key { serial, .. } | Input::Paste { serial, .. } => {
                // An action may wait for long, and for other keys.
                self.host.system.executor.spawn_now(self.clone().press(json!(input), serial));
            }
            Input::EditorLost => {
                self.print_lines(
                    "error: the line editor's process has ended; `selkie -c` goes on with this session\n",
                );
                let _ = self.submit.send(None);
            }
            Input::End => drop(self.submit.send(None)),
            Input::Change => {
                let draft = self.terminal.canvas().draft.clone();
                let is_search = draft.search.is_some();
                self.handle(&json!({ "type": "change", "text": draft.text, "cursor": draft.cursor, "is_search": is_search })).await;
            }
            Input::Resize => {}
        }
    }

    async fn press(self: Rc<Self>, key: Value, serial: u64) {
        let keyboard = &self.terminal.keyboard;
        let release_later = async {
            tokio::time::sleep(KEY_PATIENCE).await;
            keyboard.release(Some(serial), false);
            std::future::pending().await
        };
        let was_taken = futures_lite::future::or(self.handle(&key), release_later).await;
        keyboard.release(Some(serial), was_taken == Some(false));
        self.changed.notify_one();
    }

    async fn handle(&self, item: &Value) -> Option<bool> {
        let item = json::record(&self.host.vm.lua().ok()?, item).ok()?;
        self.call_or_report::<Option<bool>>("handle", item).await?
    }

    /// The display must go on whatever has failed.
    async fn call_or_report<R: FromLuaMulti>(&self, name: &str, args: impl IntoLuaMulti) -> Option<R> {
        match self.call(name, args).await {
            Ok(returned) => return Some(returned),
            Err(Error::Failed(message)) if !message.ends_with("interrupted") => {
                let mut canvas = self.terminal.canvas();
                canvas.print(&format!("error: {}\n", crate::text::printable(&message)));
                canvas.draw();
            }
            Err(_) => {}
        }
        None
    }

    /// Lua gets the session anew each time, since the user's code may have closed its table.
    async fn call<R: FromLuaMulti>(&self, name: &str, args: impl IntoLuaMulti) -> Result<R> {
        let session = self.host.vm.objects.session(&self.session.borrow())?;
        self.host.vm.call_module("selkie.ui.view", "call", (name, session, args)).await
    }
}

impl Takeover for View {
    fn show(&self, event: &Event) {
        let _ = self.news.send(News::Item(json!(event)));
    }

    fn ask(&self, asked: &Asked) -> LocalBoxFuture<'static, Option<String>> {
        let (view, asked) = (self.this.upgrade(), json!(asked));
        Box::pin(async move {
            let view = view?;
            view.caught_up().await;
            let asked = json::record(&view.host.vm.lua().ok()?, &asked).ok()?;
            view.call_or_report::<Option<String>>("ask", asked).await?
        })
    }
}
