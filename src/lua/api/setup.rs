//! Settings, providers, rules, commands, and the way to the user.

use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use mlua::{Function, Table, Value};
use serde::Deserialize;

use crate::error::Result;
use crate::event::{EventKind, Level};
use crate::gate::{Action, Answer, Approval, Question, Rule};
use crate::lua::Host;
use crate::lua::bind::{Args, Module};
use crate::lua::models::FUNCTIONS;
use crate::lua::vm::Callback;
use crate::model::Provider;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub model: Option<String>,
    pub keys: Option<Keys>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Keys {
    Emacs,
    Vi,
}

/// A question from a tool or a script to the user.
#[derive(Debug, Clone)]
pub struct Prompt {
    /// What is asked.
    pub question: String,
    /// Answers to offer. The user may give another.
    pub choices: Vec<String>,
}

pub type Prompter = Rc<dyn Fn(Prompt) -> LocalBoxFuture<'static, Option<String>>>;

pub fn define(selkie: &Module) -> Result<()> {
    selkie.function("setup", setup)?.function("provider", provider)?.function("rule", rule)?;
    selkie.function("command", command)?.function("commands", commands)?.waiting("prompt", prompt)?;
    selkie.waiting("reload", async |host, _| {
        host.reload().await;
        Ok(())
    })?;
    let log = selkie.module("log")?;
    for (name, level) in
        [("debug", Level::Debug), ("info", Level::Info), ("warn", Level::Warn), ("error", Level::Error)]
    {
        log.function(name, move |host, mut args| {
            let words = args.rest().iter().map(Value::to_string).collect::<mlua::Result<Vec<_>>>()?;
            host.agent.events.log(level, words.join(" "));
            Ok(())
        })?;
    }
    log.function("progress", |host, mut args| {
        let (label, done, total) = (args.take("label")?, args.take("done")?, args.take("total")?);
        host.agent.emit(None, EventKind::Progress { label, done, total });
        Ok(())
    })?;

    let (folders, table) = (&selkie.host.agent.folders, selkie.module("folders")?.table);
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
    let (given, mut settings) = (fields.rest::<Settings>()?, host.settings.borrow_mut());
    *settings = Settings { model: given.model.or(settings.model.take()), keys: given.keys.or(settings.keys) };
    if let Some(approve) = approve.filter(|_| !matches!(*host.agent.gate.approval.borrow(), Approval::Yes)) {
        let approve = Callback::new(host, approve);
        let ask = move |question: Question| -> LocalBoxFuture<'static, Answer> {
            let answer = approve
                .call(|_, lua| Ok(crate::lua::json::record(lua, &serde_json::json!(question))?), answer);
            Box::pin(async { answer.await.unwrap_or_else(|error| Answer::No(Some(error.to_string()))) })
        };
        host.agent.gate.approval.replace(Approval::Ask(Rc::new(ask)));
    }
    Ok(())
}

fn answer(_: &mlua::Lua, (answer, reason): (Value, Option<String>)) -> Result<Answer> {
    Ok(match answer.to_string()?.as_str() {
        "true" | "once" => Answer::Once,
        "session" => Answer::Session,
        "always" => Answer::Always,
        _ => Answer::No(reason),
    })
}

fn provider(host: &Rc<Host>, mut args: Args) -> Result<()> {
    let table: Table = args.take("provider")?;
    let fields = args.fields("provider", Some(table.clone()))?;
    let functions = FUNCTIONS
        .map(|name| fields.take::<Option<Function>>(name))
        .into_iter()
        .collect::<Result<Vec<_>>>()?;
    let Provider { name, base_url, .. } = fields.rest()?;
    if name.is_empty() || name.contains('/') {
        return Err(args.bad("name", "expected a name without a slash"));
    }
    if base_url.is_empty() && functions.iter().all(Option::is_none) {
        return Err(args.bad("base_url", "expected a URL"));
    }
    host.add_provider(table)
}

fn rule(host: &Rc<Host>, mut args: Args) -> Result<()> {
    let mut rule = args
        .options("rule")?
        .rest::<Rule>()?
        .checked(&host.agent.folders)
        .map_err(|error| args.bad("rule", error))?;
    let place = crate::lua::vm::caller(&args.lua).unwrap_or_else(|| "init.lua".into());
    rule.slip().into_iter().for_each(|slip| host.agent.events.warn(format!("{place}: {slip}")));
    rule.reason.get_or_insert_with(|| format!("the rule at {place} says so"));
    if rule.action == Action::Block {
        // No tool has an empty name, so these are the paths that it keeps from all.
        host.agent.sandbox.hide(rule.paths_for(""));
    }
    host.agent.gate.rules.borrow_mut().push(rule);
    Ok(())
}

fn command(host: &Rc<Host>, mut args: Args) -> Result<()> {
    let table: Table = args.take("command")?;
    let fields = args.fields("command", Some(table.clone()))?;
    let name: String = fields.take("name")?;
    fields.take::<Function>("run")?;
    fields.take::<Option<Function>>("complete")?;
    fields.take::<Option<String>>("description")?;
    fields.done()?;
    host.commands.borrow_mut().insert(name.trim_start_matches('/').into(), table);
    Ok(())
}

fn commands(host: &Rc<Host>, args: Args) -> Result<Table> {
    Ok(args.lua.create_table_from(host.commands.borrow().clone())?)
}

async fn prompt(host: Rc<Host>, mut args: Args) -> Result<Option<String>> {
    let (question, choices) =
        (args.take("question")?, args.take::<Option<_>>("choices")?.unwrap_or_default());
    let Some(prompter) = host.prompter.borrow().clone() else { return Ok(None) };
    let _turn = host.agent.gate.take_turn().await;
    Ok(prompter(Prompt { question, choices }).await)
}
