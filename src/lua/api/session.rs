//! `selkie.session`, its methods, and `selkie.sessions`.

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use mlua::{Function, Table};
use serde::Deserialize;
use serde_json::json;

use super::tools;
use crate::agent::{Ask, Reply, SessionOptions};
use crate::error::{Error, Result};
use crate::executor::unblock;
use crate::lua::args::{Args, Fields};
use crate::lua::bind::Module;
use crate::lua::host::Host;
use crate::lua::json::Data;
use crate::lua::vm::Callback;
use crate::model::{Effort, Image, Message};
use crate::session::{Delivery, Limits, Mode, Session, Waiting};

type Json = Data<serde_json::Value>;

pub fn define(selkie: &Module) -> Result<()> {
    selkie.waiting("session", open)?;
    let class = selkie.class("session")?;
    class
        .waiting("ask", ask)?
        .waiting("close", close)?
        .waiting("model", model)?
        .waiting("context", context)?;
    class.waiting("fork", fork)?.function("usage", usage)?;
    class.waiting("activate", async |host, mut args| {
        let (session, name): (_, String) = (this(&mut args)?, args.take("name")?);
        let arguments = args.take::<Option<String>>("arguments")?.unwrap_or_default();
        host.agent.activations.activate(&session, &name, &arguments).await
    })?;
    class.function("tell", |_, mut args| {
        let (session, note) = (this(&mut args)?, args.take::<mlua::LuaString>("note")?.to_string_lossy());
        session.untold.borrow_mut().notes.push(note);
        Ok(())
    })?;
    class.waiting("deactivate", async |host, mut args| {
        host.agent.activations.deactivate(&*this(&mut args)?, &args.take::<String>("name")?).await
    })?;
    class.waiting("compact", async |host, mut args| {
        let (session, focus): (_, Option<String>) = (this(&mut args)?, args.take("focus")?);
        host.agent.compactor.compact_now(&session, focus.as_deref()).await
    })?;
    class.waiting("call", async |host, mut args| {
        let session = this(&mut args)?;
        tools::dispatch(host, args, Some(session)).await
    })?;
    class.function("skills", |_, mut args| Ok(Data(this(&mut args)?.active_skills())))?;
    class.function("tools", |host, mut args| {
        Ok(Data(
            host.agent
                .registry
                .visible_tools(&*this(&mut args)?)
                .iter()
                .map(|tool| tool.name().to_owned())
                .collect::<Vec<_>>(),
        ))
    })?;
    class.function("history", |_, mut args| Ok(history(this(&mut args)?.state().messages.iter())))?;
    class.function("mode", mode)?.function("effort", effort)?.function("rule", super::rules::turn_rule)?;
    for (name, kind) in [("steer", Delivery::Steer), ("queue", Delivery::Queue)] {
        class.function(name, move |host, mut args| {
            let (session, text) = (this(&mut args)?, args.take::<mlua::LuaString>("text")?.to_string_lossy());
            host.agent.turns.add_waiting(&session, Waiting::new(kind, text, Vec::new()))
        })?;
    }
    class.function("waiting", |_, mut args| Ok(Data(this(&mut args)?.inbox.all())))?;
    class.function("take_back", |_, mut args| Ok(Data(this(&mut args)?.inbox.take_all())))?;
    super::rewinds::define(&class)?;
    class.function("cancel", |_, mut args| this(&mut args).map(|session| session.cancel()))?;

    class.closes_with("close")?;

    let sessions = selkie.module("sessions")?;
    sessions.offloading("list", async |host, mut args| {
        let limit = args.take::<Option<usize>>("limit")?.unwrap_or(usize::MAX);
        host.agent.sessions.folder.list(limit, |_| true).await.map(Data)
    })?;
    sessions.offloading("history", async |host, mut args| {
        let log = host.agent.sessions.folder.read(&args.take::<String>("name")?).await?;
        Ok(history(log.into_messages().iter()))
    })?;
    sessions.waiting("delete", async |host, mut args| {
        host.agent.sessions.delete(&args.take::<String>("name")?).await
    })?;
    Ok(())
}

pub(super) fn this(args: &mut Args) -> Result<Rc<Session>> {
    args.this()
}

fn limits(fields: &Fields) -> Result<Limits> {
    Ok(Limits {
        max_steps: fields.take("max_steps")?,
        max_tokens: fields.take("max_tokens")?,
        max_cost: fields.take("max_cost")?,
    })
}

async fn open(host: Rc<Host>, mut args: Args) -> Result<Table> {
    let fields = args.options("options")?;
    let options = SessionOptions {
        name: fields.take("name")?,
        model: fields.take("model")?,
        effort: effort_option(&fields)?,
        system: fields.take("system")?,
        skills: fields.list("skills")?,
        tools: fields.take("tools")?,
        limits: limits(&fields)?,
        mode: fields.take::<Option<String>>("mode")?.map(|name| mode_named(&name)).transpose()?,
    };
    fields.done()?;
    let scripted = options.name.is_none() && !host.checkpoints.script.borrow().is_empty();
    host.vm.objects.session(&host.agent.sessions.open(options, scripted).await?)
}

async fn close(host: Rc<Host>, mut args: Args) -> Result<()> {
    match this(&mut args) {
        Ok(session) => host.end_session(&session).await,
        Err(_) => Ok(()),
    }
}

async fn fork(host: Rc<Host>, mut args: Args) -> Result<Table> {
    let session = this(&mut args)?;
    let fields = args.options("options")?;
    let (name, model): (_, Option<String>) = (fields.take("name")?, fields.take("model")?);
    let effort = effort_option(&fields)?;
    fields.done()?;
    let fork = host.agent.sessions.fork(&session, name).await?;
    fork.effort.update(|own| effort.or(own));
    if let Some(model) = model {
        fork.set_model(model);
    }
    host.vm.objects.session(&fork)
}

async fn ask(host: Rc<Host>, mut args: Args) -> Result<Data<Reply>> {
    let (session, text) = (this(&mut args)?, args.take::<mlua::LuaString>("text")?.to_string_lossy());
    let fields = args.options("options")?;
    let mut images = Vec::new();
    for path in fields.list::<PathBuf>("images")? {
        let path = host.system.folders.resolve(path);
        images.push(unblock(move || Image::read(path)).await?);
    }
    let schema = fields.schema("schema")?;
    let mut ask = Ask {
        text,
        images,
        schema,
        retries: fields.take("retries")?,
        limits: limits(&fields)?,
        on_text: None,
    };
    let thrown: Rc<RefCell<Option<Error>>> = Rc::default();
    if let Some(on_text) = fields.take::<Option<Function>>("on_text")? {
        let (on_text, session, thrown) = (Callback::new(&host.vm, on_text), session.clone(), thrown.clone());
        ask.on_text = Some(Box::new(move |text| {
            let (called, session, thrown) =
                (on_text.call(|_, _| Ok(text), |_, ()| Ok(())), session.clone(), thrown.clone());
            Box::pin(async move {
                if let Err(error) = called.await {
                    thrown.replace(Some(error));
                    session.cancel();
                }
            })
        }));
    }
    fields.done()?;
    let reply = host.agent.turns.ask(&session, ask).await;
    if reply.as_ref().is_ok_and(|reply| reply.cut) {
        host.system.events.warn(Reply::CUT);
    }
    thrown.take().map_or(reply.map(Data), Err)
}

/// Gives the model's name, after changing the model if one is named. An unusable one changes nothing.
async fn model(host: Rc<Host>, mut args: Args) -> Result<Option<String>> {
    let session = this(&mut args)?;
    if let Some(name) = args.take::<Option<String>>("name")? {
        session.set_model(host.providers.resolve(Some(name)).await?.id.clone());
    }
    Ok(host.agent.models.name_for(&session).or(host.providers.default_model()))
}

/// Gives the effort's name, after changing the effort if one is named.
fn effort(host: &Rc<Host>, mut args: Args) -> Result<String> {
    let session = this(&mut args)?;
    if let Some(name) = args.take::<Option<String>>("name")? {
        session.effort.set(Some(Effort::named(&name)?));
    }
    Ok(host.agent.models.effort_for(&session).to_string())
}

fn effort_option(fields: &Fields) -> Result<Option<Effort>> {
    fields.take::<Option<String>>("effort")?.map(|name| Effort::named(&name)).transpose()
}

/// Gives the mode's name, after changing the mode if one is named.
fn mode(_: &Rc<Host>, mut args: Args) -> Result<String> {
    let session = this(&mut args)?;
    if let Some(name) = args.take::<Option<String>>("name")? {
        session.mode.own.set(Some(mode_named(&name)?));
    }
    Ok(session.mode.get().to_string())
}

fn mode_named(name: &str) -> Result<Mode> {
    Mode::deserialize(json!(name))
        .map_err(|_| Error::new(format!("there is no mode {name:?}; use auto, ask or plan")))
}

fn usage(_: &Rc<Host>, mut args: Args) -> Result<Table> {
    let session = this(&mut args)?;
    let mut usage = json!(session.state().usage);
    (usage["context"], usage["window"]) = (session.state().tokens.into(), session.context_window().into());
    Ok(crate::lua::json::record(&args.lua, &usage)?)
}

/// What the model sees, or for a new session what it would.
async fn context(host: Rc<Host>, mut args: Args) -> Result<Json> {
    let session = this(&mut args)?;
    let (system, providers, tools) = host.agent.context.preview(&session).await?;
    let providers: Vec<_> = providers
        .iter()
        .map(|(name, scope, text)| json!({ "name": name, "scope": scope, "text": text }))
        .collect();
    Ok(Data(json!({ "system": system, "providers": providers, "tools": tools })))
}

fn history<'a>(messages: impl Iterator<Item = &'a Arc<Message>>) -> Json {
    Data(messages.map(|message| message.outline()).collect())
}
