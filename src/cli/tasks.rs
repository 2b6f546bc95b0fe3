//! The commands that put the agent to work: the REPL, `-p`, `run` and `call`.

use std::io::IsTerminal;
use std::os::fd::AsFd;
use std::path::Path;

use clap::Args;
use serde_json::{Value, json};

use super::arguments::{Cli, Common};
use super::{App, Outcome, done, usage};
use crate::agent::{Ask, Reply, SessionOptions};
use crate::error::{Context, Error, Refusal, Result, fail};
use crate::executor::unblock;
use crate::model::Image;
use crate::runtime::Session;
use crate::{files, terminal, text};

const MAX_STDIN: u64 = 16 << 20;
/// How long standard input is waited for in silence.
const QUIET_WAIT: std::time::Duration = std::time::Duration::from_secs(1);

pub fn repl(app: &App, cli: &Cli) -> Outcome {
    let session = open(app, cli)?.inner;
    crate::repl::run(&app.selkie.host, &app.screen, &app.signals, session)
}

pub fn prompt(app: &App, cli: &Cli) -> Outcome {
    let schema = cli.schema.as_deref().map(read_json).transpose()?;
    let images = cli.image.iter().map(Image::read).collect::<Result<_>>()?;
    let (mut line, piped) = (cli.prompt.clone().unwrap_or_default(), piped_input(app)?);
    if line.trim().is_empty() && piped.trim().is_empty() {
        return Ok(usage("the prompt is empty"));
    }
    let session = open(app, cli)?;
    if let Some(result) = invoke(app, &line, &session)? {
        match result.get::<Option<String>>("ask")? {
            Some(message) => line = message,
            None if !piped.trim().is_empty() => line.clear(),
            None if cli.json => {
                return done(json!({ "type": "command", "text": result.get::<String>("text")? }).to_string());
            }
            None => return done(result.get::<String>("text")?),
        }
    } else if let Some(name) = line.strip_prefix('/').and_then(|rest| rest.split_whitespace().next())
        && !name.contains(['/', '.'])
    {
        let warning = format!("/{name} is no skill or Markdown command, so the prompt is sent as it is");
        app.selkie.host.system.events.warn(warning);
    }
    let text =
        [line, piped].into_iter().filter(|part| !part.trim().is_empty()).collect::<Vec<_>>().join("\n\n");
    if schema.is_none() {
        app.screen.follow(session.name());
    }
    let reply = app.block_on(session.ask(Ask { text, images, schema, ..Ask::default() }))?;
    app.screen.settle();
    // A pipe gets the answer only when it is whole, since what has been streamed cannot be taken back for a retry.
    match &reply.data {
        _ if cli.json => {}
        Some(data) => terminal::print_line(&data.to_string())?,
        None if app.screen.streams() => {}
        None => terminal::print_line(&reply.text)?,
    }
    if reply.cut {
        fail!("{}", Reply::CUT);
    }
    Ok(0)
}

/// Runs the skill or the Markdown command that a prompt such as `/review 12` names, if it names one.
fn invoke(app: &App, prompt: &str, session: &Session) -> Result<Option<mlua::Table>> {
    if !prompt.starts_with('/') {
        return Ok(None);
    }
    let vm = &app.selkie.host.vm;
    app.block_on(vm.call_module(
        "selkie.invocation.line",
        "run",
        (prompt, vm.objects.session(&session.inner)?),
    ))
}

/// What follows the script's name is the script's, so a limit such as `--max-cost` would have no effect there.
fn warn_of_misplaced_flags(app: &App, script: &str, words: &[String]) {
    let mut flags = words.iter().filter(|word| word.starts_with('-')).peekable();
    if flags.peek().is_none() {
        return;
    }
    let mut ours = Vec::new();
    for argument in Common::augment_args(clap::Command::new("selkie")).get_arguments() {
        ours.extend(argument.get_long().map(|long| format!("--{long}")));
        ours.extend(argument.get_short().map(|short| format!("-{short}")));
    }
    let source = std::fs::read_to_string(script).unwrap_or_default();
    for flag in flags.filter_map(|word| word.split('=').next()) {
        if ours.iter().any(|own| own == flag) && !source.contains(flag) {
            let warning = format!("{flag} is passed to the script; for Selkie's own, put it before {script}");
            app.selkie.host.system.events.warn(warning);
        }
    }
}

pub fn run(app: &App, script: &[String]) -> Outcome {
    // A thousand sessions at once need more handles than the usual soft limit.
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    let current = limit.current.max(Some(limit.maximum.unwrap_or(u64::MAX).min(10_240)));
    let _ = rustix::process::setrlimit(
        rustix::process::Resource::Nofile,
        rustix::process::Rlimit { current, ..limit },
    );
    warn_of_misplaced_flags(app, &script[0], &script[1..]);
    Ok(match app.block_on(app.selkie.run(&script[0], &script[1..]))? {
        mlua::Value::Integer(status) => u8::try_from(status).unwrap_or(1),
        returned => u8::from(returned == mlua::Value::Boolean(false)),
    })
}

pub fn call(app: &App, tool: &str, json: &str) -> Outcome {
    let json = if json == "-" { piped_input(app)? } else { json.into() };
    let args = match serde_json::from_str(&json) {
        Ok(args @ Value::Object(_)) => args,
        Ok(_) => return Ok(usage("the arguments must be a JSON object")),
        Err(error) => return Ok(usage(format!("the arguments are not valid JSON: {error}"))),
    };
    let result = app.block_on(async { Ok(app.selkie.call(tool, args).await) })?;
    done(&result.output)?;
    if result.success {
        Ok(0)
    } else {
        let error = result.error.unwrap_or_else(|| "the tool failed".into());
        fail!("{error}{}", if result.refusal == Some(Refusal::Unattended) { "; --yes gives it" } else { "" })
    }
}

fn open(app: &App, cli: &Cli) -> Result<Session> {
    let mut latest = None;
    if cli.latest {
        latest = app.block_on(app.selkie.host.agent.sessions.latest())?;
        if latest.is_none() {
            fail!("there is no earlier session in this folder");
        }
    }
    let options = SessionOptions {
        name: cli.session.clone().or(latest),
        skills: cli.skill.clone(),
        system: cli.system.clone(),
        tools: cli
            .tools
            .as_ref()
            .map(|names| names.replace(',', " ").split_whitespace().map(String::from).collect()),
        ..Default::default()
    };
    app.block_on(app.selkie.session(options))
}

fn read_json(path: &Path) -> Result<Value> {
    serde_json::from_str(&text::decode(&files::read(path, MAX_STDIN)?))
        .context(format_args!("{}: not valid JSON", path.display()))
}

fn piped_input(app: &App) -> Result<String> {
    let (stdin, null) = (rustix::fs::fstat(std::io::stdin().as_fd()), rustix::fs::stat("/dev/null"));
    if std::io::stdin().is_terminal()
        || stdin.is_ok_and(|stdin| null.is_ok_and(|null| stdin.st_rdev == null.st_rdev))
    {
        return Ok(String::new());
    }
    let read = || {
        files::read_all(std::io::stdin(), MAX_STDIN)
            .map_err(|error| Error::new(format!("standard input {error}")))
    };
    let say_so = async {
        tokio::time::sleep(QUIET_WAIT).await;
        terminal::say("Waiting for standard input to end. If there is no input, close it or add </dev/null.");
        std::future::pending().await
    };
    let text = text::decode(&app.block_on(futures_lite::future::or(async { unblock(read).await }, say_so))?);
    if text.contains('\0') {
        fail!("standard input is not text; attach a picture with --image");
    }
    Ok(text)
}
