//! The Rust API: a [`Selkie`] and its sessions.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use mlua::state::{GcIncParams, GcMode};
use mlua::{IntoLua, Lua};
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::agent::{Agent, Ask, Dispatch, Reply, SessionOptions};
use crate::capability::{Caller, Handler, Tool, ToolResult};
use crate::declaration::Declaration;
use crate::error::{Error, Result};
use crate::event::{Event, Listener};
use crate::folders::Folders;
use crate::gate::Approval;
use crate::lua::json::{self, Data};
use crate::lua::{self, Host, Prompter, Running, read_source};
use crate::model::{Effort, Limiters, Provider, Usage};
use crate::process::confined::Start;
use crate::session::Mode;
use crate::session::{Delivery, Waiting};
use crate::system::System;

/// Sets up a [`Selkie`].
#[derive(Default)]
#[must_use]
pub struct Builder {
    home: Option<PathBuf>,
    workspace: Option<PathBuf>,
    model: Option<String>,
    effort: Option<Effort>,
    mode: Option<Mode>,
    approval: Approval,
    listeners: Vec<Listener>,
    /// Stands in for the user's home folder, so that a test neither reads nor changes the real one.
    pub(crate) user_home: Option<PathBuf>,
    pub(crate) confined_start: Start,
    pub(crate) prompter: Option<Prompter>,
    /// Runtimes of one process can share them.
    pub(crate) limiters: Rc<Limiters>,
    /// Runtimes of one thread can share it, so that one signal handler serves them all.
    pub(crate) running: Running,
}

/// One agent runtime: its Lua state, skills, capabilities and sessions. Two of them share nothing in memory.
/// Dropping it destroys its plugins and ends its processes.
pub struct Selkie {
    pub(crate) host: Rc<Host>,
    #[cfg_attr(not(feature = "module"), expect(dead_code, reason = "only the native module hands it out"))]
    pub(crate) module: mlua::Table,
    lua: Lua,
}

/// A conversation.
#[derive(Clone)]
pub struct Session {
    host: Rc<Host>,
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

    /// The effort of every session that names none itself.
    pub fn effort(self, effort: Effort) -> Self {
        Self { effort: Some(effort), ..self }
    }

    /// The mode of every session that names none itself, in place of the one that init.lua sets.
    pub fn mode(self, mode: Mode) -> Self {
        Self { mode: Some(mode), ..self }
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
        selkie.block_on(selkie.host.configure())?;
        Ok(selkie)
    }

    /// Everything short of running the user's own Lua.
    pub(crate) fn start(self, lua: &Lua) -> Result<Selkie> {
        let mut folders = Folders::new(self.home, self.workspace)?;
        folders.home = self.user_home.unwrap_or(folders.home);
        let system = System::new(folders, self.listeners, self.limiters)?;
        let agent = Agent::new(&system, self.model, self.mode, self.approval);
        agent.models.named_effort.set(self.effort);
        let (host, module) = lua::install(lua, system, agent, self.confined_start, self.running)?;
        host.user.prompter.replace(self.prompter);
        Ok(Selkie { host, module, lua: lua.clone() })
    }
}

/// A state with all of Lua's libraries, whose `require` does not look in the current folder: that may be
/// a stranger's project.
pub(crate) fn new_state() -> Result<Lua> {
    // SAFETY: what this adds to a safe state is the debug library and C modules, which only trusted Lua can reach.
    let lua = unsafe { Lua::unsafe_new() };
    // By default the collector does a whole cycle almost at once. In a large batch all sessions would wait 20 ms for it.
    lua.gc_set_mode(GcMode::Incremental(GcIncParams::default().step_multiplier(8).step_size(10)));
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
        self.host.system.events.listen(Rc::new(move |event| drop(sender.send(event.clone()))));
        receiver
    }

    /// Adds a model server, or replaces the one of its name.
    pub fn add_provider(&self, provider: Provider) -> Result<()> {
        // Every field has a value here, so there is no telling which of a preset's should stay.
        let fields = json::record(&self.lua, &json!(provider))?;
        fields.raw_set("extends", false)?;
        self.host.providers.swap(&provider.name, &mut Some(fields));
        Ok(())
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
            let result = run(call.cleared.args().clone());
            Box::pin(async { Ok(result.await) })
        });
        let name = declared.spec.name.clone();
        self.host.agent.registry.add_tool(Tool::new(declared, &name, run, None)).map(drop)
    }

    /// Starts a session, or goes on with a named one.
    pub async fn session(&self, options: SessionOptions) -> Result<Session> {
        let inner = self.host.system.executor.drive(self.host.agent.sessions.open(options, false)).await?;
        Ok(Session { host: self.host.clone(), inner })
    }

    /// Calls a tool, through the hooks and the gate.
    pub async fn call(&self, name: &str, args: Value) -> ToolResult {
        let request = Dispatch::new(name.into(), args, None, Caller::Script);
        let call = async { Ok(self.host.agent.dispatcher.dispatch(request).await.result) };
        self.host.system.executor.drive(call).await.unwrap_or_else(ToolResult::from)
    }

    /// Runs a Lua script with `args` in `arg`, and gives what it returns. Its waits yield to the caller's executor.
    pub async fn run(&self, script: impl AsRef<Path>, args: &[String]) -> Result<mlua::Value> {
        let (path, source) = (script.as_ref(), read_source(script.as_ref())?);
        let chunk = self.host.vm.load(&source, path)?;
        let mut identity = source;
        for word in args {
            identity.push(0);
            identity.extend(word.bytes());
        }
        self.host.checkpoints.script.replace(identity);
        self.host.checkpoints.arguments.replace(args.into());
        lua::search_in(
            &self.lua,
            path.canonicalize().as_deref().ok().and_then(Path::parent).unwrap_or(path),
        )?;
        let arg = Data(args).into_lua(&self.lua)?;
        if let Some(arg) = arg.as_table() {
            arg.raw_set(0, path)?;
        }
        self.lua.globals().set("arg", arg)?;
        let arguments = mlua::Variadic::from_iter(args.iter().map(String::as_str));
        let Host { system, vm, agent, checkpoints, .. } = &*self.host;
        let outcome = system.executor.drive(vm.call_traced(&chunk, arguments)).await;
        let has_succeeded = outcome.is_ok() && agent.models.budget_error().is_none();
        system.executor.drive(checkpoints.end_script(has_succeeded)).await?;
        outcome
    }

    /// Takes in edited skills and plugins. What is broken stays as it was.
    pub async fn reload(&self) -> Result<()> {
        self.host.system.executor.drive(self.host.reload()).await
    }

    /// Runs the Lua tasks that are ready, for about 2 ms at most, and never waits. Returns whether it ran out of time.
    pub fn poll(&self) -> bool {
        self.host.system.executor.poll()
    }

    /// Waits for one of its futures, for a program that has no executor.
    pub fn block_on<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.host.system.executor.block_on(work)
    }
}

impl Drop for Selkie {
    fn drop(&mut self) {
        self.host.close_now(std::time::Duration::MAX);
    }
}

impl Session {
    /// The name that opens it again.
    pub fn name(&self) -> &str {
        &self.inner.name
    }

    /// Runs one turn. Dropping the future cancels it, and the session stays usable.
    pub async fn ask(&self, ask: impl Into<Ask>) -> Result<Reply> {
        self.host.system.executor.drive(self.host.agent.turns.ask(&self.inner, ask.into())).await
    }

    /// Gives the model a skill's instructions and reveals its tools.
    pub async fn activate(&self, skill: &str) -> Result<()> {
        self.host
            .system
            .executor
            .drive(self.host.agent.activations.activate(&self.inner, skill, ""))
            .await
            .map(drop)
    }

    /// Hides a skill's tools again.
    pub async fn deactivate(&self, skill: &str) -> Result<()> {
        self.host.system.executor.drive(self.host.agent.activations.deactivate(&self.inner, skill)).await
    }

    /// A new session that shares this one's history so far, and so its cached prefix. It blocks while the log is copied.
    pub fn fork(&self) -> Result<Self> {
        let inner = self.host.system.executor.block_on(self.host.agent.sessions.fork(&self.inner, None))?;
        Ok(Self { host: self.host.clone(), inner })
    }

    /// Sets how hard the model thinks, from the next request on.
    pub fn set_effort(&self, effort: Effort) {
        self.inner.effort.set(Some(effort));
    }

    /// Its messages, each with a `role` and `text`.
    pub fn history(&self) -> Vec<Value> {
        self.inner.state().messages.iter().map(|message| message.outline()).collect()
    }

    /// All that it has used.
    pub fn usage(&self) -> Usage {
        self.inner.state().usage
    }

    /// Has a message go in before the running turn's next request.
    pub fn steer(&self, text: impl Into<String>) -> Result<()> {
        self.host.agent.turns.add_waiting(&self.inner, Waiting::new(Delivery::Steer, text.into(), Vec::new()))
    }

    /// Has a message start a turn of its own after the running one. [`ask`](Self::ask) returns when that has ended too.
    pub fn queue(&self, text: impl Into<String>) -> Result<()> {
        self.host.agent.turns.add_waiting(&self.inner, Waiting::new(Delivery::Queue, text.into(), Vec::new()))
    }

    /// Stops the turn that is running, if any.
    pub fn cancel(&self) {
        self.inner.cancel();
    }
}
