//! The REPL: reads a line, and gives it to the shell, a command or the agent. The commands are Lua.

mod attachments;
mod editor;

use std::io::IsTerminal;
use std::process::{Command, ExitStatus};
use std::rc::Rc;

use mlua::{Table, Value};
use rustix::termios::{LocalModes, OptionalActions, tcgetattr, tcsetattr};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::agent::Reply;
use crate::error::{Context, Error, Result};
use crate::executor::{OnDrop, unblock};
use crate::lua::{self, Host};
use crate::session::{Mode, Session};
use crate::terminal::{self, Screen, Signals};
use editor::{Completion, Editor, Input};

pub struct Repl<'a> {
    pub host: &'a Rc<Host>,
    pub screen: &'a Screen,
    pub signals: &'a Signals,
    pub session: Rc<Session>,
}

/// What a line asks of the loop.
#[derive(PartialEq)]
enum Next {
    Read,
    Leave,
}

impl Repl<'_> {
    /// Returns the exit status.
    pub fn run(mut self) -> Result<u8> {
        let (system, interactive) = (&self.host.system, std::io::stdin().is_terminal());
        // A signal can end the REPL while the editor has the terminal in raw mode.
        let settings = tcgetattr(std::io::stdin()).ok();
        let _restore = OnDrop(|| {
            let _ = settings.as_ref().map(|saved| tcsetattr(std::io::stdin(), OptionalActions::Now, saved));
        });
        if let Some(mut quiet) = settings.clone() {
            // An echoed ^C would move the cursor from under the spinner.
            quiet.local_modes.remove(LocalModes::ECHOCTL);
            let _ = tcsetattr(std::io::stdin(), OptionalActions::Now, &quiet);
        }
        let (sender, mut completions) = unbounded_channel();
        let mut editor = Editor::new(system.folders.data.join("history"), self.host.user.keys.get(), sender)?;
        let (mut draft, mut failed) = (String::new(), false);
        if interactive {
            self.greet();
        }
        loop {
            self.screen.follow(&self.session.name);
            let input;
            (editor, input) =
                system.executor.block_on(self.read(editor, std::mem::take(&mut draft), &mut completions))?;
            let outcome = match input {
                Input::Line(line) => system.executor.block_on(self.handle(line.trim())),
                Input::Edit(text) => {
                    system.executor.block_on(self.edit(&text)).map(|text| draft = text).map(|()| Next::Read)
                }
                Input::NextMode(text) => {
                    self.next_mode(&text);
                    draft = text;
                    Ok(Next::Read)
                }
                Input::Abandoned => Ok(Next::Read),
                Input::End => Ok(Next::Leave),
            };
            self.screen.settle();
            match (self.signals.take(), outcome) {
                (Some(libc::SIGINT), _) if interactive => {
                    terminal::say(terminal::style(" interrupted").dim())
                }
                (Some(signal), _) => return Ok(128 + signal as u8),
                (None, Ok(Next::Read)) => {}
                (None, Ok(Next::Leave)) => return Ok(u8::from(failed && !interactive)),
                (None, Err(error)) => {
                    terminal::report(&error);
                    failed = true;
                }
            }
        }
    }

    fn greet(&self) {
        let model = self.host.agent.models.name_for(&self.session).or(self.host.providers.default_model());
        let resumed = Some(self.session.state().messages.len())
            .filter(|count| *count > 0)
            .map(|count| format!("{count} messages"));
        let parts = [
            Some(concat!("Selkie ", env!("CARGO_PKG_VERSION")).into()),
            model,
            resumed,
            Some("/help".into()),
        ];
        let line = parts.into_iter().flatten().collect::<Vec<_>>().join(" · ");
        terminal::say(terminal::style(crate::text::printable(&line)).dim());
    }

    fn prompt(&self) -> String {
        match self.session.mode.get() {
            Mode::Auto => "› ".into(),
            other => format!("{other} › "),
        }
    }

    /// Also clears the line that the editor has left, so that the new prompt takes its place.
    fn next_mode(&self, draft: &str) {
        let screen = console::Term::stdout();
        let rows = |line: &str| console::measure_text_width(line) / usize::from(screen.size().1).max(1) + 1;
        let _ = screen.clear_last_lines((self.prompt() + draft).split('\n').map(rows).sum());
        self.session.mode.own.set(Some(match self.session.mode.get() {
            Mode::Auto => Mode::Ask,
            Mode::Ask => Mode::Plan,
            Mode::Plan => Mode::Auto,
        }));
    }

    /// The editor has a thread of its own, so that sub-agents and jobs go on meanwhile.
    async fn read(
        &self,
        mut editor: Editor,
        draft: String,
        completions: &mut UnboundedReceiver<Completion>,
    ) -> Result<(Editor, Input)> {
        self.host.agent.gate.consent.line.in_turn(async {}).await;
        let prompt = self.prompt();
        let reading = unblock(move || editor.read(&prompt, &draft).map(|input| (editor, input)));
        let completing = async {
            while let Some((before, answer)) = completions.recv().await {
                let _ = answer.send(self.lua("complete", &before).await.unwrap_or_default());
            }
            std::future::pending().await
        };
        let way = self.screen.make_way();
        let input = futures_lite::future::or(reading, completing).await;
        drop(way);
        input
    }

    async fn handle(&mut self, line: &str) -> Result<Next> {
        // A question that has waited for the keyboard comes first.
        self.host.agent.gate.consent.line.in_turn(async {}).await;
        if let Some(command) = line.strip_prefix('!') {
            let shell = std::env::var("SHELL").unwrap_or_else(|_| "/bin/sh".into());
            let status = self.hand_over(Command::new(shell).args(["-c", command])).await?;
            return if status.success() { Ok(Next::Read) } else { Err(Error::new(status)) };
        } else if line.is_empty() {
            return Ok(Next::Read);
        }
        self.host.reload().await?;
        let mut message = Some(line.to_owned());
        if line.starts_with(['/', '=']) {
            let outcome: Table = self.lua("run", line).await?;
            outcome
                .get::<Option<mlua::LuaString>>("text")?
                .map(|text| terminal::print_line(&text.to_string_lossy()))
                .transpose()?;
            if let Some(diff) = outcome.get::<Option<mlua::LuaString>>("diff")? {
                terminal::say(terminal::coloured_diff(&diff.to_string_lossy(), usize::MAX));
            }
            if let Some(next) = lua::handle::<Rc<Session>>(&outcome.get::<Value>("session")?)
                .filter(|next| !Rc::ptr_eq(next, &self.session))
            {
                self.host.end_session(&std::mem::replace(&mut self.session, next)).await?;
                self.screen.follow(&self.session.name);
            }
            if outcome.get("exit")? {
                return Ok(Next::Leave);
            }
            message = outcome.get("ask")?;
        }
        if let Some(message) = message {
            let ask = attachments::attach(&message, &self.host.system)?;
            if self.host.agent.turns.ask(&self.session, ask).await?.cut {
                self.host.system.events.warn(Reply::CUT);
            }
        }
        Ok(Next::Read)
    }

    /// Calls a function of lua/selkie/repl.lua.
    async fn lua<R: mlua::FromLuaMulti>(&self, name: &str, line: &str) -> Result<R> {
        let vm = &self.host.vm;
        vm.call_module("selkie.repl", name, (line, vm.objects.session(&self.session)?)).await
    }

    /// Gives a program the terminal. Work in the background goes on, and its output waits.
    async fn hand_over(&self, command: &mut Command) -> Result<ExitStatus> {
        let _lent = (self.screen.make_way(), self.signals.lend());
        let program = command.get_program().display().to_string();
        let mut child = command.spawn().context(&program)?;
        unblock(move || child.wait().context(program)).await
    }

    async fn edit(&self, text: &str) -> Result<String> {
        let file = tempfile::Builder::new()
            .prefix("selkie-")
            .suffix(".md")
            .tempfile()
            .context("cannot make a temporary file")?;
        std::fs::write(&file, text).at(file.path())?;
        let mut editor = Command::new("/bin/sh");
        editor.args(["-c", r#"${VISUAL:-${EDITOR:-vi}} "$1""#, "sh"]).arg(file.path());
        let saved = self.hand_over(&mut editor).await?.success();
        Ok(if saved {
            crate::text::decode(&std::fs::read(&file).at(file.path())?).trim_end().into()
        } else {
            text.into()
        })
    }
}
