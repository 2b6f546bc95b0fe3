//! The REPL: reads a line, and gives it to the shell, a command or the agent. The commands and the display are Lua.

mod attachments;
mod fuzzy;
mod pieces;
mod plain;
mod primitives;
mod view;

use std::io::IsTerminal;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::rc::Rc;

use mlua::{LuaString, Table, Value};

use crate::agent::Reply;
use crate::error::{Context, Error, Result};
use crate::executor::{OnDrop, unblock};
use crate::lua::{self, Host};
use crate::session::Session;
use crate::terminal::{self, Screen, Signals};
use view::{Notice, View};

pub struct Repl<'a> {
    host: &'a Rc<Host>,
    screen: &'a Screen,
    signals: &'a Signals,
    session: Rc<Session>,
    /// There is none without a terminal to draw on. The lines then come from `lines`, and `screen` shows the events.
    view: Option<Rc<View>>,
    lines: plain::Lines,
}

/// What a line asks of the loop.
#[derive(PartialEq)]
enum Next {
    Read,
    Leave,
}

/// Returns the exit status.
pub fn run(host: &Rc<Host>, screen: &Screen, signals: &Signals, session: Rc<Session>) -> Result<u8> {
    let view = terminal::live::is_possible().then(|| View::open(host, signals, &session)).transpose()?;
    screen.takeover.replace(view.clone().map(|view| view as _));
    let _close = OnDrop(|| {
        screen.takeover.take();
        view.as_ref().inspect(|view| view.close());
    });
    Repl { host, screen, signals, session, view: view.clone(), lines: plain::Lines::default() }.run()
}

impl Repl<'_> {
    fn run(mut self) -> Result<u8> {
        let (executor, interactive) = (&self.host.system.executor, std::io::stdin().is_terminal());
        let mut failed = false;
        self.screen.follow(&self.session.name);
        executor.block_on(self.greet(interactive))?;
        loop {
            let outcome = executor.block_on(self.take_line());
            self.screen.settle();
            match (self.signals.take(), outcome) {
                (Some(libc::SIGINT), _) | (None, Err(Error::Interrupted)) if interactive => {
                    self.tell(Notice::Interrupted)
                }
                (Some(signal), _) => return Ok(128 + signal as u8),
                (None, Ok(Next::Read)) => {}
                (None, Ok(Next::Leave)) => return Ok(u8::from(failed && !interactive)),
                (None, Err(error)) => {
                    self.tell(Notice::Error { message: error.to_string() });
                    failed = true;
                }
            }
        }
    }

    async fn greet(&self, interactive: bool) -> Result<()> {
        match &self.view {
            Some(view) => view.start().await?,
            None if interactive => self.tell(Notice::Text { text: self.lua("greeting", "").await? }),
            None => {}
        }
        Ok(())
    }

    async fn take_line(&mut self) -> Result<Next> {
        let line = match self.view.clone() {
            Some(view) => view.next_line().await?,
            None => self.plain_line().await?,
        };
        let Some(line) = line else { return Ok(Next::Leave) };
        let next = self.handle(line.trim()).await?;
        if next == Next::Read {
            self.host.agent.turns.ask_waiting(&self.session).await?;
        }
        Ok(next)
    }

    /// A question that waits for the keyboard comes before the next line, and before this one is acted on.
    async fn plain_line(&self) -> Result<Option<String>> {
        let questions = &self.host.agent.gate.consent.line;
        questions.in_turn(async {}).await;
        let way = self.screen.make_way();
        let line = self.lines.read(self.session.mode.get()).await?;
        drop(way);
        questions.in_turn(async {}).await;
        Ok(line)
    }

    async fn handle(&mut self, line: &str) -> Result<Next> {
        if let Some(command) = line.strip_prefix('!').filter(|command| !command.starts_with('!')) {
            let shell = std::env::var("SHELL").unwrap_or_else(|_| "/bin/sh".into());
            let status = self.hand_over(Command::new(shell).args(["-c", command])).await?;
            return match status.signal() {
                Some(libc::SIGINT) => Err(Error::Interrupted),
                _ if status.success() => Ok(Next::Read),
                _ => Err(Error::new(status)),
            };
        } else if line.is_empty() {
            return Ok(Next::Read);
        }
        self.host.reload().await?;
        let mut message = Some(line.to_owned());
        if line.starts_with(['/', '=', '!']) {
            let outcome: Table = self.lua("run", line).await?;
            self.switch_to(&outcome.get("session")?).await?;
            let field = |name| {
                outcome.get::<Option<LuaString>>(name).map(|text| text.map(|text| text.to_string_lossy()))
            };
            if let Some(text) = field("text")? {
                self.tell(Notice::Text { text });
            }
            if let Some(text) = field("diff")? {
                self.tell(Notice::Diff { text });
            }
            if let Some(text) = field("draft")? {
                self.tell(Notice::Draft { text });
            }
            if outcome.get("exit")? {
                return Ok(Next::Leave);
            }
            message = outcome.get("ask")?;
        }
        if let Some(message) = message {
            let ask = attachments::attach(&message, &self.host.system).await?;
            if self.host.agent.turns.ask(&self.session, ask).await?.cut {
                self.host.system.events.warn(Reply::CUT);
            }
        }
        Ok(Next::Read)
    }

    async fn switch_to(&mut self, session: &Value) -> Result<()> {
        let Some(next) = lua::handle::<Rc<Session>>(session).filter(|next| !Rc::ptr_eq(next, &self.session))
        else {
            return Ok(());
        };
        let old = std::mem::replace(&mut self.session, next);
        self.screen.follow(&self.session.name);
        if let Some(view) = &self.view {
            view.follow(&self.session).await?;
        }
        self.host.end_session(&old).await
    }

    fn tell(&self, notice: Notice) {
        match (&self.view, notice) {
            (Some(view), notice) => view.tell(notice),
            (None, Notice::Text { text }) => drop(terminal::print_line(&text)),
            (None, Notice::Diff { text }) => terminal::say(terminal::coloured_diff(&text, usize::MAX)),
            (None, Notice::Error { message }) => terminal::report(&Error::new(message)),
            (None, Notice::Interrupted) => terminal::say(terminal::style(" interrupted").dim()),
            (None, Notice::Draft { .. } | Notice::Ready) => {}
        }
    }

    /// Calls a function of lua/selkie/repl.lua.
    async fn lua<R: mlua::FromLuaMulti>(&self, name: &str, line: &str) -> Result<R> {
        let vm = &self.host.vm;
        vm.call_module("selkie.repl", name, (line, vm.objects.session(&self.session)?)).await
    }

    async fn hand_over(&self, command: &mut Command) -> Result<ExitStatus> {
        match &self.view {
            Some(view) => view.hand_over(command).await,
            None => {
                let _way = self.screen.make_way();
                run_in_foreground(command, self.signals).await
            }
        }
    }
}

/// Work in the background goes on meanwhile, and Ctrl-C is the program's.
async fn run_in_foreground(command: &mut Command, signals: &Signals) -> Result<ExitStatus> {
    let _lent = signals.lend();
    let program = command.get_program().display().to_string();
    let mut child = command.spawn().context(&program)?;
    unblock(move || child.wait().context(program)).await
}
