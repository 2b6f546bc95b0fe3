//! Lua's objects: tables with a class's methods and a Rust side. Lua code may keep fields of its own in them.

use std::rc::Rc;

use mlua::{AnyUserData, Lua, Table, Value, WeakLua};

use super::json::Data;
use crate::capability::{Call, Reader};
use crate::error::{Error, Result};
use crate::session::Session;

/// The field of an object's table that holds its Rust side.
const HANDLE: &str = "_handle";

pub struct Objects {
    lua: WeakLua,
    /// The metatables, by the name of their class.
    pub(super) classes: Table,
    /// Each session's table, by name, for as long as Lua refers to it.
    sessions: Table,
}

/// The Rust side of a store: the space that its keys are in.
#[derive(Clone)]
pub struct Space(pub String);

impl Objects {
    pub(super) fn new(lua: &Lua) -> Result<Self> {
        let (classes, sessions) = (lua.create_table()?, lua.create_table()?);
        lua.set_named_registry_value("selkie.classes", &classes)?;
        sessions.set_metatable(Some(lua.create_table_from([("__mode", "v")])?))?;
        Ok(Self { lua: lua.weak(), classes, sessions })
    }

    pub fn make<T: 'static>(&self, class: &str, inner: T) -> Result<Table> {
        let lua = upgrade(&self.lua)?;
        let object = lua.create_table_from([(HANDLE, lua.create_any_userdata(inner)?)])?;
        object.set_metatable(self.classes.raw_get(class)?)?;
        Ok(object)
    }

    /// It is the same table each time, so Lua can use it as a key.
    pub fn session(&self, session: &Rc<Session>) -> Result<Table> {
        if let Some(object) = self.sessions.raw_get(session.name.as_str())? {
            return Ok(object);
        }
        let (object, header) = (self.make("session", session.clone())?, session.state().header.clone());
        object.raw_set("name", session.name.as_str())?;
        object.raw_set("workspace", header.workspace)?;
        object.raw_set("parent", header.parent)?;
        object.raw_set("restricted", header.tools.is_some())?;
        self.sessions.raw_set(session.name.as_str(), &object)?;
        Ok(object)
    }

    /// Has the session's table, if there is one, let go of it.
    pub fn release_session(&self, session: &Session) -> Result<()> {
        if let Some(object) = self.sessions.raw_get::<Option<Table>>(session.name.as_str())? {
            let _ = object.raw_get::<AnyUserData>(HANDLE).and_then(|handle| handle.destroy());
        }
        Ok(self.sessions.raw_set(session.name.as_str(), Value::Nil)?)
    }

    /// The `call` that a tool gets.
    pub fn call(&self, call: &Rc<Call>) -> Result<Table> {
        let (object, origin) = (self.make("call", Rc::downgrade(call))?, &call.origin);
        object.raw_set("id", origin.id.as_str())?;
        object.raw_set("caller", Data(origin.caller))?;
        object.raw_set("limit", origin.reader.limit())?;
        object.raw_set("whole", origin.reader == Reader::Program)?;
        object
            .raw_set("session", origin.session.as_ref().map(|session| self.session(session)).transpose()?)?;
        object.raw_set("sandbox", call.cleared.terms().map(|terms| Data(terms.confinement.access)))?;
        Ok(object)
    }

    pub fn store(&self, space: String) -> Result<Table> {
        self.make("store", Space(space))
    }
}

/// An object's Rust side, if it is a `T`.
pub fn handle<T: Clone + 'static>(object: &Value) -> Option<T> {
    let handle: AnyUserData = object.as_table()?.raw_get(HANDLE).ok()?;
    handle.borrow::<T>().ok().map(|inner| T::clone(&inner))
}

pub(super) fn upgrade(lua: &WeakLua) -> Result<Lua> {
    lua.try_upgrade().ok_or_else(|| Error::new("the Lua state has been closed"))
}
