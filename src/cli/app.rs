//! A Selkie for the length of one command.

use std::rc::Rc;
use std::time::Duration;

use super::arguments::Common;
use crate::error::Result;
use crate::gate::Approval;
use crate::lua::Host;
use crate::process::confined::Start;
use crate::runtime::{Builder, Selkie, new_state};
use crate::terminal::{self, Screen, Signals, View, questions};

/// How long event handlers get to finish when a signal has ended the command.
const PATIENCE_AFTER_SIGNAL: Duration = Duration::from_millis(500);

/// An exit status, or an error that makes it 1.
pub type Outcome = Result<u8>;

/// A running Selkie with its terminal.
pub struct App {
    pub selkie: Selkie,
    pub screen: Rc<Screen>,
    pub signals: Signals,
}

impl App {
    pub fn at_terminal(common: &Common, view: View) -> Result<Self> {
        let (screen, mut builder) = (Rc::new(Screen::new(view)), builder(common));
        if questions::keyboard().is_some() {
            builder.prompter = Some(questions::prompter(screen.clone()));
            if !common.yes {
                builder = builder.approval(questions::approval(screen.clone()));
            }
        }
        Self::start(builder, screen, view == View::Json)
    }

    /// For a command that has nobody at its keyboard, and may speak a protocol on standard output.
    pub fn unattended(common: &Common) -> Result<Self> {
        Self::start(builder(common), Rc::new(Screen::new(View::Quiet)), true)
    }

    fn start(builder: Builder, screen: Rc<Screen>, reserve_stdout: bool) -> Result<Self> {
        let (shown, signals, lua) = (screen.clone(), Signals::default(), new_state()?);
        let selkie = builder.on_event(move |event| shown.show(event)).start(&lua)?;
        signals.watch(&selkie.host)?;
        if reserve_stdout {
            print_to_stderr(&lua)?;
        }
        let host = Rc::downgrade(&selkie.host);
        close_on_exit(&lua, move || host.upgrade().into_iter().collect())?;
        Ok(Self { selkie, screen, signals })
    }

    /// Runs init.lua, and then the command.
    pub fn configured(self, flags: &Common, command: &dyn Fn(&Self) -> Outcome) -> Outcome {
        self.finish(&|app| {
            let host = &app.selkie.host;
            app.block_on(super::flags::configure(host, flags))?;
            let status = command(app)?;
            // A script may have caught the error, but the work was still cut short.
            match host.agent.models.budget_error() {
                Some(error) if status == 0 => Err(error),
                _ => Ok(status),
            }
        })
    }

    pub fn finish(self, command: &dyn Fn(&Self) -> Outcome) -> Outcome {
        let outcome = command(&self);
        self.screen.settle();
        let (outcome, patience) = match self.signals.take() {
            Some(signal) => (Ok(128 + signal as u8), PATIENCE_AFTER_SIGNAL),
            None => (outcome, Duration::MAX),
        };
        self.selkie.host.close_now(patience);
        // The process is about to end, and freeing a long history piece by piece would only delay that.
        std::mem::forget(self);
        outcome
    }

    pub fn block_on<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.selkie.block_on(work)
    }
}

/// The least that every command's Selkie has.
pub fn bare_builder() -> Builder {
    let mut builder = Selkie::builder();
    builder.confined_start = Start::Fresh;
    builder
}

pub fn builder(common: &Common) -> Builder {
    let mut builder = bare_builder().approval(if common.yes { Approval::Yes } else { Approval::Nobody });
    if let Some(mode) = common.mode {
        builder = builder.mode(mode);
    }
    if let Some(effort) = common.effort {
        builder = builder.effort(effort);
    }
    match &common.model {
        Some(model) if !model.is_empty() => builder.model(model),
        _ => builder,
    }
}

/// Lua's own `os.exit` would skip the plugins' `destroy`, and leave processes behind.
pub fn close_on_exit(lua: &mlua::Lua, hosts: impl Fn() -> Vec<Rc<Host>> + 'static) -> Result<()> {
    let exit = lua.create_function(move |_, status: mlua::Value| -> mlua::Result<()> {
        let status = status.as_i32().unwrap_or(i32::from(status == mlua::Value::Boolean(false)));
        hosts().iter().for_each(|host| host.close_for_exit(status));
        std::process::exit(status)
    })?;
    Ok(lua.globals().get::<mlua::Table>("os")?.set("exit", exit)?)
}

/// Keeps Lua's printing out of a stream that a program reads.
pub fn print_to_stderr(lua: &mlua::Lua) -> Result<()> {
    let print = lua.create_function(|_, values: mlua::MultiValue| {
        terminal::say(
            values.iter().map(mlua::Value::to_string).collect::<mlua::Result<Vec<_>>>()?.join("\t"),
        );
        Ok(())
    })?;
    lua.globals().set("print", print)?;
    Ok(lua.load("io.stdout = io.output(io.stderr)").exec()?)
}
