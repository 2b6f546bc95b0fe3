//! Plugins: loaded and initialised at their first use, destroyed at exit and before a reload.

use std::cell::{OnceCell, RefCell};
use std::path::{Path, PathBuf};
use std::rc::{Rc, Weak};
use std::sync::Arc;

use indexmap::IndexMap;
use mlua::{Function, Table, Value};

use super::json::{self, Data};
use super::loading::load_builtin;
use super::results::tool_result;
use super::shared::{SharedOperation, Waited};
use super::vm::Vm;
use crate::agent::Registry;
use crate::capability::{Call, Handler, Preview, Tool, ToolResult, Tools};
use crate::declaration::{Declaration, declared_by};
use crate::error::{Context, Error, Result, fail};
use crate::event::Events;
use crate::executor::{Executor, OnDrop, unblock};
use crate::folders::Folders;
use crate::skill::{Origin, PLUGIN, Skill, trust};
use crate::system::System;

pub struct Plugins {
    /// By the path of their SKILL.md, in the order of their first use.
    used: RefCell<IndexMap<PathBuf, Rc<Plugin>>>,
    /// Set once Lua's own `io` and `os` report their changes.
    is_watching: OnceCell<()>,
    vm: Rc<Vm>,
    registry: Rc<Registry>,
    folders: Arc<Folders>,
    events: Rc<Events>,
    executor: Rc<Executor>,
}

#[derive(Default)]
struct Plugin {
    /// Set before its `init` runs, so that `init` may call the plugin's own tools.
    live: RefCell<Option<Live>>,
    /// Starting it, or replacing it. Calls wait for that.
    change: SharedOperation,
}

#[derive(Clone)]
struct Live {
    skill: Rc<Skill>,
    module: Table,
    /// A digest of its code.
    stamp: String,
}

impl Plugins {
    pub(super) fn new(system: &System, vm: &Rc<Vm>, registry: &Rc<Registry>) -> Self {
        Self {
            used: RefCell::default(),
            is_watching: OnceCell::new(),
            vm: vm.clone(),
            registry: registry.clone(),
            folders: system.folders.clone(),
            events: system.events.clone(),
            executor: system.executor.clone(),
        }
    }

    pub(super) fn tools(self: &Rc<Self>, skill: &Rc<Skill>) -> Result<Tools> {
        let tool = |declared: Declaration| {
            let (plugins, owner) = (Rc::downgrade(self), skill.clone());
            let handler: Handler =
                Rc::new(move |call| Box::pin(execute(plugins.clone(), owner.clone(), call)));
            let (plugins, owner, name) = (Rc::downgrade(self), skill.clone(), declared.spec.name.clone());
            let preview: Preview =
                Rc::new(move |args| Box::pin(preview(plugins.clone(), owner.clone(), name.clone(), args)));
            Rc::new(Tool::new(declared, &skill.name, handler, Some(preview)))
        };
        Ok(declared_by(skill)?.into_iter().map(tool).collect())
    }

    /// Runs a plugin's file, but not its `init`.
    pub async fn load(&self, skill: &Skill) -> Result<Table> {
        let path = skill.folder().join(PLUGIN);
        // The files may have changed since they were found, as by a `git pull`.
        if skill.origin == Origin::Project {
            let (folders, trusted) = (self.folders.clone(), self.registry.library().trusted.clone());
            if !unblock(move || Ok(trusted.iter().all(|folder| folders.is_trusted(folder)))).await? {
                fail!("{}: the project's code has changed; read it and type `selkie trust`", path.display());
            }
        }
        self.watch_io()?;
        let Some(chunk) =
            plugin_file(&self.vm, skill.builtin, skill.folder(), "init", self.environment(skill)?)?
        else {
            fail!("{}: there is no such file", path.display());
        };
        match self.vm.call(&chunk, ()).await? {
            Value::Table(module) if module.get::<Value>("execute")?.is_function() => Ok(module),
            _ => fail!("{}: must return a table with an execute function", path.display()),
        }
    }

    pub(super) async fn reload(self: &Rc<Self>) {
        let used: Vec<_> = self.used.borrow().values().cloned().collect();
        for plugin in used {
            if !self.is_settled(&plugin).await {
                continue;
            }
            let (plugins, replaced) = (self.clone(), plugin.clone());
            // Calls that wait for this go on whichever version it leaves, so its failure is not theirs.
            let replace = async move {
                if let Err(error) = plugins.replace(&replaced).await {
                    plugins.events.warn_once(format!("{error} (the working version stays)"));
                }
                Ok(())
            };
            let _ = plugin.change.run(&self.executor, replace).await;
        }
    }

    pub(super) async fn destroy_all(&self) {
        let used: Vec<_> = self.used.borrow().values().rev().cloned().collect();
        for plugin in used {
            self.destroy(&plugin).await;
        }
    }

    /// A plugin's module, initialised.
    async fn module(self: &Rc<Self>, skill: &Rc<Skill>) -> Result<Table> {
        let plugin = self.used.borrow_mut().entry(skill.path.clone()).or_default().clone();
        loop {
            let waited = plugin.change.join(&self.executor).await;
            let module = plugin.live.borrow().as_ref().map(|live| live.module.clone());
            match (waited, module) {
                (Waited::Ended(outcome), _) => outcome?,
                (Waited::Idle | Waited::Circular, Some(module)) => return Ok(module),
                (Waited::Circular, None) => fail!("the plugin {:?} is still being loaded", skill.name),
                (Waited::Idle, None) => {
                    let (plugins, starting, skill) = (self.clone(), plugin.clone(), skill.clone());
                    let start = async move {
                        let (stamp, module) = (stamp(&skill).await?, plugins.load(&skill).await?);
                        plugins.initialise(&starting, Live { skill, module, stamp }).await
                    };
                    plugin.change.run(&self.executor, start).await?;
                }
            }
        }
    }

    /// Waits for changes that are under way. It is false if the plugin's own start has led here.
    async fn is_settled(&self, plugin: &Plugin) -> bool {
        loop {
            match plugin.change.join(&self.executor).await {
                Waited::Ended(_) => {}
                Waited::Idle => return true,
                Waited::Circular => return false,
            }
        }
    }

    async fn initialise(&self, plugin: &Plugin, live: Live) -> Result<()> {
        let Live { skill, module, .. } = live.clone();
        plugin.live.replace(Some(live));
        // Whether `init` fails or is cancelled, the next call starts afresh.
        let unless_it_succeeds = OnDrop(|| drop(plugin.live.take()));
        if let Some(init) = module.get::<Option<Function>>("init")? {
            let started = self.vm.call::<()>(&init, self.context(&skill)?).await;
            started.context(format_args!("the plugin {:?} failed to start", skill.name))?;
        }
        std::mem::forget(unless_it_succeeds);
        Ok(())
    }

    /// Puts a live plugin's edited code in its place, or destroys it if it is gone.
    async fn replace(&self, plugin: &Plugin) -> Result<()> {
        let Some(old) = plugin.live.borrow().clone() else { return Ok(()) };
        let library = self.registry.library();
        let Some(skill) = library.plugins.values().find(|skill| skill.path == old.skill.path) else {
            self.destroy(plugin).await;
            return Ok(());
        };
        let stamp = stamp(skill).await?;
        if stamp == old.stamp {
            return Ok(());
        }
        let module = self.load(skill).await?;
        self.destroy(plugin).await;
        let started =
            self.initialise(plugin, Live { skill: skill.clone(), module, stamp: stamp.clone() }).await;
        if started.is_err() {
            let _ = self.initialise(plugin, Live { stamp, ..old }).await;
        }
        started
    }

    async fn destroy(&self, plugin: &Plugin) {
        let Some(Live { skill, module, .. }) = plugin.live.borrow().clone() else { return };
        let _gone = OnDrop(|| drop(plugin.live.take()));
        if let Ok(destroy) = module.get::<Function>("destroy")
            && let Err(error) = self.vm.call::<()>(&destroy, ()).await
        {
            self.events.warn(format!("the plugin {:?} failed to stop: {error}", skill.name));
        }
    }

    /// Has Lua's own `io` and `os` tell the retry rule of their changes.
    fn watch_io(&self) -> Result<()> {
        if self.is_watching.set(()).is_err() {
            return Ok(());
        }
        let (lua, executor) = (self.vm.lua()?, self.executor.clone());
        let changed = lua.create_function(move |_, ()| {
            Call::note_change(&executor);
            Ok(())
        })?;
        Ok(load_builtin(&lua, "src/lua/changes.lua", None)?.expect("it is compiled in").call(changed)?)
    }

    /// A plugin's globals are its own, and its `require` looks beside it first.
    fn environment(&self, skill: &Skill) -> Result<Table> {
        let (vm, builtin, folder) = (self.vm.clone(), skill.builtin, skill.folder().to_owned());
        let find = self.vm.lua()?.create_function(move |_, (module, environment): (String, Table)| {
            Ok(plugin_file(&vm, builtin, &folder, &module, environment)?)
        })?;
        Ok(self.vm.glue.environment.call(find)?)
    }

    /// What `init` is given.
    fn context(&self, skill: &Rc<Skill>) -> Result<Table> {
        let (lua, folders) = (self.vm.lua()?, &self.folders);
        let (context, owner, cache) = (lua.create_table()?, skill.clone(), folders.cache());
        // A built-in's folder is written out only if it is asked for.
        let folder = lua.create_function(move |_, (_, key): (Value, String)| {
            Ok(match key.as_str() {
                "skill_dir" => Some(owner.real_folder(&cache)?),
                "plugin_dir" => Some(owner.real_folder(&cache)?.join("plugin")),
                _ => None,
            })
        })?;
        context.set_metatable(Some(lua.create_table_from([("__index", folder)])?))?;
        context.set("workspace_root", &*folders.workspace)?;
        // Two projects may each have a plugin of one name.
        let project =
            if skill.origin == Origin::Project { folders.repository.to_string_lossy() } else { "".into() };
        context.set("store", self.vm.objects.store(format!("plugin {}{project}", skill.name))?)?;
        Ok(context)
    }
}

async fn execute(plugins: Weak<Plugins>, skill: Rc<Skill>, call: Rc<Call>) -> Result<ToolResult> {
    let plugins = plugins.upgrade().ok_or(Error::Interrupted)?;
    let execute: Function = match plugins.module(&skill).await {
        Ok(module) => module.get("execute")?,
        // A plugin that does not load will not load a moment later either, so this is no throw.
        Err(error) => return Ok(ToolResult::failed(error)),
    };
    let vm = &plugins.vm;
    let args = (call.tool().name(), json::to_lua(&vm.lua()?, call.cleared.args())?, vm.objects.call(&call)?);
    let returned = vm.call(&execute, args).await?;
    tool_result(&vm.lua()?, returned)
}

async fn preview(
    plugins: Weak<Plugins>,
    skill: Rc<Skill>,
    tool: String,
    args: serde_json::Value,
) -> Result<Option<String>> {
    let plugins = plugins.upgrade().ok_or(Error::Interrupted)?;
    match plugins.module(&skill).await?.get::<Option<Function>>("preview")? {
        Some(preview) => plugins.vm.call(&preview, (tool, Data(args))).await,
        None => Ok(None),
    }
}

fn plugin_file(
    vm: &Vm,
    builtin: Option<&'static include_dir::Dir>,
    folder: &Path,
    module: &str,
    environment: Table,
) -> Result<Option<Function>> {
    let file = Path::new("plugin").join(format!("{}.lua", module.replace('.', "/")));
    let path = folder.join(&file);
    match builtin {
        Some(builtin) => {
            load_builtin(&vm.lua()?, Path::new("caps").join(builtin.path()).join(file), Some(environment))
        }
        None if path.is_file() => vm.load_file(&path, Some(environment)).map(Some),
        None => Ok(None),
    }
}

async fn stamp(skill: &Skill) -> Result<String> {
    if skill.builtin.is_some() {
        return Ok(String::new());
    }
    let (mut code, folder) = (skill.text.as_bytes().to_vec(), skill.folder().to_owned());
    unblock(move || {
        for path in trust::code_in(&folder)
            .iter()
            .filter(|path| path.extension().is_some_and(|ending| ending == "lua"))
        {
            code.extend(std::fs::read(path).unwrap_or_default());
        }
        Ok(crate::text::digest(&code))
    })
    .await
}
