//! How a `selkie` function is defined.

use std::rc::Rc;

use mlua::{Function, IntoLuaMulti, Lua, MultiValue, Table};

use super::args::Args;
use super::host::Host;
use super::vm::{Pending, WaitsFor, settled};
use crate::error::Result;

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

    /// The methods of the objects that are made under this name.
    pub fn class(&self, name: &'static str) -> Result<Self> {
        let table = self.lua.create_table()?;
        let class = self.lua.create_table_from([("__index", &table)])?;
        class.raw_set("__name", name)?;
        self.host.vm.objects.classes.raw_set(name, class)?;
        Ok(Self { table, prefix: format!("{name}:"), ..*self })
    }

    pub fn function<R: IntoLuaMulti>(
        &self,
        name: &str,
        function: impl Fn(&Rc<Host>, Args) -> Result<R> + 'static,
    ) -> Result<&Self> {
        self.define(name, move |host, args| {
            let lua = args.lua.clone();
            let outcome = function(host, args).and_then(|results| Ok(results.into_lua_multi(&lua)?));
            host.system.events.handlers.deliver();
            settled(&lua, outcome)
        })
    }

    /// A function that may wait.
    pub fn waiting<R: IntoLuaMulti, F: Future<Output = Result<R>> + 'static>(
        &self,
        name: &str,
        function: impl Fn(Rc<Host>, Args) -> F + 'static,
    ) -> Result<&Self> {
        self.define_waiting(name, WaitsFor::Anything, function)
    }

    /// A function that waits only for quick work on another thread, and for no task.
    pub fn offloading<R: IntoLuaMulti, F: Future<Output = Result<R>> + 'static>(
        &self,
        name: &str,
        function: impl Fn(Rc<Host>, Args) -> F + 'static,
    ) -> Result<&Self> {
        self.define_waiting(name, WaitsFor::Thread, function)
    }

    /// Makes a method what `<close>` calls.
    pub fn closes_with(&self, method: &str) -> Result<()> {
        let class: Table = self.host.vm.objects.classes.raw_get(self.prefix.trim_end_matches(':'))?;
        Ok(class.raw_set("__close", self.table.raw_get::<Function>(method)?)?)
    }

    /// Functions that are written in Lua, in a module that is loaded at the first call.
    pub fn deferred(&self, module: &str, names: &[&str]) -> Result<&Self> {
        for name in names {
            self.table.raw_set(*name, self.host.vm.glue.deferred.call::<Function>((module, *name))?)?;
        }
        Ok(self)
    }

    fn define_waiting<R: IntoLuaMulti, F: Future<Output = Result<R>> + 'static>(
        &self,
        name: &str,
        waits_for: WaitsFor,
        function: impl Fn(Rc<Host>, Args) -> F + 'static,
    ) -> Result<&Self> {
        self.define(name, move |host, args| {
            let vm = host.vm.clone();
            let future = function(host.clone(), args);
            let future = Box::pin(async move { Ok(future.await?.into_lua_multi(&vm.lua()?)?) });
            Ok(host.vm.wait_for(Pending { future, waits_for }))
        })
    }

    fn define(
        &self,
        name: &str,
        raw: impl Fn(&Rc<Host>, Args) -> mlua::Result<MultiValue> + 'static,
    ) -> Result<&Self> {
        let (host, function): (_, Rc<str>) = (self.host.clone(), format!("{}{name}", self.prefix).into());
        let raw = self
            .lua
            .create_function(move |lua, values| raw(&host, Args::new(function.clone(), lua, values)))?;
        self.table.raw_set(name, self.host.vm.glue.wrap.call::<Function>(raw)?)?;
        Ok(self)
    }
}
