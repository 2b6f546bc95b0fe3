//! Calls from Rust into Lua, and waits from Lua on Rust.
//!
//! A call runs in a coroutine of its own. A function that waits yields its future to that coroutine's
//! driver, which owns it, so cancelling a call drops what it was waiting for at once.

use std::ffi::c_void;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, Ordering};

use futures_util::future::LocalBoxFuture;
use mlua::{AnyUserData, FromLuaMulti, Function, IntoLuaMulti, Lua, MultiValue, Table, Value, ffi};

use super::Host;
use super::loading::load_builtin;
use crate::agent::{Agent, Scope};
use crate::error::{Error, Result, fail};
use crate::executor::{OnDrop, scoped};

/// Hooks, tools and maps inside one another. More than this is a hook that calls itself.
const MAX_DEPTH: u32 = 16;
const TRACEBACK: &str = "\nstack traceback:";

pub struct Pending(pub LocalBoxFuture<'static, Result<MultiValue>>);

pub struct Vm {
    pub wrap: Function,
    pub deferred: Function,
    pub environment: Function,
    enter: Function,
    pub running: Running,
}

/// The coroutine that is running now, if any.
#[derive(Clone, Default)]
pub struct Running(Arc<AtomicPtr<c_void>>);

impl Running {
    /// Makes the running Lua code raise an error at its every step. Until now it has paid for no hook.
    ///
    /// # Safety
    /// Call this only from a signal handler on the thread that runs Lua.
    #[cfg(feature = "cli")]
    pub unsafe fn interrupt(&self) {
        unsafe extern "C-unwind" fn stop(state: *mut ffi::lua_State, _: *mut ffi::lua_Debug) {
            // SAFETY: a hook may raise an error, and nothing here needs dropping.
            unsafe { ffi::luaL_error(state, c"interrupted".as_ptr()) };
        }
        let state = self.0.load(Ordering::Relaxed);
        if !state.is_null() {
            // SAFETY: the state is alive while it is stored, and Lua allows this call in a signal handler.
            unsafe { ffi::lua_sethook(state.cast(), Some(stop), ffi::LUA_MASKCOUNT, 1) };
        }
    }
}

impl Vm {
    pub fn new(lua: &Lua, agent: Weak<Agent>) -> Result<Self> {
        let block = lua.create_function(move |lua, pending: AnyUserData| {
            let Pending(future) = pending.take()?;
            settled(
                lua,
                agent.upgrade().ok_or(Error::Interrupted).and_then(|agent| agent.executor.block_on(future)),
            )
        })?;
        let glue = load_builtin(lua, "src/lua/glue.lua", None)?.expect("it is compiled in");
        let glue: Table = glue.call((block, lua.create_function(with_traceback)?))?;
        Ok(Self {
            wrap: glue.get("wrap")?,
            deferred: glue.get("deferred")?,
            environment: glue.get("environment")?,
            enter: glue.get("enter")?,
            running: Running::default(),
        })
    }
}

/// An outcome as the glue takes it.
pub fn settled(lua: &Lua, outcome: Result<MultiValue>) -> mlua::Result<MultiValue> {
    match outcome {
        Ok(mut values) => {
            values.push_front(Value::Boolean(true));
            Ok(values)
        }
        Err(error) => (false, error.to_string()).into_lua_multi(lua),
    }
}

impl Host {
    /// Calls a Lua function that may wait. An error has no traceback.
    pub async fn call<R: FromLuaMulti>(&self, function: &Function, args: impl IntoLuaMulti) -> Result<R> {
        self.call_traced(function, args).await.map_err(without_traceback)
    }

    pub async fn call_traced<R: FromLuaMulti>(
        &self,
        function: &Function,
        args: impl IntoLuaMulti,
    ) -> Result<R> {
        let Scope { call, depth } = self.agent.scope.borrow().clone();
        if depth >= MAX_DEPTH {
            fail!("calls are nested more than {MAX_DEPTH} deep; does a hook or a tool set itself off?");
        }
        let (thread, mut values) = {
            let lua = self.lua()?;
            (lua.create_thread(self.vm.enter.clone())?, (function, args).into_lua_multi(&lua)?)
        };
        // A cancelled call closes its to-be-closed variables.
        let _close = OnDrop(|| {
            if self.lua().is_ok() && thread.is_resumable() {
                let _ = thread.reset(self.vm.enter.clone());
            }
        });
        let drive = async {
            loop {
                let outer = self.vm.running.0.swap(thread.state().cast(), Ordering::Relaxed);
                let resumed = thread.resume::<MultiValue>(values);
                self.vm.running.0.store(outer, Ordering::Relaxed);
                values = resumed?;
                let first = values.pop_front().unwrap_or_default();
                if !thread.is_resumable() {
                    return match first {
                        Value::Boolean(true) => Ok(R::from_lua_multi(values, &self.lua()?)?),
                        _ => Err(Error::new(values.pop_front().unwrap_or_default().to_string()?)),
                    };
                }
                let Some(Pending(future)) = first.as_userdata().and_then(|pending| pending.take().ok())
                else {
                    fail!("attempt to yield from outside a coroutine");
                };
                let outcome = future.await;
                values = settled(&self.lua()?, outcome)?;
            }
        };
        scoped(&self.agent.scope, Scope { call, depth: depth + 1 }, drive).await
    }

    /// Calls a Lua function outside any tool call, and blocks until it has returned.
    pub fn call_now<R: FromLuaMulti>(&self, function: &Function, args: impl IntoLuaMulti) -> Result<R> {
        let scope = self.agent.scope.borrow().clone();
        let outer = self.agent.scope.replace(Scope { call: None, ..scope });
        let outcome = self.agent.executor.block_on(self.call(function, args));
        self.agent.scope.replace(outer);
        outcome
    }
}

/// A Lua function that Rust keeps. It does not keep Selkie alive.
#[derive(Clone)]
pub struct Callback {
    host: Weak<Host>,
    function: Function,
}

impl Callback {
    pub fn new(host: &Rc<Host>, function: Function) -> Self {
        Self { host: Rc::downgrade(host), function }
    }

    /// Calls it with the arguments that `args` makes, and has `read` convert what it returns.
    pub fn call<A: IntoLuaMulti + 'static, R: FromLuaMulti, T>(
        &self,
        args: impl FnOnce(&Rc<Host>, &Lua) -> Result<A>,
        read: impl FnOnce(&Lua, R) -> Result<T> + 'static,
    ) -> LocalBoxFuture<'static, Result<T>> {
        let host = self.host.upgrade().ok_or(Error::Interrupted);
        let (ready, function) =
            (host.and_then(|host| Ok((args(&host, &host.lua()?)?, host))), self.function.clone());
        Box::pin(async move {
            let (args, host) = ready?;
            let returned = host.call(&function, args).await?;
            read(&host.lua()?, returned)
        })
    }
}

/// The file and line that called the running `selkie` function.
pub fn caller(lua: &Lua) -> Option<String> {
    let place =
        |frame: &mlua::debug::Debug| Some(format!("{}:{}", frame.source().short_src?, frame.current_line()?));
    (1..4).filter_map(|level| lua.inspect_stack(level, place)?).find(|place| !place.starts_with("selkie:"))
}

/// The message, and the frames that are the user's.
fn with_traceback(lua: &Lua, error: Value) -> mlua::Result<String> {
    let message = match (&error, super::json::from_lua(lua, &error)) {
        (Value::Table(table), Ok(json)) if table.metatable().is_none() => json.to_string(),
        (Value::String(text), _) => text.to_string_lossy(),
        _ => error.to_string()?,
    };
    if message.contains(TRACEBACK) {
        return Ok(message);
    }
    let traceback = lua.traceback(None, 1)?.to_string_lossy();
    let is_users =
        |frame: &&str| !["\t[C]", "\tselkie:", "\t(...tail"].iter().any(|other| frame.starts_with(other));
    let frames: Vec<_> = traceback.lines().skip(1).filter(is_users).collect();
    Ok(if frames.is_empty() { message } else { format!("{message}{TRACEBACK}\n{}", frames.join("\n")) })
}

pub fn without_traceback(error: Error) -> Error {
    match error {
        Error::Failed(message) => Error::new(message.split(TRACEBACK).next().unwrap_or_default()),
        other => other,
    }
}

impl From<mlua::Error> for Error {
    fn from(error: mlua::Error) -> Self {
        match error {
            mlua::Error::RuntimeError(message) | mlua::Error::SyntaxError { message, .. } => {
                without_traceback(Self::Failed(message))
            }
            mlua::Error::CallbackError { cause, .. } => Arc::unwrap_or_clone(cause).into(),
            other => Self::new(other),
        }
    }
}

impl From<Error> for mlua::Error {
    fn from(error: Error) -> Self {
        Self::runtime(error)
    }
}
