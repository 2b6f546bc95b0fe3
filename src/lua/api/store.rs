//! Stores: `selkie.store`, and each plugin's `ctx.store`.

use std::rc::Rc;

use mlua::{Function, Lua, Table, Value};
use serde_json::Value as Json;

use crate::error::Result;
use crate::lua::Host;
use crate::lua::bind::{Args, Module};
use crate::lua::json::{self, Data};
use crate::store;

#[derive(Clone)]
struct Space(String);

pub fn define(selkie: &Module) -> Result<()> {
    let class = selkie.class("store")?;
    class.waiting("get", async |host, mut args| {
        Ok(host.agent.store.get::<Json>(key(&mut args)?).await?.map(Data))
    })?;
    class.waiting("set", set)?.waiting("update", update)?.waiting("list", list)?;
    class.waiting("delete", async |host, mut args| {
        host.agent.note_change();
        host.agent.store.delete(key(&mut args)?).await
    })?;
    class.function("open", |host, mut args| {
        args.this::<Space>()?;
        object(host, format!("shared {}", args.take::<String>("name")?))
    })?;
    let own = format!("workspace {}", selkie.host.agent.folders.workspace.display());
    Ok(selkie.table.raw_set("store", object(selkie.host, own)?)?)
}

pub fn object(host: &Host, space: String) -> Result<Table> {
    host.object("store", Space(space))
}

fn key(args: &mut Args) -> Result<String> {
    Ok(store::key(&args.this::<Space>()?.0, &args.take::<String>("key")?))
}

/// Nil is no value at all.
fn stored(lua: &Lua, value: &Value) -> Result<Option<Json>> {
    (!value.is_nil()).then(|| json::from_lua(lua, value)).transpose()
}

async fn set(host: Rc<Host>, mut args: Args) -> Result<()> {
    let (key, value) = (key(&mut args)?, args.take("value")?);
    let value = stored(&args.lua, &value).map_err(|error| args.bad("value", error))?;
    host.agent.note_change();
    match value {
        Some(value) => host.agent.store.set(key, &value).await,
        None => host.agent.store.delete(key).await,
    }
}

async fn update(host: Rc<Host>, mut args: Args) -> Result<Option<Data<Json>>> {
    let (key, function): (_, Function) = (key(&mut args)?, args.take("fn")?);
    let change = async |old: Option<Json>| {
        let new = stored(&args.lua, &host.call(&function, old.map(Data)).await?)?;
        host.agent.note_change();
        Ok(new)
    };
    Ok(host.agent.store.update(key, change).await?.map(Data))
}

async fn list(host: Rc<Host>, mut args: Args) -> Result<Data<Json>> {
    let (Space(space), prefix) = (args.this()?, args.take::<Option<String>>("prefix")?.unwrap_or_default());
    let entries = host.agent.store.list::<Json>(store::key(&space, &prefix)).await?;
    Ok(Data(entries.into_iter().map(|(rest, value)| (format!("{prefix}{rest}"), value)).collect()))
}
