//! `selkie.on`, `selkie.emit` and `selkie.context`.

use std::cell::RefCell;
use std::rc::Rc;

use mlua::{Function, Lua, Value};
use serde::Deserialize;
use serde_json::json;
use strum::VariantNames;

use super::session;
use crate::agent::{ContextProvider, Hook, Moment};
use crate::error::{Result, fail};
use crate::event::{Event, Listener};
use crate::lua::bind::{Args, Module};
use crate::lua::vm::Callback;
use crate::lua::{Host, json};
use crate::session::Scope;

/// The name under which `selkie.on` gives the stream of events.
const EVENTS: &str = "event";

pub fn define(selkie: &Module) -> Result<()> {
    selkie.function("on", on)?.waiting("emit", emit)?;
    selkie.module("context")?.function("add", add)?.function("remove", |host, mut args| {
        Ok(host.agent.context.borrow_mut().shift_remove(&args.take::<String>("name")?).is_some())
    })?;
    Ok(())
}

/// Returns a function that takes the handler off again.
fn on(host: &Rc<Host>, mut args: Args) -> Result<Function> {
    let (name, handler): (String, Function) = (args.take("name")?, args.take("handler")?);
    let owner = host.clone();
    let off: Box<dyn Fn()> = if let Ok(moment) = name.parse::<Moment>() {
        let hook = hook(Callback::new(host, handler));
        host.agent.hooks.add(moment, hook.clone());
        Box::new(move || owner.agent.hooks.remove(&hook))
    } else if name == EVENTS {
        let listener = listener(host, handler);
        host.agent.events.listen(&listener);
        host.watchers.borrow_mut().push(listener.clone());
        let listener = Rc::downgrade(&listener);
        Box::new(move || owner.watchers.borrow_mut().retain(|other| !Rc::downgrade(other).ptr_eq(&listener)))
    } else {
        // A guard under a misspelt name would never run.
        if let Some(meant) = similar::get_close_matches(&*name, Moment::VARIANTS, 1, 0.8).first() {
            return Err(args.bad("name", format!("there is no hook {name:?}; did you mean {meant:?}?")));
        }
        let entry = (name, handler);
        host.listeners.borrow_mut().push(entry.clone());
        Box::new(move || owner.listeners.borrow_mut().retain(|other| *other != entry))
    };
    Ok(args.lua.create_function(move |_, ()| {
        off();
        Ok(())
    })?)
}

fn hook(handler: Callback) -> Hook {
    Rc::new(move |event, session| {
        let arguments = |host: &Rc<Host>, lua: &Lua| {
            let table = json::record(lua, event)?;
            table.raw_set("session", session.map(|session| session::object(host, session)).transpose()?)?;
            Ok(table)
        };
        handler.call(arguments, |lua, answer: Value| {
            let Value::Table(answer) = answer else { return Ok(json!(null)) };
            // A hook may hand back the very event that it was given.
            let fields = answer
                .pairs::<String, Value>()
                .filter(|pair| !pair.as_ref().is_ok_and(|(key, _)| key == "session"));
            fields
                .map(|pair| {
                    pair.map_err(Into::into).and_then(|(key, value)| Ok((key, json::from_lua(lua, &value)?)))
                })
                .collect()
        })
    })
}

fn listener(host: &Rc<Host>, handler: Function) -> Listener {
    let (host, busy) = (Rc::downgrade(host), RefCell::new(()));
    Rc::new(move |event: &Event| {
        // What the handler itself causes, its own failure included, does not come back to it.
        let (Some(host), Ok(_busy)) = (host.upgrade(), busy.try_borrow_mut()) else { return };
        let handle = || host.call_now::<()>(&handler, json::record(&host.lua()?, &json!(event))?);
        handle().unwrap_or_else(|error| host.agent.warn_once(format!("an event handler failed: {error}")));
    })
}

/// Returns how many handlers there were. One that throws is reported, and the rest still run.
async fn emit(host: Rc<Host>, mut args: Args) -> Result<usize> {
    let (name, payload): (String, Value) = (args.take("name")?, args.take("payload")?);
    if name == EVENTS || name.parse::<Moment>().is_ok() {
        return Err(args.bad("name", format!("{name:?} is Selkie's own")));
    }
    let handlers: Vec<_> =
        host.listeners.borrow().iter().filter(|(on, _)| *on == name).map(|(_, f)| f.clone()).collect();
    for handler in &handlers {
        if let Err(error) = host.call::<()>(handler, &payload).await {
            host.agent.events.warn(format!("a handler of {name:?} failed: {error}"));
        }
    }
    Ok(handlers.len())
}

fn add(host: &Rc<Host>, mut args: Args) -> Result<()> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Rest {
        #[serde(default)]
        scope: Scope,
    }
    let fields = args.options("provider")?;
    let (name, provide): (String, _) = (fields.take("name")?, Callback::new(host, fields.take("provide")?));
    let news = fields.take::<Option<Function>>("news")?.map(|news| Callback::new(host, news));
    let provider = ContextProvider {
        scope: fields.rest::<Rest>()?.scope,
        provide: Box::new(move |session, input| {
            provide.call(|host, _| Ok((session::object(host, session)?, input.to_owned())), text)
        }),
        news: news.map(|news| {
            Box::new(move |old: &str, new: &str| news.call(|_, _| Ok((old.to_owned(), new.to_owned())), text))
                as _
        }),
    };
    host.agent.context.borrow_mut().insert(name, provider.into());
    Ok(())
}

fn text(_: &Lua, value: Value) -> Result<String> {
    match value {
        Value::Nil | Value::Boolean(false) => Ok(String::new()),
        Value::String(text) => Ok(text.to_string_lossy().trim().into()),
        other => fail!("it must return a string or nil, not a {}", other.type_name()),
    }
}
