//! The `call` that a tool gets, and the result that it gives back.

use std::rc::{Rc, Weak};

use mlua::{Lua, Table, Value};
use serde::Deserialize;

use super::session;
use crate::capability::{Call, ToolResult};
use crate::error::{Context, Result};
use crate::event::EventKind;
use crate::lua::Host;
use crate::lua::bind::Module;
use crate::lua::json::{self, Data};

pub fn define(selkie: &Module) -> Result<()> {
    let class = selkie.class("call")?;
    class.function("progress", |host, mut args| {
        let (call, text) =
            (args.this::<Weak<Call>>()?, args.take::<mlua::LuaString>("text")?.to_string_lossy());
        if let Some(call) = call.upgrade() {
            host.agent.emit(call.session.as_deref(), EventKind::ToolProgress { id: call.id.clone(), text });
        }
        Ok(())
    })?;
    class.function("cancelled", |_, mut args| {
        let stopped = |call: Rc<Call>| {
            call.over.get()
                || call.session.as_ref().and_then(|s| s.turn()).is_some_and(|turn| turn.cancel.is_cancelled())
        };
        Ok(args.this::<Weak<Call>>()?.upgrade().is_none_or(stopped))
    })?;
    Ok(())
}

pub fn object(host: &Rc<Host>, call: &Rc<Call>) -> Result<Table> {
    let object = host.object("call", Rc::downgrade(call))?;
    object.raw_set("id", call.id.as_str())?;
    object.raw_set("limit", call.limit)?;
    object.raw_set(
        "session",
        call.session.as_ref().map(|session| session::object(host, session)).transpose()?,
    )?;
    object.raw_set("sandbox", call.confinement.as_ref().map(|confinement| Data(confinement.access)))?;
    Ok(object)
}

/// A table with `success`, `output` or `error` is a result. `nil, "why"` is a failure. Anything else is the output.
pub fn result(lua: &Lua, (value, second): (Value, Value)) -> Result<ToolResult> {
    let text = |value: Value| -> Result<Option<String>> {
        Ok(match value {
            Value::Nil => None,
            Value::String(text) => Some(crate::text::lossy(&text.as_bytes())),
            other => Some(json::from_lua(lua, &other)?.to_string()),
        })
    };
    let read = || match value {
        Value::Table(table)
            if ["success", "output", "error"].iter().any(|key| table.contains_key(*key).unwrap_or(false)) =>
        {
            let output = match table.get("output")? {
                Value::Nil => other_fields(lua, &table)?,
                output => output,
            };
            let (output, error) = (text(output)?.unwrap_or_default(), text(table.get("error")?)?);
            let images = table.get::<Option<Vec<Value>>>("images")?.unwrap_or_default();
            let image =
                |image: &Value| Deserialize::deserialize(json::from_lua(lua, image)?).context("images");
            Ok(ToolResult {
                success: table.get::<Option<bool>>("success")?.unwrap_or(error.is_none()),
                images: images.iter().map(image).collect::<Result<_>>()?,
                diff: text(table.get("diff")?)?,
                output,
                error,
            })
        }
        Value::Nil | Value::Boolean(false) if !second.is_nil() => {
            Ok(ToolResult::failed(text(second)?.unwrap_or_default()))
        }
        Value::Nil => Ok(ToolResult::failed("the tool returned nothing")),
        output => Ok(ToolResult::ok(text(output)?.unwrap_or_default())),
    };
    // The tool has run, so a result that cannot be read is no reason to run it again.
    let read: Result<_> = read();
    Ok(read.context("the tool's result").unwrap_or_else(ToolResult::failed))
}

/// What a result without an `output` has beyond the usual fields, such as `items`, if anything.
fn other_fields(lua: &Lua, result: &Table) -> Result<Value> {
    let is_usual = |key: &Value| {
        ["success", "error", "images", "diff"]
            .iter()
            .any(|name| key.as_string().is_some_and(|key| key == name))
    };
    let others =
        lua.create_table_from(result.pairs::<Value, Value>().flatten().filter(|(key, _)| !is_usual(key)))?;
    Ok(if others.is_empty() { Value::Nil } else { Value::Table(others) })
}
