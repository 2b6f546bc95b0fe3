//! The Lua host: the `selkie` module, plugins, and the user's init.lua.

mod api;
mod bind;
mod check;
mod checkpoint;
mod confined;
pub mod json;
mod loading;
mod models;
mod plugins;
mod vm;

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use async_executor::Task;
use futures_util::future::LocalBoxFuture;
use indexmap::IndexMap;
use mlua::{Function, Lua, Table, WeakLua};

use crate::agent::{Agent, Scripting};
use crate::capability::Tools;
use crate::error::{Context, Error, Result};
use crate::event::Listener;
use crate::folders::PROJECT;
use crate::model::Model;
use crate::skill::{Origin, SERVERS, Skill};
pub use api::session::{end as end_session, object as session_object};
pub use api::{Keys, Prompt, Prompter};
pub use bind::handle;
pub use loading::read_source;
use vm::Vm;

/// Selkie's side of one Lua state. The state owns it, through the functions of the `selkie` module.
pub struct Host {
    pub agent: Rc<Agent>,
    pub vm: Vm,
    /// Who answers `selkie.prompt`.
    pub prompter: RefCell<Option<Prompter>>,
    /// The text and arguments of the script that is being run, which checkpoints belong to.
    pub script: RefCell<Vec<u8>>,
    /// What `selkie.setup` has been given.
    pub settings: RefCell<api::Settings>,
    /// The tables given to `selkie.command`.
    pub commands: RefCell<IndexMap<String, Table>>,
    /// The model that every name leads to, so that tests stay offline.
    pub only_model: RefCell<Option<String>>,
    lua: WeakLua,
    module: OnceCell<Table>,
    /// The metatables of objects, by the name of their class.
    classes: Table,
    /// Each session's table, by name, for as long as Lua refers to it.
    session_objects: Table,
    plugins: plugins::Plugins,
    models: models::Models,
    /// The handlers of custom events, and those of Selkie's own.
    listeners: RefCell<Vec<(String, Function)>>,
    watchers: RefCell<Vec<Listener>>,
    tasks: RefCell<Vec<Task<()>>>,
    /// The checkpoints that maps are using now.
    checkpoints: RefCell<Vec<String>>,
    has_rules: Cell<bool>,
    closed: Cell<bool>,
}

impl Host {
    /// Installs the module, reads the skills and registers the built-in context providers.
    pub fn install(lua: &Lua, agent: Rc<Agent>) -> Result<Rc<Self>> {
        let session_objects = lua.create_table()?;
        session_objects.set_metatable(Some(lua.create_table_from([("__mode", "v")])?))?;
        let classes = lua.create_table()?;
        lua.set_named_registry_value("selkie.classes", &classes)?;
        let host = Rc::new(Self {
            vm: Vm::new(lua, Rc::downgrade(&agent))?,
            agent,
            session_objects,
            lua: lua.weak(),
            prompter: RefCell::default(),
            script: RefCell::default(),
            settings: RefCell::default(),
            commands: RefCell::default(),
            only_model: RefCell::default(),
            module: OnceCell::new(),
            classes,
            plugins: Default::default(),
            models: Default::default(),
            listeners: RefCell::default(),
            watchers: RefCell::default(),
            tasks: RefCell::default(),
            checkpoints: RefCell::default(),
            has_rules: Cell::default(),
            closed: Cell::default(),
        });
        let scripting: Rc<dyn Scripting> = host.clone();
        let _ = host.agent.scripting.set(Rc::downgrade(&scripting));
        let _ = host.module.set(api::build(&host, lua)?);
        host.add_searcher(lua)?;
        host.agent.discover();
        host.require::<()>("selkie.context")?;
        Ok(host)
    }

    /// Runs the user's init.lua and then a trusted project's, and names the MCP servers that files list.
    /// A broken one is an error: going on without its rules and guards would not be safe.
    pub fn configure(self: &Rc<Self>) -> Result<()> {
        let (library, config) = (self.agent.library(), &self.agent.folders.config);
        let own = library
            .trusted
            .iter()
            .map(|folder| (folder.join(PROJECT), folder.join(crate::skill::trust::MCP_FILE)));
        let places = [(config.clone(), config.join("mcp.json"))]
            .into_iter()
            .chain(own.filter(|(own, _)| own != config));
        for (folder, servers) in places {
            if servers.exists() {
                self.call_module::<()>("selkie.mcp", "load", servers)
                    .unwrap_or_else(|error| self.agent.events.warn(error));
            }
            let init = folder.join("init.lua");
            if init.exists() {
                self.call_now::<()>(&self.load_file(&init, None)?, ())?;
            }
        }
        self.add_skill_servers();
        Ok(())
    }

    /// Takes in edited skills and plugins. What is broken stays as it was.
    pub async fn reload(self: &Rc<Self>) {
        self.agent.discover();
        self.add_skill_servers();
        self.reload_plugins().await;
    }

    /// Ends sessions, plugins, tasks and processes, in that order. An interrupt skips what is left of the first two.
    pub fn close(self: &Rc<Self>) {
        if self.closed.replace(true) {
            return;
        }
        self.agent.scope.take();
        let _ = self.agent.executor.block_on(async {
            self.agent.end_all().await;
            self.destroy_plugins().await;
            Ok(())
        });
        self.tasks.take();
        let _ = self.agent.executor.block_on(async {
            self.agent.processes.stop_all().await;
            Ok(())
        });
        self.agent.executor.settle();
        self.agent.sandbox.close();
        self.agent.store.close();
    }

    pub fn lua(&self) -> Result<Lua> {
        self.lua.try_upgrade().ok_or_else(|| Error::new("the Lua state has been closed"))
    }

    /// Runs `work` beside everything else, in the present scope, until it ends or Selkie closes.
    pub fn spawn(&self, work: impl Future<Output = ()> + 'static) {
        let (agent, scope) = (self.agent.clone(), self.agent.scope.borrow().clone());
        let task = self
            .agent
            .executor
            .spawn(async move { crate::executor::scoped(&agent.scope, scope, work).await });
        let mut tasks = self.tasks.borrow_mut();
        if tasks.len() == tasks.capacity() {
            tasks.retain(|task| !task.is_finished());
        }
        tasks.push(task);
    }

    /// The `selkie` table.
    pub fn module(&self) -> Table {
        self.module.get().expect("set by install").clone()
    }

    /// Calls a function of a module in lua/.
    pub fn call_module<R: mlua::FromLuaMulti>(
        &self,
        module: &str,
        name: &str,
        args: impl mlua::IntoLuaMulti,
    ) -> Result<R> {
        self.call_now(&self.require::<Table>(module)?.get(name)?, args)
    }

    fn add_skill_servers(&self) {
        let library = self.agent.library();
        for skill in library.skills.values().filter(|skill| skill.origin != Origin::Untrusted) {
            if let servers @ serde_json::Value::Object(_) = skill.field(SERVERS) {
                let added =
                    self.call_module::<()>("selkie.mcp", "add_all", (json::Data(servers), skill.folder()));
                added.at(&skill.path).unwrap_or_else(|error| self.agent.warn_once(error));
            }
        }
    }
}

impl Scripting for Host {
    fn tools(self: Rc<Self>, skill: &Rc<Skill>) -> Result<Tools> {
        self.plugin_tools(skill)
    }

    fn model(self: Rc<Self>, name: Option<String>) -> LocalBoxFuture<'static, Result<Rc<Model>>> {
        Box::pin(async move { self.resolve_model(name).await })
    }

    fn load_rules(self: Rc<Self>) -> Result<()> {
        if !self.has_rules.get() {
            let rules = json::from_lua(&self.lua()?, &self.require("selkie.rules")?)?;
            let rules: Vec<crate::gate::Rule> = serde_json::from_value(rules).context("selkie/rules.lua")?;
            let replaced = self.agent.folders.config.join("lua/selkie/rules.lua").exists();
            let check =
                |rule: crate::gate::Rule| if replaced { rule.checked(&self.agent.folders) } else { Ok(rule) };
            let rules =
                rules.into_iter().map(check).collect::<Result<Vec<_>>>().context("selkie/rules.lua")?;
            self.agent.gate.rules.borrow_mut().extend(rules);
            self.has_rules.set(true);
        }
        Ok(())
    }

    fn compaction_prompt(self: Rc<Self>, transcript: &str, focus: Option<&str>) -> Result<String> {
        self.call_module("selkie.compaction", "prompt", (transcript, focus))
    }
}
