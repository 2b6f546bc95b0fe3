//! How a `selkie` function takes its arguments. Misuse names the argument.

use std::cell::RefCell;
use std::fmt::Display;
use std::rc::Rc;
use std::time::Duration;

use mlua::{FromLua, Lua, MultiValue, Table, Value};
use serde::de::DeserializeOwned;

use super::json;
use super::objects::handle;
use crate::error::{Error, Result};

pub struct Args {
    pub lua: Lua,
    function: Rc<str>,
    values: MultiValue,
}

impl Args {
    pub fn new(function: Rc<str>, lua: &Lua, values: MultiValue) -> Self {
        Self { lua: lua.clone(), function, values }
    }

    pub fn take<T: FromLua>(&mut self, name: &str) -> Result<T> {
        let value = self.values.pop_front().unwrap_or_default();
        self.convert(name, value)
    }

    /// The object that a method was called on.
    pub fn this<T: Clone + 'static>(&mut self) -> Result<T> {
        let object = self.values.pop_front().unwrap_or_default();
        handle(&object)
            .ok_or_else(|| self.bad("self", "call it with a colon, on an object that is not closed"))
    }

    pub fn json(&mut self, name: &str) -> Result<serde_json::Value> {
        let value: Value = self.take(name)?;
        json::from_lua(&self.lua, &value).map_err(|error| self.bad(name, error))
    }

    pub fn seconds(&self, name: &str, seconds: f64) -> Result<Duration> {
        Duration::try_from_secs_f64(seconds).map_err(|_| self.bad(name, "expected seconds, 0 or more"))
    }

    /// A table of named fields, which may be left out altogether.
    pub fn options(&mut self, name: &str) -> Result<Fields<'_>> {
        let table: Option<Table> = self.take(name)?;
        self.fields(name, table)
    }

    pub fn fields(&self, name: &str, table: Option<Table>) -> Result<Fields<'_>> {
        let pairs = table.iter().flat_map(Table::pairs::<String, Value>).collect::<mlua::Result<_>>();
        Ok(Fields {
            pairs: RefCell::new(pairs.map_err(|_| self.bad(name, "expected a table of named fields"))?),
            args: self,
        })
    }

    pub fn rest(&mut self) -> MultiValue {
        std::mem::take(&mut self.values)
    }

    pub fn bad(&self, name: &str, problem: impl Display) -> Error {
        Error::new(format!("bad argument '{name}' to {}: {problem}", self.function))
    }

    fn convert<T: FromLua>(&self, name: &str, value: Value) -> Result<T> {
        let given = value.type_name();
        T::from_lua(value, &self.lua).map_err(|_| {
            let wanted = std::any::type_name::<T>();
            let kinds = [
                ("Vec<", "a list"),
                ("String", "a string"),
                ("PathBuf", "a string"),
                ("Function", "a function"),
                ("Table", "a table"),
                ("f64", "a number"),
            ];
            let kind = kinds.iter().find(|(sign, _)| wanted.contains(sign));
            let kind = kind.map_or("a whole number, 0 or more", |(_, kind)| kind);
            self.bad(name, format!("expected {kind}, got {given}"))
        })
    }
}

/// Fields are taken out one by one. What is left at the end is either data or a mistake.
pub struct Fields<'a> {
    args: &'a Args,
    pairs: RefCell<Vec<(String, Value)>>,
}

impl Fields<'_> {
    pub fn take<T: FromLua>(&self, name: &str) -> Result<T> {
        let mut pairs = self.pairs.borrow_mut();
        let value = pairs.iter().position(|(key, _)| key == name).map(|at| pairs.swap_remove(at).1);
        self.args.convert(name, value.unwrap_or_default())
    }

    pub fn list<T: FromLua>(&self, name: &str) -> Result<Vec<T>> {
        Ok(self.take::<Option<Vec<T>>>(name)?.unwrap_or_default())
    }

    pub fn seconds(&self, name: &str) -> Result<Option<Duration>> {
        self.take::<Option<f64>>(name)?.map(|seconds| self.args.seconds(name, seconds)).transpose()
    }

    pub fn schema(&self, name: &str) -> Result<Option<serde_json::Value>> {
        let convert =
            |table| json::schema(&self.args.lua, &Value::Table(table)).map_err(|e| self.args.bad(name, e));
        self.take::<Option<Table>>(name)?.map(convert).transpose()
    }

    pub fn rest<T: DeserializeOwned>(self) -> Result<T> {
        let convert = |(name, value): (String, Value)| match json::from_lua(&self.args.lua, &value) {
            Ok(json) => Ok((name, json)),
            Err(error) => Err(self.args.bad(&name, error)),
        };
        let fields = self.pairs.take().into_iter().map(convert).collect::<Result<serde_json::Map<_, _>>>()?;
        serde_path_to_error::deserialize(serde_json::Value::Object(fields)).map_err(|error| {
            let path = error.path().to_string();
            self.args.bad(if path == "." { "options" } else { &path }, error.inner())
        })
    }

    pub fn done(self) -> Result<()> {
        self.pairs
            .take()
            .first()
            .map_or(Ok(()), |(name, _)| Err(self.args.bad(name, "there is no such option")))
    }
}
