//! `selkie.on`, `selkie.emit` and `selkie.context`.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use futures_util::future::LocalBoxFuture;
use mlua::{Function, Lua, Value};
use serde::Deserialize;
use serde_json::json;
use strum::VariantNames;

use crate::agent::{ContextProvider, Hook, Moment};
use crate::error::{Result, fail};
use crate::event::Event;
use crate::lua::args::Args;
use crate::lua::bind::Module;
use crate::lua::configuration::swap_entry;
use crate::lua::host::Host;
use crate::lua::json;
use crate::lua::objects::Objects;
use crate::lua::vm::Callback;
use crate::session::{Scope, Varies};

/// The name under which `selkie.on` gives the stream of events.
const EVENTS: &str = "event";

/// The handlers of custom events, each with its event's name.
type Custom = Rc<RefCell<Vec<(String, Function)>>>;

/// Puts one handler on, or takes it off.
type Switch = Box<dyn Fn(&Host, bool)>;

pub fn define(selkie: &Module) -> Result<()> {
    let custom = Custom::default();
    let same = custom.clone();
    selkie.function("on", move |host, args| on(host, args, &custom))?;
    selkie.waiting("emit", move |host, args| emit(host, args, same.clone()))?;
    selkie
        .module("context")?
        .function("add", add)?
        .function("list", |host, _| Ok(host.agent.context.names()))?
        .function("remove", |host, mut args| {
            let name = args.take("name")?;
            Ok(set_provider(host, &args.lua, name, None))
        })?;
    Ok(())
}

/// Returns a function that takes the handler off again.
fn on(host: &Rc<Host>, mut args: Args, custom: &Custom) -> Result<Function> {
    let (name, handler): (String, Function) = (args.take("name")?, args.take("handler")?);
    let switch: Switch = if let Ok(moment) = name.parse::<Moment>() {
        let hook = hook(Callback::new(&host.vm, handler));
        Box::new(move |host, is_on| match is_on {
            true => host.agent.hooks.add(moment, hook.clone()),
            false => host.agent.hooks.remove(&hook),
        })
    } else if name == EVENTS {
        let subscription = RefCell::new(Weak::new());
        Box::new(move |host, is_on| match is_on {
            true => drop(
                subscription
                    .replace(host.system.events.handlers.add(Box::new(event_handler(host, handler.clone())))),
            ),
            false => host.system.events.handlers.remove(&subscription.borrow()),
        })
    } else {
        // A guard under a misspelt name would never run.
        if let Some(meant) = similar::get_close_matches(&*name, Moment::VARIANTS, 1, 0.8).first() {
            return Err(args.bad("name", format!("there is no hook {name:?}; did you mean {meant:?}?")));
        }
        let (entry, custom) = ((name, handler), custom.clone());
        Box::new(move |_, is_on| match is_on {
            true => custom.borrow_mut().push(entry.clone()),
            false => custom.borrow_mut().retain(|other| *other != entry),
        })
    };
    // Taking the handler off empties this, so that nothing puts it back.
    let switch = Rc::new(RefCell::new(Some(switch)));
    let (same, mut is_on) = (switch.clone(), false);
    host.apply(&args.lua, move |host| {
        is_on = !is_on;
        same.borrow().iter().for_each(|switch| switch(host, is_on));
    });
    let host = host.clone();
    Ok(args.lua.create_function(move |_, ()| {
        switch.take().inspect(|switch| switch(&host, false));
        Ok(())
    })?)
}

fn hook(handler: Callback) -> Hook {
    Rc::new(move |event, session| {
        let arguments = |objects: &Objects, lua: &Lua| {
            let table = json::record(lua, event)?;
            table.raw_set("session", session.map(|session| objects.session(session)).transpose()?)?;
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

fn event_handler(host: &Host, handler: Function) -> impl Fn(&Event) -> LocalBoxFuture<'static, ()> + use<> {
    let (handler, events) = (Callback::new(&host.vm, handler), Rc::downgrade(&host.system.events));
    move |event| {
        let handled = handler.call(|_, lua| Ok(json::record(lua, &json!(event))?), |_, ()| Ok(()));
        let events = events.clone();
        Box::pin(async move {
            if let (Err(error), Some(events)) = (handled.await, events.upgrade()) {
                events.warn_once(format!("an event handler failed: {error}"));
            }
        })
    }
}

/// Returns how many handlers there were. One that throws is reported, and the rest still run.
async fn emit(host: Rc<Host>, mut args: Args, custom: Custom) -> Result<usize> {
    let (name, payload): (String, Value) = (args.take("name")?, args.take("payload")?);
    if name == EVENTS || name.parse::<Moment>().is_ok() {
        return Err(args.bad("name", format!("{name:?} is Selkie's own")));
    }
    let handlers: Vec<_> =
        custom.borrow().iter().filter(|(on, _)| *on == name).map(|(_, f)| f.clone()).collect();
    for handler in &handlers {
        if let Err(error) = host.vm.call::<()>(handler, &payload).await {
            host.system.events.warn(format!("a handler of {name:?} failed: {error}"));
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
        varies: Option<Varies>,
    }
    let fields = args.options("provider")?;
    let (name, provide): (String, _) =
        (fields.take("name")?, Callback::new(&host.vm, fields.take("provide")?));
    let news = fields.take::<Option<Function>>("news")?.map(|news| Callback::new(&host.vm, news));
    let Rest { scope, varies } = fields.rest()?;
    let provider = ContextProvider {
        scope,
        varies,
        provide: Box::new(move |session, input, previous| {
            provide.call(
                |objects, _| Ok((objects.session(session)?, input.to_owned(), previous.map(String::from))),
                text,
            )
        }),
        news: news.map(|news| {
            Box::new(move |old: &str, new: &str| news.call(|_, _| Ok((old.to_owned(), new.to_owned())), text))
                as _
        }),
    };
    set_provider(host, &args.lua, name, Some(provider));
    Ok(())
}

/// Returns whether there was one of that name.
fn set_provider(host: &Host, lua: &Lua, name: String, provider: Option<ContextProvider>) -> bool {
    let (existed, mut held) =
        (host.agent.context.providers.borrow().contains_key(&name), provider.map(Rc::new));
    host.apply(lua, move |host| swap_entry(&host.agent.context.providers, &name, &mut held));
    existed
}

fn text(_: &Lua, value: Value) -> Result<String> {
    match value {
        Value::Nil | Value::Boolean(false) => Ok(String::new()),
        Value::String(text) => Ok(text.to_string_lossy().trim().into()),
        other => fail!("it must return a string or nil, not a {}", other.type_name()),
    }
}
