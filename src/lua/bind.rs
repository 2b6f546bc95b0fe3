//! How a `selkie` function is defined, and how it takes its arguments. Misuse names the argument.

use std::cell::RefCell;
use std::fmt::Display;
use std::rc::Rc;
use std::time::Duration;

use mlua::{AnyUserData, FromLua, Function, IntoLuaMulti, Lua, MultiValue, Table, Value};
use serde::de::DeserializeOwned;

use super::vm::{Pending, settled};
use super::{Host, json};
use crate::error::{Error, Result};

/// The field of an object's table that holds its Rust side.
const HANDLE: &str = "_handle";

/// A table of functions in the making: a module, or the methods of a class.
pub struct Module<'a> {
    pub host: &'a Rc<Host>,
    pub lua: &'a Lua,
    pub table: Table,
    /// What errors put before a function's name, such as `selkie.fs.`.
    prefix: String,
}

impl<'a> Module<'a> {
    pub fn root(host: &'a Rc<Host>, lua: &'a Lua) -> Result<Self> {
        Ok(Self { host, lua, table: lua.create_table()?, prefix: "selkie.".into() })
    }

    pub fn module(&self, name: &str) -> Result<Self> {
        let table = self.lua.create_table()?;
        self.table.raw_set(name, &table)?;
        Ok(Self { table, prefix: format!("{}{name}.", self.prefix), ..*self })
    }

    /// The methods of the objects that [`Host::object`] makes under this name.
    pub fn class(&self, name: &'static str) -> Result<Self> {
        let table = self.lua.create_table()?;
        let class = self.lua.create_table_from([("__index", &table)])?;
        class.raw_set("__name", name)?;
        self.host.classes.raw_set(name, class)?;
        Ok(Self { table, prefix: format!("{name}:"), ..*self })
    }

    pub fn function<R: IntoLuaMulti>(
        &self,
        name: &str,
        function: impl Fn(&Rc<Host>, Args) -> Result<R> + 'static,
    ) -> Result<&Self> {
        self.define(name, move |host, args| {
            let lua = args.lua.clone();
            settled(&lua, function(host, args).and_then(|results| Ok(results.into_lua_multi(&lua)?)))
        })
    }

    /// A function that may wait.
    pub fn waiting<R: IntoLuaMulti, F: Future<Output = Result<R>> + 'static>(
        &self,
        name: &str,
        function: impl Fn(Rc<Host>, Args) -> F + 'static,
    ) -> Result<&Self> {
        self.define(name, move |host, args| {
            let (lua, owner) = (args.lua.clone(), host.clone());
            let future = function(host.clone(), args);
            let pending = Pending(Box::pin(async move { Ok(future.await?.into_lua_multi(&owner.lua()?)?) }));
            (Value::Nil, lua.create_any_userdata(pending)?).into_lua_multi(&lua)
        })
    }

    /// Makes a method what `<close>` calls.
    pub fn closes_with(&self, method: &str) -> Result<()> {
        let class: Table = self.host.classes.raw_get(self.prefix.trim_end_matches(':'))?;
        Ok(class.raw_set("__close", self.table.raw_get::<Function>(method)?)?)
    }

    /// Functions that are written in Lua, in a module that is loaded at the first call.
    pub fn deferred(&self, module: &str, names: &[&str]) -> Result<&Self> {
        for name in names {
            self.table.raw_set(*name, self.host.vm.deferred.call::<Function>((module, *name))?)?;
        }
        Ok(self)
    }

    fn define(
        &self,
        name: &str,
        raw: impl Fn(&Rc<Host>, Args) -> mlua::Result<MultiValue> + 'static,
    ) -> Result<&Self> {
        let (host, function): (_, Rc<str>) = (self.host.clone(), format!("{}{name}", self.prefix).into());
        let raw = move |lua: &Lua, values| {
            raw(&host, Args { lua: lua.clone(), function: function.clone(), values })
        };
        self.table.raw_set(name, self.host.vm.wrap.call::<Function>(self.lua.create_function(raw)?)?)?;
        Ok(self)
    }
}

impl Host {
    /// A table with a class's methods. Lua code may keep fields of its own in it.
    pub fn object<T: 'static>(&self, class: &str, inner: T) -> Result<Table> {
        let lua = self.lua()?;
        let object = lua.create_table_from([(HANDLE, lua.create_any_userdata(inner)?)])?;
        object.set_metatable(self.classes.raw_get(class)?)?;
        Ok(object)
    }
}

pub fn handle<T: Clone + 'static>(object: &Value) -> Option<T> {
    let handle: AnyUserData = object.as_table()?.raw_get(HANDLE).ok()?;
    handle.borrow::<T>().ok().map(|inner| T::clone(&inner))
}

/// Lets go of an object's Rust side.
pub fn release(object: &Table) {
    let _ = object.raw_get::<AnyUserData>(HANDLE).and_then(|handle| handle.destroy());
}

pub struct Args {
    pub lua: Lua,
    function: Rc<str>,
    values: MultiValue,
}

impl Args {
    /// For checking tables that reach a function later than its call.
    pub fn of(function: &str, lua: &Lua) -> Self {
        Self { lua: lua.clone(), function: function.into(), values: MultiValue::new() }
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
            ];
            let kinds = kinds.into_iter().chain([
                ("Table", "a table"),
                ("f64", "a number"),
                ("", "a whole number, 0 or more"),
            ]);
            let kind = kinds.into_iter().find(|(sign, _)| wanted.contains(sign)).unwrap_or_default().1;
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
