//! What a tool that is written in Lua returns.

use mlua::{Lua, Table, Value};
use serde::Deserialize;

use super::json;
use crate::capability::ToolResult;
use crate::error::{Context, Result};

/// A table with `success`, `output` or `error` is a result. `nil, "why"` is a failure. Anything else is the output.
pub fn tool_result(lua: &Lua, (value, second): (Value, Value)) -> Result<ToolResult> {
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
                refusal: None,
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
