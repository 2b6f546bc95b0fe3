//! Stores: `selkie.store`, and each plugin's `ctx.store`.

use std::rc::Rc;

use mlua::{Function, Lua, Value};
use serde_json::Value as Json;

use crate::capability::Call;
use crate::error::Result;
use crate::lua::args::Args;
use crate::lua::bind::Module;
use crate::lua::host::Host;
use crate::lua::json::{self, Data};
use crate::lua::objects::Space;
use crate::store;

pub fn define(selkie: &Module) -> Result<()> {
    let class = selkie.class("store")?;
    class.waiting("get", async |host, mut args| {
        Ok(host.system.store.get::<Json>(key(&mut args)?).await?.map(Data))
    })?;
    class.waiting("set", set)?.waiting("update", update)?.waiting("list", list)?;
    class.waiting("delete", async |host, mut args| {
        Call::note_change(&host.system.executor);
        host.system.store.delete(key(&mut args)?).await
    })?;
    class.function("open", |host, mut args| {
        args.this::<Space>()?;
        host.vm.objects.store(format!("shared {}", args.take::<String>("name")?))
    })?;
    let own = format!("workspace {}", selkie.host.system.folders.workspace.display());
    Ok(selkie.table.raw_set("store", selkie.host.vm.objects.store(own)?)?)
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
    Call::note_change(&host.system.executor);
    match value {
        Some(value) => host.system.store.set(key, &value).await,
        None => host.system.store.delete(key).await,
    }
}

async fn update(host: Rc<Host>, mut args: Args) -> Result<Option<Data<Json>>> {
    let (key, function): (_, Function) = (key(&mut args)?, args.take("fn")?);
    let change = async |old: Option<Json>| {
        let new = stored(&args.lua, &host.vm.call(&function, old.map(Data)).await?)?;
        Call::note_change(&host.system.executor);
        Ok(new)
    };
    Ok(host.system.store.update(key, change).await?.map(Data))
}

async fn list(host: Rc<Host>, mut args: Args) -> Result<Data<Json>> {
    let (Space(space), prefix) = (args.this()?, args.take::<Option<String>>("prefix")?.unwrap_or_default());
    let entries = host.system.store.list::<Json>(store::key(&space, &prefix)).await?;
    Ok(Data(entries.into_iter().map(|(rest, value)| (format!("{prefix}{rest}"), value)).collect()))
}
