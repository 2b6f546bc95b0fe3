//! `selkie.session`, its methods, and `selkie.sessions`.

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;

use mlua::{Function, Table, Value};
use serde_json::json;

use super::tools;
use crate::agent::{Ask, Reply, SessionOptions};
use crate::error::{Error, Result};
use crate::lua::Host;
use crate::lua::bind::{self, Args, Fields, Module};
use crate::lua::json::Data;
use crate::lua::vm::Callback;
use crate::model::{Image, Message};
use crate::session::{Limits, Record, Session};

type Json = Data<serde_json::Value>;

pub fn define(selkie: &Module) -> Result<()> {
    selkie.waiting("session", open)?;
    let class = selkie.class("session")?;
    class
        .waiting("ask", ask)?
        .waiting("close", close)?
        .waiting("model", model)?
        .waiting("context", context)?;
    class.function("fork", fork)?.function("usage", usage)?;
    class.waiting("activate", async |host, mut args| {
        host.agent.activate(&this(&mut args)?, &args.take::<String>("name")?).await
    })?;
    class.waiting("deactivate", async |host, mut args| {
        host.agent.deactivate(&*this(&mut args)?, &args.take::<String>("name")?).await
    })?;
    class.waiting("compact", async |host, mut args| {
        host.agent.compact_now(&this(&mut args)?, args.take("focus")?).await
    })?;
    class.waiting("call", async |host, mut args| {
        let session = this(&mut args)?;
        tools::dispatch(host, args, Some(session)).await
    })?;
    class.function("skills", |_, mut args| Ok(Data(this(&mut args)?.active_skills())))?;
    class.function("tools", |host, mut args| {
        Ok(Data(
            host.agent
                .visible_tools(&*this(&mut args)?)
                .iter()
                .map(|tool| tool.name().to_owned())
                .collect::<Vec<_>>(),
        ))
    })?;
    class.function("history", |_, mut args| Ok(history(this(&mut args)?.state().messages.iter())))?;
    class.function("undo", |host, mut args| host.agent.undo(&*this(&mut args)?).map(Data))?;
    class.function("cancel", |_, mut args| this(&mut args).map(|session| session.cancel()))?;

    class.closes_with("close")?;

    let sessions = selkie.module("sessions")?;
    sessions.function("list", |host, mut args| {
        let limit = args.take::<Option<usize>>("limit")?.unwrap_or(usize::MAX);
        Ok(Data(host.agent.sessions.list().take(limit).collect::<Vec<_>>()))
    })?;
    sessions.function("history", |host, mut args| {
        let (_, records) = host.agent.sessions.read(&args.take::<String>("name")?)?;
        Ok(history(records.iter().filter_map(Record::as_message)))
    })?;
    sessions
        .waiting("delete", async |host, mut args| host.agent.delete(&args.take::<String>("name")?).await)?;
    Ok(())
}

/// The session's table. It is the same table each time, so Lua can use it as a key.
pub fn object(host: &Host, session: &Rc<Session>) -> Result<Table> {
    if let Some(object) = host.session_objects.raw_get(session.name.as_str())? {
        return Ok(object);
    }
    let object = host.object("session", session.clone())?;
    object.raw_set("name", session.name.as_str())?;
    object.raw_set("parent", session.state().header.parent.clone())?;
    object.raw_set("restricted", session.state().header.tools.is_some())?;
    host.session_objects.raw_set(session.name.as_str(), &object)?;
    Ok(object)
}

/// Ends a session and has Lua let go of it, which frees it for other processes.
pub async fn end(host: &Host, session: &Rc<Session>) -> Result<()> {
    host.agent.end(session).await;
    host.session_objects.raw_get::<Option<Table>>(session.name.as_str())?.iter().for_each(bind::release);
    Ok(host.session_objects.raw_set(session.name.as_str(), Value::Nil)?)
}

fn this(args: &mut Args) -> Result<Rc<Session>> {
    args.this()
}

fn limits(fields: &Fields) -> Result<Limits> {
    Ok(Limits { max_steps: fields.take("max_steps")?, max_tokens: fields.take("max_tokens")? })
}

async fn open(host: Rc<Host>, mut args: Args) -> Result<Table> {
    let fields = args.options("options")?;
    let options = SessionOptions {
        name: fields.take("name")?,
        model: fields.take("model")?,
        system: fields.take("system")?,
        skills: fields.list("skills")?,
        tools: fields.take("tools")?,
        limits: limits(&fields)?,
    };
    fields.done()?;
    let scripted = options.name.is_none() && !host.script.borrow().is_empty();
    object(&host, &host.agent.open_as(options, scripted).await?)
}

async fn close(host: Rc<Host>, mut args: Args) -> Result<()> {
    match this(&mut args) {
        Ok(session) => end(&host, &session).await,
        Err(_) => Ok(()),
    }
}

fn fork(host: &Rc<Host>, mut args: Args) -> Result<Table> {
    let session = this(&mut args)?;
    let fields = args.options("options")?;
    let (name, model): (_, Option<String>) = (fields.take("name")?, fields.take("model")?);
    fields.done()?;
    let fork = host.agent.fork(&session, name)?;
    model.into_iter().for_each(|model| fork.set_model(model));
    object(host, &fork)
}

async fn ask(host: Rc<Host>, mut args: Args) -> Result<Data<Reply>> {
    let (session, text) = (this(&mut args)?, args.take::<mlua::LuaString>("text")?.to_string_lossy());
    let fields = args.options("options")?;
    let images = fields
        .list::<PathBuf>("images")?
        .into_iter()
        .map(|path| Image::read(host.agent.folders.resolve(path)));
    let (images, schema) = (images.collect::<Result<_>>()?, fields.schema("schema")?);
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
        let (on_text, session, thrown) = (Callback::new(&host, on_text), session.clone(), thrown.clone());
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
    let reply = host.agent.ask(&session, ask).await;
    reply.iter().for_each(|reply| host.agent.warn_if_cut(reply));
    thrown.take().map_or(reply.map(Data), Err)
}

/// Gives the model's name, after changing the model if one is named. An unusable one changes nothing.
async fn model(host: Rc<Host>, mut args: Args) -> Result<Option<String>> {
    let session = this(&mut args)?;
    if let Some(name) = args.take::<Option<String>>("name")? {
        session.set_model(host.resolve_model(Some(name)).await?.id.clone());
    }
    Ok(host.agent.model_name(&session).or(host.default_model()))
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
    let (system, providers, tools) = host.agent.preview_context(&session).await?;
    let providers: Vec<_> = providers
        .iter()
        .map(|(name, scope, text)| json!({ "name": name, "scope": scope, "text": text }))
        .collect();
    Ok(Data(json!({ "system": system, "providers": providers, "tools": tools })))
}

fn history<'a>(messages: impl Iterator<Item = &'a Rc<Message>>) -> Json {
    Data(messages.map(|message| message.outline()).collect())
}
