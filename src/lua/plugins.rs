//! Plugins: loaded and initialised at their first use, destroyed at exit and before a reload.

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use indexmap::IndexMap;
use mlua::{Function, Table, Value};

use super::api::{call, store};
use super::loading::load_builtin;
use super::vm::Callback;
use super::{Host, json};
use crate::capability::{self, Handler, Preview, Tool, ToolResult, Tools};
use crate::error::{Context, Error, Result, fail};
use crate::skill::{Origin, PLUGIN, Skill, trust};

#[derive(Default)]
pub struct Plugins {
    live: RefCell<IndexMap<PathBuf, Live>>,
    watching: Cell<bool>,
}

#[derive(Clone)]
struct Live {
    skill: Rc<Skill>,
    module: Table,
    /// A digest of its code.
    stamp: String,
}

impl Host {
    pub(super) fn plugin_tools(self: &Rc<Self>, skill: &Rc<Skill>) -> Result<Tools> {
        let tool = |declared: capability::Declaration| {
            let (host, owner) = (Rc::downgrade(self), skill.clone());
            let function = move |name: &str| {
                let host = host.upgrade().ok_or(Error::Interrupted)?;
                let function: Option<Function> = host.plugin(&owner)?.get(name)?;
                Ok::<_, Error>(function.map(|function| Callback::new(&host, function)))
            };
            let (execute, name) = (function.clone(), declared.spec.name.clone());
            let run: Handler = Rc::new(move |call| match execute("execute") {
                Ok(Some(execute)) => execute.call(
                    |host, lua| {
                        Ok((
                            call.tool.name().to_owned(),
                            json::to_lua(lua, &call.args)?,
                            call::object(host, &call)?,
                        ))
                    },
                    call::result,
                ),
                // A plugin that does not load will not load a moment later either, so this is no throw.
                failed => {
                    Box::pin(async { Ok(ToolResult::failed(failed.err().unwrap_or(Error::Interrupted))) })
                }
            });
            let preview: Preview = Rc::new(move |args| match function("preview") {
                Ok(Some(preview)) => {
                    preview.call(|_, _| Ok((name.clone(), json::Data(args))), |_, text| Ok(text))
                }
                _ => Box::pin(async { Ok(None) }),
            });
            Rc::new(Tool::new(declared, &skill.name, run, Some(preview)))
        };
        Ok(capability::declared_by(skill)?.into_iter().map(tool).collect())
    }

    /// A plugin's module, initialised.
    fn plugin(self: &Rc<Self>, skill: &Rc<Skill>) -> Result<Table> {
        if let Some(live) = self.plugins.live.borrow().get(&skill.path) {
            return Ok(live.module.clone());
        }
        let live = Live { skill: skill.clone(), stamp: stamp(skill), module: self.load_plugin(skill)? };
        self.initialise(live)
    }

    /// Runs a plugin's file, but not its `init`.
    pub fn load_plugin(self: &Rc<Self>, skill: &Skill) -> Result<Table> {
        let (lua, path, folders) = (self.lua()?, skill.folder().join(PLUGIN), &self.agent.folders);
        // The files may have changed since they were found, as by a `git pull`.
        if skill.origin == Origin::Project
            && !self.agent.library().trusted.iter().all(|folder| folders.is_trusted(folder))
        {
            fail!("{}: the project's code has changed; read it and type `selkie trust`", path.display());
        }
        if !self.plugins.watching.replace(true) {
            let agent = Rc::downgrade(&self.agent);
            let changed = lua.create_function(move |_, ()| {
                Ok(agent.upgrade().inspect(|agent| agent.note_change()).is_some())
            })?;
            load_builtin(&lua, "src/lua/changes.lua", None)?
                .expect("it is compiled in")
                .call::<()>(changed)?;
        }
        let Some(chunk) = plugin_file(self, skill.builtin, skill.folder(), "init", self.environment(skill)?)?
        else {
            fail!("{}: there is no such file", path.display());
        };
        match self.call_now(&chunk, ())? {
            Value::Table(module) if module.get::<Value>("execute")?.is_function() => Ok(module),
            _ => fail!("{}: must return a table with an execute function", path.display()),
        }
    }

    /// A plugin's globals are its own, and its `require` looks beside it first.
    fn environment(self: &Rc<Self>, skill: &Skill) -> Result<Table> {
        let (lua, host, builtin, folder) =
            (self.lua()?, self.clone(), skill.builtin, skill.folder().to_owned());
        let find = lua.create_function(move |_, (module, environment): (String, Table)| {
            Ok(plugin_file(&host, builtin, &folder, &module, environment)?)
        })?;
        Ok(self.vm.environment.call(find)?)
    }

    fn initialise(self: &Rc<Self>, live: Live) -> Result<Table> {
        let Live { skill, module, .. } = live.clone();
        // It counts as live from here on, so that its `init` may call its own tools.
        self.plugins.live.borrow_mut().insert(skill.path.clone(), live);
        let init = || {
            module
                .get::<Option<Function>>("init")?
                .map_or(Ok(()), |init| self.call_now(&init, self.context(&skill)?))
        };
        init()
            .context(format_args!("the plugin {:?} failed to start", skill.name))
            .map(|()| module.clone())
            .inspect_err(|_| {
                self.plugins.live.borrow_mut().shift_remove(&skill.path);
            })
    }

    fn context(self: &Rc<Self>, skill: &Rc<Skill>) -> Result<Table> {
        let (folders, context) = (&self.agent.folders, self.lua()?.create_table()?);
        // Two projects may each have a plugin of one name.
        let project =
            if skill.origin == Origin::Project { folders.repository.to_string_lossy() } else { "".into() };
        let (lua, owner, cache) = (self.lua()?, skill.clone(), folders.cache());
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
        context.set("store", store::object(self, format!("plugin {}{project}", skill.name))?)?;
        Ok(context)
    }

    async fn destroy(&self, Live { skill, module, .. }: &Live) {
        if let Ok(destroy) = module.get::<Function>("destroy")
            && let Err(error) = self.call::<()>(&destroy, ()).await
        {
            self.agent.events.warn(format!("the plugin {:?} failed to stop: {error}", skill.name));
        }
        self.plugins.live.borrow_mut().shift_remove(&skill.path);
    }

    pub(super) async fn destroy_plugins(&self) {
        let live: Vec<_> = self.plugins.live.borrow().values().rev().cloned().collect();
        for plugin in &live {
            self.destroy(plugin).await;
        }
    }

    pub(super) async fn reload_plugins(self: &Rc<Self>) {
        let (library, live) = (self.agent.library(), self.plugins.live.borrow().clone());
        for (path, old) in live {
            let Some(skill) = library.plugins.values().find(|skill| skill.path == path) else {
                self.destroy(&old).await;
                continue;
            };
            let stamp = stamp(skill);
            if stamp == old.stamp {
                continue;
            }
            let replaced = match self.load_plugin(skill) {
                Ok(module) => {
                    self.destroy(&old).await;
                    let started =
                        self.initialise(Live { skill: skill.clone(), module, stamp: stamp.clone() });
                    started.inspect_err(|_| drop(self.initialise(Live { stamp, ..old })))
                }
                Err(error) => Err(error),
            };
            if let Err(error) = replaced {
                self.agent.warn_once(format!("{error} (the working version stays)"));
            }
        }
    }
}

fn plugin_file(
    host: &Host,
    builtin: Option<&'static include_dir::Dir>,
    folder: &Path,
    module: &str,
    environment: Table,
) -> Result<Option<Function>> {
    let file = Path::new("plugin").join(format!("{}.lua", module.replace('.', "/")));
    let path = folder.join(&file);
    match builtin {
        Some(builtin) => {
            load_builtin(&host.lua()?, Path::new("caps").join(builtin.path()).join(file), Some(environment))
        }
        None => path.is_file().then(|| host.load_file(&path, Some(environment))).transpose(),
    }
}

fn stamp(skill: &Skill) -> String {
    let files = if skill.builtin.is_some() { Vec::new() } else { trust::skill_code(skill) };
    let lua = files.iter().filter(|path| path.extension().is_some_and(|ending| ending == "lua"));
    let code = lua.flat_map(|path| std::fs::read(path).unwrap_or_default());
    crate::text::digest(&skill.text.bytes().chain(code).collect::<Vec<_>>())
}
