//! JSON to Lua and back, without loss: arrays carry a mark, and null is a value of its own.

use std::ffi::c_void;

use mlua::{IntoLua, Lua, Table, Value};
use serde::Serialize;
use serde_json::{Map, Value as Json};

use crate::error::{Context, Result, fail};

const MAX_DEPTH: usize = 100;
/// Values in one conversion. Tables that share their children could otherwise expand without end.
const MAX_VALUES: usize = 20_000_000;
const ARRAY: &str = "selkie.array";

/// Any serialisable value, on its way to Lua.
pub struct Data<T>(pub T);

impl<T: Serialize> IntoLua for Data<T> {
    fn into_lua(self, lua: &Lua) -> mlua::Result<Value> {
        to_lua(lua, &serde_json::to_value(self.0).map_err(mlua::Error::external)?)
    }
}

/// The metatable that marks a table as an array, even when it is empty.
pub fn array_mark(lua: &Lua) -> mlua::Result<Table> {
    if let Some(mark) = lua.named_registry_value(ARRAY)? {
        return Ok(mark);
    }
    let mark = lua.create_table()?;
    lua.set_named_registry_value(ARRAY, &mark).map(|()| mark)
}

pub fn to_lua(lua: &Lua, json: &Json) -> mlua::Result<Value> {
    Ok(match json {
        Json::Null => Value::NULL,
        Json::Bool(truth) => Value::Boolean(*truth),
        Json::Number(number) => {
            number.as_i64().map_or(Value::Number(number.as_f64().unwrap_or_default()), Value::Integer)
        }
        Json::String(text) => Value::String(lua.create_string(text)?),
        Json::Array(items) => {
            let table = lua.create_table_with_capacity(items.len(), 0)?;
            items.iter().try_for_each(|item| table.raw_push(to_lua(lua, item)?))?;
            table.set_metatable(Some(array_mark(lua)?))?;
            Value::Table(table)
        }
        Json::Object(fields) => {
            let table = lua.create_table_with_capacity(0, fields.len())?;
            fields.iter().try_for_each(|(key, value)| table.raw_set(key.as_str(), to_lua(lua, value)?))?;
            Value::Table(table)
        }
    })
}

/// An event or a result for Lua, where a field that is null is better left out.
pub fn record(lua: &Lua, json: &Json) -> mlua::Result<Table> {
    let fields = json.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    lua.create_table_from(
        fields
            .map(|(key, value)| Ok((key.as_str(), to_lua(lua, value)?)))
            .collect::<mlua::Result<Vec<_>>>()?,
    )
}

/// An object's keys are sorted, so that equal tables give equal text.
pub fn from_lua(lua: &Lua, value: &Value) -> Result<Json> {
    Reader { lua, open: Vec::new(), values: 0 }.value(value)
}

/// A JSON Schema written in Lua, where `required = {}` means an empty list.
pub fn schema(lua: &Lua, value: &Value) -> Result<Json> {
    fn mend(schema: &mut Json, is_names: bool) {
        for (key, value) in schema.as_object_mut().into_iter().flatten() {
            if !is_names && key == "required" && value.as_object().is_some_and(Map::is_empty) {
                *value = Json::Array(Vec::new());
            }
            mend(value, !is_names && key == "properties");
        }
        schema.as_array_mut().into_iter().flatten().for_each(|item| mend(item, false));
    }
    let mut schema = from_lua(lua, value)?;
    let is_flat = schema["type"] != "object" && schema.get("required").is_some_and(Json::is_object);
    mend(&mut schema, is_flat);
    Ok(schema)
}

pub fn decode(lua: &Lua, text: &[u8]) -> Result<Value> {
    let json = serde_json::from_slice(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text));
    Ok(to_lua(lua, &json.context("not valid JSON")?)?)
}

struct Reader<'a> {
    lua: &'a Lua,
    /// The tables that enclose the current value.
    open: Vec<*const c_void>,
    values: usize,
}

impl Reader<'_> {
    fn value(&mut self, value: &Value) -> Result<Json> {
        self.values += 1;
        Ok(match value {
            _ if self.values > MAX_VALUES => fail!("JSON: there are more than {MAX_VALUES} values"),
            Value::Nil => Json::Null,
            Value::LightUserData(_) if value.is_null() => Json::Null,
            Value::Boolean(truth) => (*truth).into(),
            Value::Integer(number) => (*number).into(),
            Value::Number(number) if number.is_finite() => (*number).into(),
            Value::Number(number) => fail!("JSON has no {number}"),
            Value::String(text) => match text.to_str() {
                Ok(text) => (*text).into(),
                Err(_) => fail!("JSON needs strings in UTF-8"),
            },
            Value::Table(table) if self.open.contains(&table.to_pointer()) => {
                fail!("JSON cannot hold a cyclic table")
            }
            Value::Table(_) if self.open.len() >= MAX_DEPTH => {
                fail!("tables are nested more than {MAX_DEPTH} deep")
            }
            Value::Table(table) => {
                self.open.push(table.to_pointer());
                let json = self.table(table)?;
                self.open.pop();
                json
            }
            other => fail!("JSON cannot hold a {}", other.type_name()),
        })
    }

    fn table(&mut self, table: &Table) -> Result<Json> {
        let (length, mut fields, mut count) = (table.raw_len(), Map::new(), 0);
        let mut items = vec![Json::Null; length.min(MAX_VALUES)];
        for pair in table.pairs::<Value, Value>() {
            match pair? {
                (Value::String(key), value) if length == 0 => {
                    drop(fields.insert(key.to_str()?.to_owned(), self.value(&value)?))
                }
                (Value::Integer(at), value) if (1..=items.len() as i64).contains(&at) => {
                    items[at as usize - 1] = self.value(&value)?;
                    count += 1;
                }
                _ => fail!("JSON needs a table to be a list without gaps, or to have only string keys"),
            }
        }
        if count < length {
            fail!("JSON needs a list without gaps; use selkie.json.null");
        }
        if length > 0 || fields.is_empty() && table.metatable() == Some(array_mark(self.lua)?) {
            return Ok(items.into());
        }
        fields.sort_keys();
        Ok(fields.into())
    }
}
