//! The command line: one thin function for each command.

mod acp;
mod arguments;
mod doctor;
mod mcp;
mod project;
mod sessions;
mod skills;
mod tasks;
mod test;

use std::process::ExitCode;
use std::rc::Rc;

use clap::{CommandFactory, Parser};

use crate::error::{Context, Error, Result};
use crate::gate::Approval;
use crate::runtime::{Builder, Selkie, new_state};
use crate::terminal::{self, Screen, Signals, View, questions};
use arguments::{Cli, Command, Common, McpCommand};

const USAGE: u8 = 2;

/// An exit status, or an error that makes it 1.
type Outcome = Result<u8>;

/// A running Selkie with its terminal.
struct App {
    selkie: Selkie,
    screen: Rc<Screen>,
    signals: Signals,
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let common = cli.common.clone();
    let quietly = |command: &dyn Fn(&App) -> Outcome| App::run(&common, View::Quiet, command);
    let outcome = match &cli.command {
        None if cli.prompt.is_none() => App::run(&common, View::Conversation, &|app| tasks::repl(app, &cli)),
        None => App::run(&common, if cli.json { View::Json } else { View::Answer }, &|app| {
            tasks::prompt(app, &cli)
        }),
        Some(_) if cli.prompt.is_some() || cli.session.is_some() || cli.latest => {
            Ok(usage("-p, -s and -c cannot be used with a subcommand"))
        }
        Some(Command::Run { verbose, script }) => {
            App::run(&common, if *verbose { View::Tools } else { View::Quiet }, &|app| {
                tasks::run(app, script)
            })
        }
        Some(Command::Call { tool, json }) => quietly(&|app| tasks::call(app, tool, json)),
        Some(Command::Skill(command)) => quietly(&|app| skills::run(app, command, common.yes)),
        Some(Command::Session(command)) => quietly(&|app| sessions::run(app, command)),
        Some(Command::Trust { revoke }) => project::trust(*revoke),
        Some(Command::Approvals { revoke }) => quietly(&|app| project::approvals(app, revoke.as_deref())),
        Some(Command::Test { paths }) => test::run(paths),
        Some(Command::Mcp(McpCommand::Serve { capabilities })) => {
            App::serve(&common, &|app| mcp::serve(app, capabilities))
        }
        Some(Command::Acp) => App::serve(&common, &|app| acp::serve(app, &common)),
        Some(Command::Daemon { webhook }) => {
            App::serve(&common, &|app| tasks::daemon(app, *webhook, &common))
        }
        Some(Command::Doctor) => doctor::run(&common),
        Some(Command::Types { folder }) => project::types(folder.clone()),
        Some(Command::Completions { shell }) => generate(|out| {
            clap_complete::generate(*shell, &mut Cli::command(), "selkie", out);
            Ok(())
        }),
        Some(Command::Man) => generate(|out| clap_mangen::Man::new(Cli::command()).render(out)),
    };
    ExitCode::from(outcome.unwrap_or_else(|error| failure(&error, cli.json)))
}

impl App {
    fn run(common: &Common, view: View, command: &dyn Fn(&Self) -> Outcome) -> Outcome {
        let (screen, mut builder) = (Rc::new(Screen::new(view)), builder(common));
        if questions::keyboard().is_some() {
            builder.prompter = Some(questions::prompter(screen.clone()));
            if !common.yes {
                builder = builder.approval(questions::approval(screen.clone()));
            }
        }
        Self::start(builder, screen, view == View::Json)?.finish(command)
    }

    /// For a command that has nobody at its keyboard, and may speak a protocol on standard output.
    fn serve(common: &Common, command: &dyn Fn(&Self) -> Outcome) -> Outcome {
        let app = Self::start(builder(common), Rc::new(Screen::new(View::Quiet)), true)?;
        app.selkie.host.agent.executor.start_io_thread()?;
        app.finish(command)
    }

    fn start(builder: Builder, screen: Rc<Screen>, reserve_stdout: bool) -> Result<Self> {
        let (shown, signals, lua) = (screen.clone(), Signals::default(), new_state()?);
        let selkie = builder.on_event(move |event| shown.show(event)).start(&lua)?;
        signals.watch(&selkie.host)?;
        if reserve_stdout {
            print_to_stderr(&lua)?;
        }
        // Lua's own os.exit would skip the plugins' destroy.
        let host = Rc::downgrade(&selkie.host);
        let exit = lua.create_function(move |_, status: mlua::Value| -> mlua::Result<()> {
            host.upgrade().inspect(|host| host.close());
            std::process::exit(status.as_i32().unwrap_or(i32::from(status == mlua::Value::Boolean(false))))
        })?;
        lua.globals().get::<mlua::Table>("os")?.set("exit", exit)?;
        Ok(Self { selkie, screen, signals })
    }

    fn finish(self, command: &dyn Fn(&Self) -> Outcome) -> Outcome {
        let outcome = self.selkie.host.configure().and_then(|()| command(&self));
        self.screen.settle();
        let outcome = self.signals.take().map_or(outcome, |signal| Ok(128 + signal as u8));
        self.selkie.host.close();
        // The process is about to end, and freeing a long history piece by piece would only delay that.
        std::mem::forget(self);
        outcome
    }

    fn block_on<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.selkie.block_on(work)
    }
}

fn builder(common: &Common) -> Builder {
    let builder = Selkie::builder().approval(if common.yes { Approval::Yes } else { Approval::Nobody });
    common.model.iter().filter(|model| !model.is_empty()).fold(builder, |builder, model| builder.model(model))
}

/// Keeps Lua's printing out of a stream that a program reads.
fn print_to_stderr(lua: &mlua::Lua) -> Result<()> {
    let print = lua.create_function(|_, values: mlua::MultiValue| {
        terminal::say(
            values.iter().map(mlua::Value::to_string).collect::<mlua::Result<Vec<_>>>()?.join("\t"),
        );
        Ok(())
    })?;
    lua.globals().set("print", print)?;
    Ok(lua.load("io.stdout = io.output(io.stderr)").exec()?)
}

fn failure(error: &Error, json: bool) -> u8 {
    if json {
        let _ = terminal::print(&format!(
            "{}\n",
            serde_json::json!({ "type": "error", "message": error.to_string() })
        ));
    }
    terminal::report(error);
    1
}

fn usage(message: impl std::fmt::Display) -> u8 {
    terminal::report(&Error::new(message));
    USAGE
}

fn done(line: impl AsRef<str>) -> Outcome {
    terminal::print_line(line.as_ref()).map(|()| 0)
}

fn generate(write: impl FnOnce(&mut Vec<u8>) -> std::io::Result<()>) -> Outcome {
    let mut text = Vec::new();
    write(&mut text).context("cannot generate it")?;
    done(String::from_utf8_lossy(&text))
}
