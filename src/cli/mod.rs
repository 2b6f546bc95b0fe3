//! The command line: one thin function for each command.

mod acp;
mod app;
mod arguments;
mod doctor;
mod flags;
mod mcp;
mod models;
mod packages;
mod project;
mod schedule;
mod servers;
mod sessions;
mod skills;
mod sources;
mod tasks;
mod test;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use crate::error::{Context, Error};
use crate::process::confined;
use crate::terminal::live::editor;
use crate::terminal::{self, View};
use app::{App, Outcome, builder};
use arguments::{Cli, Command, McpCommand};

const USAGE: u8 = 2;

pub fn main() -> ExitCode {
    if std::env::args_os().nth(1).is_some_and(|argument| argument == confined::ARGUMENT) {
        confined::limit_memory();
        confined::run(crate::lua::confined::child_main);
    } else if std::env::args_os().nth(1).is_some_and(|argument| argument == editor::ARGUMENT) {
        return ExitCode::from(u8::from(editor::child::run().is_err()));
    }
    let cli = Cli::parse();
    let common = cli.common.clone();
    let run = |view, command: &dyn Fn(&App) -> Outcome| {
        App::at_terminal(&common, view)?.configured(&common, command)
    };
    // These mend and show what is stored, so a broken init.lua does not stop them.
    let bare = |command: &dyn Fn(&App) -> Outcome| App::at_terminal(&common, View::Quiet)?.finish(command);
    let serve = |command: &dyn Fn(&App) -> Outcome| App::unattended(&common)?.configured(&common, command);
    let outcome = match &cli.command {
        None if cli.prompt.is_none() => run(View::Conversation, &|app| tasks::repl(app, &cli)),
        None => run(if cli.json { View::Json } else { View::Answer }, &|app| tasks::prompt(app, &cli)),
        Some(_) if cli.prompt.is_some() || cli.session.is_some() || cli.latest || !cli.skill.is_empty() => {
            Ok(usage("-p, -s, -c and --skill cannot be used with a subcommand"))
        }
        Some(_) if cli.tools.is_some() || cli.system.is_some() => Ok(usage(
            "--tools and --system are for the session of -p or the REPL; a script gives them to selkie.session",
        )),
        Some(Command::Acp | Command::Daemon { .. } | Command::Test { .. })
            if common.record.is_some() || common.replay.is_some() =>
        {
            Ok(usage("--record and --replay are for -p, the REPL and `selkie run`; a test calls t.replay"))
        }
        Some(Command::Run { verbose, script }) => {
            run(if *verbose { View::Tools } else { View::Quiet }, &|app| tasks::run(app, script))
        }
        Some(Command::Call { tool, json }) => run(View::Quiet, &|app| tasks::call(app, tool, json)),
        Some(Command::Skill(command)) => run(View::Quiet, &|app| skills::run(app, command, common.yes)),
        Some(Command::Package(command)) => bare(&|app| packages::run(app, command, common.yes)),
        Some(Command::Session(command)) => bare(&|app| sessions::run(app, command)),
        Some(Command::Trust { revoke }) => project::trust(*revoke),
        Some(Command::Approvals { revoke }) => bare(&|app| project::approvals(app, revoke.as_deref())),
        Some(Command::Test { paths }) => test::run(paths),
        Some(Command::Mcp(McpCommand::Serve { capabilities })) => serve(&|app| mcp::serve(app, capabilities)),
        Some(Command::Mcp(McpCommand::Add(new))) => bare(&|app| servers::add(app, new)),
        Some(Command::Mcp(McpCommand::Remove { name })) => bare(&|app| servers::remove(app, name)),
        Some(Command::Mcp(McpCommand::List { name })) => {
            let function = if name.is_some() { "one" } else { "checked" };
            run(View::Quiet, &|app| servers::report(app, function, name.as_deref()))
        }
        Some(Command::Mcp(McpCommand::Login { name })) => {
            run(View::Quiet, &|app| servers::report(app, "login", Some(name)))
        }
        Some(Command::Mcp(McpCommand::Logout { name })) => {
            run(View::Quiet, &|app| servers::report(app, "logout", Some(name)))
        }
        Some(Command::Schedule(command)) => run(View::Quiet, &|app| schedule::run(app, command, &common)),
        // Each of the editor's sessions runs init.lua for its own folder.
        Some(Command::Acp) => {
            App::unattended(&common).and_then(|app| app.finish(&|app| acp::serve(app, &common)))
        }
        Some(Command::Daemon { webhook }) => serve(&|app| schedule::daemon(app, *webhook, &common)),
        Some(Command::Models { query, all, json }) => {
            run(View::Quiet, &|app| models::list(app, &query.join(" "), *all, *json))
        }
        Some(Command::Doctor { apparmor: true, .. }) => doctor::apparmor_profile(),
        Some(Command::Doctor { live: true, .. }) => run(View::Quiet, &models::check_live),
        Some(Command::Doctor { .. }) => doctor::run(&common),
        Some(Command::Types { folder }) => project::types(folder.clone()),
        Some(Command::Completions { shell }) => generate(|out| {
            clap_complete::generate(*shell, &mut Cli::command(), "selkie", out);
            Ok(())
        }),
        Some(Command::Man) => generate(|out| clap_mangen::Man::new(Cli::command()).render(out)),
    };
    ExitCode::from(outcome.unwrap_or_else(|error| failure(&error, cli.json)))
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
