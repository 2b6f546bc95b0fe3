//! Calls from Rust into Lua, and waits from Lua on Rust.
//!
//! A call runs in a coroutine of its own. A function that waits yields its future to that coroutine's
//! driver, which owns it, so cancelling a call drops what it was waiting for at once.

use std::cell::RefCell;
use std::ffi::c_void;
use std::future::poll_fn;
use std::path::Path;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, Ordering};

use futures_util::future::LocalBoxFuture;
use mlua::{
    FromLuaMulti, Function, IntoLuaMulti, LightUserData, Lua, MultiValue, Table, Value, WeakLua, ffi,
};

use super::loading::{load, load_builtin, read_source};
use super::objects::{Objects, upgrade};
use crate::error::{Error, Result, fail};
use crate::event::Handlers;
use crate::executor::{Executor, OnDrop};
use crate::folders::Folders;
use crate::system::System;

/// Hooks, tools and maps inside one another. More than this is a hook that calls itself.
const MAX_DEPTH: u32 = 16;
const TRACEBACK: &str = "\nstack traceback:";

/// What a function that waits leaves for the glue to yield or block on.
pub struct Pending {
    pub future: LocalBoxFuture<'static, Result<MultiValue>>,
    pub waits_for: WaitsFor,
}

#[derive(Clone, Copy)]
pub enum WaitsFor {
    /// If Lua blocks on it, other tasks run meanwhile.
    Anything,
    /// Quick work on another thread, such as a write. If Lua blocks on it, no other Lua comes in between.
    Thread,
}

pub struct Vm {
    pub objects: Objects,
    pub glue: Glue,
    pub running: Running,
    /// They are kept here and not in userdata, whose finalisers made the collector's pauses long.
    pending: Rc<RefCell<Vec<Pending>>>,
    lua: WeakLua,
    executor: Rc<Executor>,
    handlers: Rc<Handlers>,
    folders: Arc<Folders>,
}

/// The functions of glue.lua.
pub struct Glue {
    pub wrap: Function,
    pub deferred: Function,
    pub environment: Function,
    enter: Function,
}

/// In scope: how many times control has passed from Rust into Lua on the way here.
struct Depth(u32);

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
    pub(super) fn new(lua: &Lua, system: &System, running: Running) -> Result<Self> {
        let (executor, handlers) = (system.executor.clone(), system.events.handlers.clone());
        let pending = Rc::<RefCell<Vec<Pending>>>::default();
        let latest = pending.clone();
        let block = lua.create_function(move |lua, ()| {
            let Pending { future, waits_for } = latest.borrow_mut().pop().ok_or(Error::Interrupted)?;
            let outcome = match waits_for {
                WaitsFor::Anything => executor.block_lua_on(delivering(handlers.clone(), future)),
                WaitsFor::Thread => executor.block_alone_on(future),
            };
            settled(lua, outcome)
        })?;
        let glue = load_builtin(lua, "src/lua/glue.lua", None)?.expect("it is compiled in");
        let glue: Table = glue.call((block, lua.create_function(with_traceback)?))?;
        Ok(Self {
            objects: Objects::new(lua)?,
            glue: Glue {
                wrap: glue.get("wrap")?,
                deferred: glue.get("deferred")?,
                environment: glue.get("environment")?,
                enter: glue.get("enter")?,
            },
            running,
            pending,
            lua: lua.weak(),
            executor: system.executor.clone(),
            handlers: system.events.handlers.clone(),
            folders: system.folders.clone(),
        })
    }

    pub fn lua(&self) -> Result<Lua> {
        upgrade(&self.lua)
    }

    /// Returns what a Rust function gives the glue to have it wait for `pending`.
    pub(super) fn wait_for(&self, pending: Pending) -> MultiValue {
        self.pending.borrow_mut().push(pending);
        MultiValue::from_iter([Value::Nil, self.wait_mark()])
    }

    /// A value that no other code yields.
    fn wait_mark(&self) -> Value {
        Value::LightUserData(LightUserData(Rc::as_ptr(&self.pending).cast_mut().cast()))
    }

    pub fn depth(&self) -> u32 {
        self.executor.scope().get::<Depth>().map_or(0, |depth| depth.0)
    }

    pub fn load(&self, source: &[u8], path: &Path) -> Result<Function> {
        load(&self.lua()?, &self.folders, source, path, None)
    }

    pub fn load_file(&self, path: &Path, environment: Option<Table>) -> Result<Function> {
        load(&self.lua()?, &self.folders, &read_source(path)?, path, environment)
    }

    pub async fn require<R: FromLuaMulti>(&self, module: &str) -> Result<R> {
        let require = self.lua()?.globals().get("require")?;
        self.call(&require, module).await
    }

    /// Calls a function of a module in lua/.
    pub async fn call_module<R: FromLuaMulti>(
        &self,
        module: &str,
        name: &str,
        args: impl IntoLuaMulti,
    ) -> Result<R> {
        self.call(&self.require::<Table>(module).await?.get(name)?, args).await
    }

    /// Calls a Lua function that may wait. An error has no traceback.
    pub async fn call<R: FromLuaMulti>(&self, function: &Function, args: impl IntoLuaMulti) -> Result<R> {
        self.call_traced(function, args).await.map_err(|error| match error {
            Error::Failed(message) => Error::new(before_traceback(&message)),
            other => other,
        })
    }

    pub async fn call_traced<R: FromLuaMulti>(
        &self,
        function: &Function,
        args: impl IntoLuaMulti,
    ) -> Result<R> {
        let depth = self.depth();
        if depth >= MAX_DEPTH {
            fail!("calls are nested more than {MAX_DEPTH} deep; does a hook or a tool set itself off?");
        }
        let values = (function, args).into_lua_multi(&self.lua()?)?;
        let scope = self.executor.scope().with::<Depth>(Depth(depth + 1));
        let returned = self.executor.in_scope(scope, self.run(values)).await?;
        Ok(R::from_lua_multi(returned, &self.lua()?)?)
    }

    /// Runs a function and its arguments in a new coroutine, and waits for whatever that yields.
    async fn run(&self, mut values: MultiValue) -> Result<MultiValue> {
        let thread = self.lua()?.create_thread(self.glue.enter.clone())?;
        // A cancelled call closes its to-be-closed variables.
        let _close = OnDrop(|| {
            if self.lua().is_ok() && thread.is_resumable() {
                let _ = thread.reset(self.glue.enter.clone());
            }
        });
        self.handlers.deliver();
        loop {
            let outer = self.running.0.swap(thread.state().cast(), Ordering::Relaxed);
            let resumed = thread.resume::<MultiValue>(values);
            self.running.0.store(outer, Ordering::Relaxed);
            values = resumed?;
            let first = values.pop_front().unwrap_or_default();
            if !thread.is_resumable() {
                return match first {
                    Value::Boolean(true) => Ok(values),
                    _ => Err(Error::new(values.pop_front().unwrap_or_default().to_string()?)),
                };
            }
            let pending = if first == self.wait_mark() { self.pending.borrow_mut().pop() } else { None };
            let Some(Pending { future, .. }) = pending else {
                fail!("attempt to yield from outside a coroutine");
            };
            let outcome = delivering(self.handlers.clone(), future).await;
            values = settled(&self.lua()?, outcome)?;
        }
    }
}

/// Lua goes on only after its handlers have been given the events so far. Other tasks' events are given before each
/// poll, so that none of their handlers comes between the end of a wait and the Lua that was waiting.
fn delivering<T>(handlers: Rc<Handlers>, mut future: LocalBoxFuture<'static, T>) -> impl Future<Output = T> {
    poll_fn(move |context| {
        handlers.deliver();
        let progress = future.as_mut().poll(context);
        handlers.deliver();
        progress
    })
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

/// A Lua function that Rust keeps. It does not keep Selkie alive.
#[derive(Clone)]
pub struct Callback {
    vm: Weak<Vm>,
    function: Function,
}

impl Callback {
    pub fn new(vm: &Rc<Vm>, function: Function) -> Self {
        Self { vm: Rc::downgrade(vm), function }
    }

    /// Calls it with the arguments that `args` makes, and has `read` convert what it returns.
    pub fn call<A: IntoLuaMulti + 'static, R: FromLuaMulti, T>(
        &self,
        args: impl FnOnce(&Objects, &Lua) -> Result<A>,
        read: impl FnOnce(&Lua, R) -> Result<T> + 'static,
    ) -> LocalBoxFuture<'static, Result<T>> {
        let vm = self.vm.upgrade().ok_or(Error::Interrupted);
        let ready = vm.and_then(|vm| Ok((args(&vm.objects, &vm.lua()?)?, vm)));
        let function = self.function.clone();
        Box::pin(async move {
            let (args, vm) = ready?;
            let returned = vm.call(&function, args).await?;
            read(&vm.lua()?, returned)
        })
    }
}

/// The file and line that called the running `selkie` function.
pub fn caller(lua: &Lua) -> Option<String> {
    let place =
        |frame: &mlua::debug::Debug| Some(format!("{}:{}", frame.source().short_src?, frame.current_line()?));
    (1..4).filter_map(|level| lua.inspect_stack(level, place)?).find(|place| !place.starts_with("selkie:"))
}

fn message_of(lua: &Lua, error: &Value) -> mlua::Result<String> {
    Ok(match (error, super::json::from_lua(lua, error)) {
        (Value::Table(table), Ok(json)) if table.metatable().is_none() => json.to_string(),
        (Value::String(text), _) => text.to_string_lossy(),
        _ => error.to_string()?,
    })
}

/// A message handler for `xpcall`: the message, and the frames that are the user's.
pub fn with_traceback(lua: &Lua, error: Value) -> mlua::Result<String> {
    let message = message_of(lua, &error)?;
    if message.contains(TRACEBACK) {
        return Ok(message);
    }
    let traceback = lua.traceback(None, 1)?.to_string_lossy();
    let is_users =
        |frame: &&str| !["\t[C]", "\tselkie:", "\t(...tail"].iter().any(|other| frame.starts_with(other));
    let frames: Vec<_> = traceback.lines().skip(1).filter(is_users).collect();
    Ok(if frames.is_empty() { message } else { format!("{message}{TRACEBACK}\n{}", frames.join("\n")) })
}

/// A message handler for `xpcall`: the message alone.
pub fn without_traceback(lua: &Lua, error: Value) -> mlua::Result<String> {
    Ok(before_traceback(&message_of(lua, &error)?).into())
}

fn before_traceback(message: &str) -> &str {
    message.split(TRACEBACK).next().unwrap_or_default()
}

impl From<mlua::Error> for Error {
    fn from(error: mlua::Error) -> Self {
        match error {
            mlua::Error::RuntimeError(message) | mlua::Error::SyntaxError { message, .. } => {
                Self::new(before_traceback(&message))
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
