//! The Rust API: a [`Selkie`] and its sessions.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use mlua::{IntoLua, Lua};
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::agent::{Agent, Ask, Dispatch, Reply, SessionOptions};
use crate::capability::{Caller, Declaration, Handler, Tool, ToolResult};
use crate::error::{Error, Result};
use crate::event::{Event, Listener};
use crate::executor::Driver;
use crate::folders::Folders;
use crate::gate::Approval;
use crate::lua::json::{self, Data};
use crate::lua::{Host, Prompter, read_source};
use crate::model::{Provider, Usage};

/// Sets up a [`Selkie`].
#[derive(Default)]
#[must_use]
pub struct Builder {
    home: Option<PathBuf>,
    workspace: Option<PathBuf>,
    model: Option<String>,
    approval: Approval,
    listeners: Vec<Listener>,
    pub(crate) driver: Driver,
    pub(crate) prompter: Option<Prompter>,
}

/// One agent runtime: its Lua state, skills, capabilities and sessions. Two of them share nothing in memory.
/// Dropping it destroys its plugins and ends its processes.
pub struct Selkie {
    pub(crate) host: Rc<Host>,
    listeners: RefCell<Vec<Listener>>,
    lua: Lua,
}

/// A conversation.
#[derive(Clone)]
pub struct Session {
    agent: Rc<Agent>,
    pub(crate) inner: Rc<crate::session::Session>,
}

impl Builder {
    /// The folder that holds everything, in place of `SELKIE_HOME` or the platform's folders.
    pub fn home(self, folder: impl Into<PathBuf>) -> Self {
        Self { home: Some(folder.into()), ..self }
    }

    /// The folder to work in, in place of the current one.
    pub fn workspace(self, folder: impl Into<PathBuf>) -> Self {
        Self { workspace: Some(folder.into()), ..self }
    }

    /// The model, as `provider/name`, for every session that names none itself.
    pub fn model(self, name: impl Into<String>) -> Self {
        Self { model: Some(name.into()), ..self }
    }

    /// Who answers the gate. The default is nobody.
    pub fn approval(self, approval: Approval) -> Self {
        Self { approval, ..self }
    }

    /// Calls `listener` with every event, the warnings of start-up included.
    pub fn on_event(mut self, listener: impl Fn(&Event) + 'static) -> Self {
        self.listeners.push(Rc::new(listener));
        self
    }

    /// Starts with a Lua state of its own, reads the skills and runs init.lua.
    pub fn build(self) -> Result<Selkie> {
        self.install(&new_state()?)
    }

    /// Like [`build`](Self::build), but in your Lua state, where `require("selkie")` then works.
    pub fn install(self, lua: &Lua) -> Result<Selkie> {
        let selkie = self.start(lua)?;
        selkie.host.configure().map(|()| selkie)
    }

    /// Everything short of running the user's own Lua.
    pub(crate) fn start(self, lua: &Lua) -> Result<Selkie> {
        let agent = Agent::new(Folders::new(self.home, self.workspace)?, self.model, self.driver)?;
        agent.gate.approval.replace(self.approval);
        self.listeners.iter().for_each(|listener| agent.events.listen(listener));
        let host = Host::install(lua, agent.into())?;
        host.prompter.replace(self.prompter);
        Ok(Selkie { host, listeners: self.listeners.into(), lua: lua.clone() })
    }
}

/// A state with all of Lua's libraries, whose `require` does not look in the current folder: that may be
/// a stranger's project.
pub(crate) fn new_state() -> Result<Lua> {
    // SAFETY: what this adds to a safe state is the debug library and C modules, which only trusted Lua can reach.
    let lua = unsafe { Lua::unsafe_new() };
    let package: mlua::Table = lua.globals().get("package")?;
    for key in ["path", "cpath"] {
        let places: String = package.get(key)?;
        package.set(
            key,
            places.split(';').filter(|place| !place.starts_with("./")).collect::<Vec<_>>().join(";"),
        )?;
    }
    Ok(lua)
}

impl Selkie {
    /// Begins to set one up.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Its Lua state.
    pub fn lua(&self) -> &Lua {
        &self.lua
    }

    /// A stream of all events from now on.
    pub fn events(&self) -> UnboundedReceiver<Event> {
        let (sender, receiver) = unbounded_channel();
        let listener: Listener = Rc::new(move |event| drop(sender.send(event.clone())));
        self.host.agent.events.listen(&listener);
        self.listeners.borrow_mut().push(listener);
        receiver
    }

    /// Adds a model server, or replaces the one of its name.
    pub fn add_provider(&self, provider: Provider) -> Result<()> {
        self.host.add_provider(json::record(&self.lua, &json!(provider))?)
    }

    /// Adds a tool that is always visible. `declaration` is what a SKILL.md would say of it: `name`,
    /// `description`, `parameters`, and optionally `effects`.
    pub fn add_tool<F: Future<Output = ToolResult> + 'static>(
        &self,
        declaration: Value,
        run: impl Fn(Value) -> F + 'static,
    ) -> Result<()> {
        let declared = Declaration::parse(&declaration, &Value::Null).map_err(Error::Failed)?;
        let run: Handler = Rc::new(move |call| {
            let result = run(call.args.clone());
            Box::pin(async { Ok(result.await) })
        });
        let name = declared.spec.name.clone();
        self.host.agent.add_tool(Tool::new(declared, &name, run, None))
    }

    /// Starts a session, or goes on with a named one.
    pub async fn session(&self, options: SessionOptions) -> Result<Session> {
        let agent = self.host.agent.clone();
        let inner = agent.executor.drive(agent.open(options)).await?;
        Ok(Session { agent, inner })
    }

    /// Calls a tool, through the hooks and the gate.
    pub async fn call(&self, name: &str, args: Value) -> ToolResult {
        let (agent, request) = (&self.host.agent, Dispatch::new(name.into(), args, None, Caller::Script));
        agent
            .executor
            .drive(async { Ok(agent.dispatch(request).await) })
            .await
            .unwrap_or_else(ToolResult::failed)
    }

    /// Runs a Lua script with `args` in `arg`, and gives what it returns. Its waits yield to the caller's executor.
    pub async fn run(&self, script: impl AsRef<Path>, args: &[String]) -> Result<mlua::Value> {
        let (path, source) = (script.as_ref(), read_source(script.as_ref())?);
        let chunk = self.host.load(&source, path, None)?;
        let words = args.iter().flat_map(|word| [b"\0", word.as_bytes()]);
        self.host.script.replace([&source[..]].into_iter().chain(words).flatten().copied().collect());
        self.host.search_in(path.canonicalize().as_deref().ok().and_then(Path::parent).unwrap_or(path))?;
        let arg = Data(args).into_lua(&self.lua)?;
        arg.as_table().map(|arg| arg.raw_set(0, path)).transpose()?;
        self.lua.globals().set("arg", arg)?;
        let arguments = mlua::Variadic::from_iter(args.iter().map(String::as_str));
        self.host.agent.executor.drive(self.host.call_traced(&chunk, arguments)).await
    }

    /// Takes in edited skills and plugins. What is broken stays as it was.
    pub async fn reload(&self) -> Result<()> {
        let reload = async {
            self.host.reload().await;
            Ok(())
        };
        self.host.agent.executor.drive(reload).await
    }

    /// Waits for one of its futures, for a program that has no executor.
    pub fn block_on<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.host.agent.executor.block_on(work)
    }
}

impl Drop for Selkie {
    fn drop(&mut self) {
        self.host.close();
    }
}

impl Session {
    /// The name that opens it again.
    pub fn name(&self) -> &str {
        &self.inner.name
    }

    /// Runs one turn. Dropping the future cancels it, and the session stays usable.
    pub async fn ask(&self, ask: impl Into<Ask>) -> Result<Reply> {
        self.agent.executor.drive(self.agent.ask(&self.inner, ask.into())).await
    }

    /// Gives the model a skill's instructions and reveals its tools.
    pub async fn activate(&self, skill: &str) -> Result<()> {
        self.agent.executor.drive(self.agent.activate(&self.inner, skill)).await.map(drop)
    }

    /// Hides a skill's tools again.
    pub async fn deactivate(&self, skill: &str) -> Result<()> {
        self.agent.executor.drive(self.agent.deactivate(&self.inner, skill)).await
    }

    /// A new session that shares this one's history so far, and so its cached prefix.
    pub fn fork(&self) -> Result<Self> {
        Ok(Self { agent: self.agent.clone(), inner: self.agent.fork(&self.inner, None)? })
    }

    /// Its messages, each with a `role` and `text`.
    pub fn history(&self) -> Vec<Value> {
        self.inner.state().messages.iter().map(|message| message.outline()).collect()
    }

    /// All that it has used.
    pub fn usage(&self) -> Usage {
        self.inner.state().usage
    }

    /// Stops the turn that is running, if any.
    pub fn cancel(&self) {
        self.inner.cancel();
    }
}
