//! Settings, commands, and the way to the user.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use mlua::{Function, Table, Value};
use serde::Deserialize;

use crate::error::Result;
use crate::event::{EventKind, Level};
use crate::gate::{Answer, Approval, Question};
use crate::lua::args::Args;
use crate::lua::bind::Module;
use crate::lua::configuration::swap_entry;
use crate::lua::host::Host;
use crate::lua::user::{Keys, Prompt, Prompter};
use crate::lua::vm::Callback;
use crate::model::Effort;
use crate::process::sandbox;
use crate::session::Mode;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    model: Option<String>,
    embedding_model: Option<String>,
    effort: Option<Effort>,
    keys: Option<Keys>,
    mode: Option<Mode>,
    sandbox: Option<Additions>,
    claude_files: Option<bool>,
}

/// What the user adds to the sandbox.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Additions {
    read: ListOrTable<PathBuf>,
    write: ListOrTable<PathBuf>,
    env: ListOrTable<String>,
}

/// Lua's `{}` is both.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a list of strings")]
enum ListOrTable<T> {
    List(Vec<T>),
    Table(BTreeMap<String, T>),
}

impl<T> Default for ListOrTable<T> {
    fn default() -> Self {
        Self::List(Vec::new())
    }
}

impl Additions {
    fn add_to(self, settings: &mut sandbox::Settings) {
        for (added, folders) in [(self.read, &mut settings.read), (self.write, &mut settings.write)] {
            match added {
                ListOrTable::List(paths) => folders.extend(paths),
                ListOrTable::Table(paths) => folders.extend(paths.into_values()),
            }
        }
        match self.env {
            ListOrTable::List(names) => settings.env.extend(names.into_iter().map(|name| (name, None))),
            ListOrTable::Table(values) => {
                settings.env.extend(values.into_iter().map(|(name, value)| (name, Some(value))))
            }
        }
    }
}

/// All that `selkie.setup` can change.
struct Snapshot {
    model: Option<String>,
    embedding_model: Option<String>,
    prompter: Option<Prompter>,
    effort: Effort,
    keys: Option<Keys>,
    mode: Option<Mode>,
    claude_files: Option<bool>,
    sandbox: sandbox::Settings,
    approval: Approval,
}

impl Snapshot {
    fn of(host: &Host) -> Self {
        let gate = &host.agent.gate;
        Self {
            model: host.providers.configured_model.borrow().clone(),
            embedding_model: host.providers.embedding_model.borrow().clone(),
            prompter: host.user.prompter.borrow().clone(),
            effort: host.agent.models.configured_effort.get(),
            keys: host.user.keys.get(),
            claude_files: host.user.claude_files.get(),
            mode: gate.mode.fallback.get().and_then(|configured| configured.own.get()),
            sandbox: sandbox::Settings::clone(&host.system.sandbox.settings()),
            approval: gate.consent.approval.borrow().clone(),
        }
    }

    fn restore(self, host: &Host) {
        let gate = &host.agent.gate;
        host.providers.configured_model.replace(self.model);
        host.providers.embedding_model.replace(self.embedding_model);
        host.user.prompter.replace(self.prompter);
        host.agent.models.configured_effort.set(self.effort);
        host.user.keys.set(self.keys);
        host.user.claude_files.set(self.claude_files);
        gate.mode.fallback.get().inspect(|configured| configured.own.set(self.mode));
        host.system
            .sandbox
            .change_settings(|now| *now = sandbox::Settings { blocked: now.blocked.clone(), ..self.sandbox });
        gate.consent.approval.replace(self.approval);
    }
}

pub fn define(selkie: &Module) -> Result<()> {
    selkie.function("setup", setup)?.function("rule", super::rules::rule)?;
    selkie.function("reads_claude_files", |host, _| Ok(host.user.reads_claude_files()))?;
    selkie.function("command", command)?.function("commands", commands)?.waiting("prompt", prompt)?;
    selkie.function("mode", |host, _| Ok(host.agent.gate.mode.get().to_string()))?;
    selkie.waiting("reload", async |host, mut args| {
        let options = args.options("options")?;
        let with_init: bool = options.take("init")?;
        options.done()?;
        host.reload().await?;
        if with_init { host.reconfigure().await } else { Ok(()) }
    })?;
    let log = selkie.module("log")?;
    for (name, level) in
        [("debug", Level::Debug), ("info", Level::Info), ("warn", Level::Warn), ("error", Level::Error)]
    {
        log.waiting(name, move |host, mut args| async move {
            let words = args.rest().iter().map(Value::to_string).collect::<mlua::Result<Vec<_>>>()?;
            host.system.events.log(level, words.join(" "));
            host.system.events.handlers.room(None).await;
            Ok(())
        })?;
    }
    log.waiting("progress", async |host, mut args| {
        let (label, done, total) = (args.take("label")?, args.take("done")?, args.take("total")?);
        host.system.events.emit(None, EventKind::Progress { label, done, total });
        host.system.events.handlers.room(None).await;
        Ok(())
    })?;

    let (folders, table) = (&selkie.host.system.folders, selkie.module("folders")?.table);
    let named = [
        ("workspace", &folders.workspace),
        ("home", &folders.home),
        ("config", &folders.config),
        ("data", &folders.data),
    ];
    named.into_iter().try_for_each(|(name, path)| table.raw_set(name, path.as_path()))?;
    table.raw_set("project", folders.project())?;
    selkie.table.raw_set("version", env!("CARGO_PKG_VERSION"))?;
    Ok(selkie.table.raw_set("platform", std::env::consts::OS)?)
}

fn setup(host: &Rc<Host>, mut args: Args) -> Result<()> {
    let fields = args.options("settings")?;
    let approve: Option<Function> = fields.take("approve")?;
    let prompt: Option<Function> = fields.take("prompt")?;
    let Settings { model, embedding_model, effort, keys, mode, sandbox, claude_files } = fields.rest()?;
    let mut before = Snapshot::of(host);
    host.remember(&args.lua, move |host| std::mem::replace(&mut before, Snapshot::of(host)).restore(host));
    // A mode on the command line goes before this one.
    if let Some(configured) = host.agent.gate.mode.fallback.get() {
        configured.own.update(|old| mode.or(old));
    }
    if let Some(additions) = sandbox {
        host.system.sandbox.change_settings(|settings| additions.add_to(settings));
    }
    if embedding_model.is_some() {
        host.providers.embedding_model.replace(embedding_model);
    }
    if let Some(prompt) = prompt {
        host.user.prompter.replace(Some(prompter(host, prompt)));
    }
    if model.is_some() {
        host.providers.configured_model.replace(model);
    }
    host.agent.models.configured_effort.update(|old| effort.unwrap_or(old));
    host.user.keys.update(|old| keys.or(old));
    host.user.claude_files.update(|old| claude_files.or(old));
    if let Some(approve) =
        approve.filter(|_| !matches!(*host.agent.gate.consent.approval.borrow(), Approval::Yes))
    {
        let approve = Callback::new(&host.vm, approve);
        let ask = move |question: Question| -> LocalBoxFuture<'static, Answer> {
            let answer = approve
                .call(|_, lua| Ok(crate::lua::json::record(lua, &serde_json::json!(question))?), answer);
            Box::pin(async { answer.await.unwrap_or_else(|error| Answer::No(Some(error.to_string()))) })
        };
        host.agent.gate.consent.approval.replace(Approval::Ask(Rc::new(ask)));
    }
    Ok(())
}

/// A function that throws is reported, and counts as nobody being there.
fn prompter(host: &Host, prompt: Function) -> Prompter {
    let (prompt, events) = (Callback::new(&host.vm, prompt), host.system.events.clone());
    Rc::new(move |Prompt { question, choices }| {
        let (answer, events) = (
            prompt.call(|_, _| Ok((question, choices)), |_, answer: Option<String>| Ok(answer)),
            events.clone(),
        );
        Box::pin(async move { answer.await.inspect_err(|error| events.warn(error)).unwrap_or_default() })
    })
}

fn answer(_: &mlua::Lua, (answer, reason): (Value, Option<String>)) -> Result<Answer> {
    Ok(match answer.to_string()?.as_str() {
        "true" | "once" => Answer::Once,
        "session" => Answer::Session,
        "always" => Answer::Always,
        _ => Answer::No(reason),
    })
}

fn command(host: &Rc<Host>, mut args: Args) -> Result<()> {
    let table: Table = args.take("command")?;
    let fields = args.fields("command", Some(table.clone()))?;
    let name: String = fields.take("name")?;
    fields.take::<Function>("run")?;
    fields.take::<Option<Function>>("complete")?;
    fields.take::<Option<String>>("description")?;
    fields.take::<bool>("at_once")?;
    fields.done()?;
    let (name, mut held) = (name.trim_start_matches('/').to_owned(), Some(table));
    host.apply(&args.lua, move |host| swap_entry(&host.user.commands, &name, &mut held));
    Ok(())
}

fn commands(host: &Rc<Host>, args: Args) -> Result<Table> {
    Ok(args.lua.create_table_from(host.user.commands.borrow().clone())?)
}

async fn prompt(host: Rc<Host>, mut args: Args) -> Result<Option<String>> {
    let (question, choices) =
        (args.take("question")?, args.take::<Option<_>>("choices")?.unwrap_or_default());
    let Some(prompter) = host.user.prompter.borrow().clone() else { return Ok(None) };
    Ok(host.agent.gate.consent.line.in_turn(async { prompter(Prompt { question, choices }).await }).await)
}
