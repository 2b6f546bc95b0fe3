//! The agent: the loop, the dispatcher, and the parts that they share. It knows no Lua and no front end.

mod activation;
mod compaction;
mod context;
mod dispatch;
mod hooks;
mod network;
mod prefix;
mod request;
mod sessions;
mod turn;

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashSet;
use std::rc::{Rc, Weak};

use futures_util::future::LocalBoxFuture;
use indexmap::IndexMap;

use crate::capability::{Call, Capabilities, Capability, Tool, Tools};
use crate::error::{Error, Result, fail};
use crate::event::{EventKind, Events};
use crate::executor::{Driver, Executor};
use crate::folders::Folders;
use crate::gate::Gate;
use crate::http::Http;
use crate::model::Model;
use crate::process::Processes;
use crate::process::sandbox::Sandbox;
use crate::session::{Session, Sessions};
use crate::skill::{Library, Origin, Skill};
use crate::store::Store;
pub use context::ContextProvider;
pub use dispatch::Dispatch;
pub use hooks::{Hook, Hooks, Moment};
pub use sessions::SessionOptions;
pub use turn::{Ask, Reply};

/// The file in the user's folder that lists the skills they have switched off.
pub const DISABLED: &str = "disabled-skills";
const MAX_REPORTED_PROBLEMS: usize = 8;

/// What the agent needs from the language that it is scripted in.
pub trait Scripting {
    /// The tools of a skill's plugin. The plugin itself waits for its first call.
    fn tools(self: Rc<Self>, skill: &Rc<Skill>) -> Result<Tools>;

    /// The model of that name, or the default one.
    fn model(self: Rc<Self>, name: Option<String>) -> LocalBoxFuture<'static, Result<Rc<Model>>>;

    /// Makes sure that the gate has the built-in rules for commands.
    fn load_rules(self: Rc<Self>) -> Result<()>;

    fn compaction_prompt(self: Rc<Self>, transcript: &str, focus: Option<&str>) -> Result<String>;
}

/// What the code that is running now was started by.
#[derive(Clone, Default)]
pub struct Scope {
    pub call: Option<Rc<Call>>,
    /// How many times control has passed from Rust into a script on the way here.
    pub depth: u32,
}

pub struct Agent {
    pub folders: Folders,
    pub events: Events,
    pub hooks: Hooks,
    pub gate: Gate,
    pub sessions: Sessions,
    pub store: Store,
    pub http: Http,
    pub sandbox: Sandbox,
    pub processes: Processes,
    pub context: RefCell<IndexMap<String, Rc<ContextProvider>>>,
    pub scope: RefCell<Scope>,
    /// The model that the user named for this run. It goes before a session's stored one.
    pub named_model: Option<String>,
    pub scripting: OnceCell<Weak<dyn Scripting>>,
    library: RefCell<Rc<Library>>,
    /// Counts the changes to the library.
    pub generation: Cell<u64>,
    capabilities: RefCell<Rc<Capabilities>>,
    /// The capabilities that come from code, not from folders.
    registered: RefCell<Capabilities>,
    /// All that the model's calls outside a session can reach, where that is not the usual tools.
    pub offered: OnceCell<Vec<Rc<Tool>>>,
    /// Read again in each turn and after each command that could change them.
    git_credentials: RefCell<Option<Vec<(String, String)>>>,
    /// The sessions whose `session_end` hooks are still to run.
    running: RefCell<Vec<Rc<Session>>>,
    reported: RefCell<HashSet<String>>,
    pub executor: Executor,
}

impl Agent {
    pub fn new(folders: Folders, named_model: Option<String>, driver: Driver) -> Result<Self> {
        Ok(Self {
            executor: Executor::new(driver)?,
            http: Http::default(),
            sessions: Sessions::new(folders.data.clone()),
            store: Store::new(folders.data.join("store")),
            folders,
            named_model,
            events: Events::default(),
            hooks: Hooks::default(),
            gate: Gate::default(),
            sandbox: Sandbox::default(),
            processes: Processes::default(),
            context: RefCell::default(),
            scope: RefCell::default(),
            scripting: OnceCell::new(),
            library: RefCell::default(),
            generation: Cell::default(),
            capabilities: RefCell::default(),
            registered: RefCell::default(),
            offered: OnceCell::new(),
            git_credentials: RefCell::default(),
            running: RefCell::default(),
            reported: RefCell::default(),
        })
    }

    pub fn library(&self) -> Rc<Library> {
        self.library.borrow().clone()
    }

    pub fn capabilities(&self) -> Rc<Capabilities> {
        self.capabilities.borrow().clone()
    }

    pub fn current_call(&self) -> Option<Rc<Call>> {
        self.scope.borrow().call.clone()
    }

    /// Tells the retry rule that the running call, if any, has changed something.
    pub fn note_change(&self) {
        self.scope.borrow().call.iter().for_each(|call| call.note_change());
    }

    /// Reads the skills from disk, and makes a capability of each that has a plugin.
    pub fn discover(&self) {
        let disabled = std::fs::read(self.folders.config.join(DISABLED)).unwrap_or_default();
        let disabled: Vec<_> =
            crate::text::decode(&disabled).lines().map(|name| name.trim().into()).collect();
        let previous = self.library();
        let mut library = Library::discover(&self.folders, &disabled, &previous);
        previous
            .skills
            .values()
            .filter(|skill| skill.origin == Origin::Lua)
            .for_each(|s| library.insert(s.clone()));
        library
            .problems
            .iter()
            .take(MAX_REPORTED_PROBLEMS)
            .for_each(|problem| self.warn_once(&problem.error));
        if let Some(more @ 1..) = library.problems.len().checked_sub(MAX_REPORTED_PROBLEMS) {
            self.warn_once(format!("{more} more skills have problems; `selkie doctor` lists them"));
        }

        let mut plugins: Vec<_> = library.plugins.values().collect();
        plugins.sort_by_key(|skill| skill.origin != Origin::Builtin);
        let folders = plugins.into_iter().map(|skill| (skill.name.clone(), self.capability_of(skill)));
        let all = folders.chain(self.registered.borrow().0.clone()).collect();
        self.capabilities.replace(Rc::new(Capabilities(all)));
        self.library.replace(Rc::new(library));
        self.generation.set(self.generation.get() + 1);
    }

    fn capability_of(&self, skill: &Rc<Skill>) -> Rc<Capability> {
        let (scripting, declaring) = (self.scripting.get().cloned(), skill.clone());
        let tools =
            move || scripting.and_then(|weak| weak.upgrade()).ok_or(Error::Interrupted)?.tools(&declaring);
        let new = Capability::declared(&skill.name, skill.is_visible(), Some(skill.clone()), tools);
        let Some(old) = self.capabilities().0.get(&skill.name).cloned() else { return new };
        match &old.skill {
            Some(was) if was.path == skill.path && was.text == skill.text => old,
            Some(was) if was.path == skill.path && old.known().is_ok() => match new.known() {
                Ok(_) => new,
                Err(error) => {
                    self.warn_once(format!("{error} (the working version stays)"));
                    old
                }
            },
            _ => new,
        }
    }

    /// Adds a capability from code, with the skill that reveals it if it is hidden.
    pub fn register(&self, capability: Rc<Capability>, skill: Option<Skill>) -> Result<()> {
        let name = capability.name.clone();
        let is_file = |skill: &Rc<Skill>| skill.origin != Origin::Lua && skill.origin != Origin::Untrusted;
        let taken = self.library().skills.get(&name).is_some_and(is_file) && skill.is_some();
        if taken || self.library().plugins.contains_key(&name) {
            fail!("there is already a skill or capability named {name:?}");
        }
        Rc::make_mut(&mut self.capabilities.borrow_mut()).0.insert(name.clone(), capability.clone());
        self.registered.borrow_mut().0.insert(name, capability);
        if let Some(skill) = skill {
            Rc::make_mut(&mut self.library.borrow_mut()).insert(skill.into());
            self.generation.set(self.generation.get() + 1);
        }
        Ok(())
    }

    /// Adds one tool that is always visible, as a capability of its own.
    pub fn add_tool(&self, mut tool: Tool) -> Result<()> {
        if self.capabilities().get(&tool.capability).is_some() {
            tool.capability += "-tool";
        }
        let (name, tool) = (tool.capability.clone(), Rc::new(tool));
        self.capabilities().check_clash(&tool)?;
        self.register(Capability::declared(&name, true, None, move || Ok(Rc::from([tool]))), None)
    }

    pub fn emit(&self, session: Option<&Session>, kind: EventKind) {
        self.events.emit(session.map(|session| session.name.as_str()), kind);
    }

    pub fn warn_once(&self, message: impl ToString) {
        let message = message.to_string();
        if self.reported.borrow_mut().insert(message.clone()) {
            self.events.warn(message);
        }
    }

    fn scripting(&self) -> Result<Rc<dyn Scripting>> {
        self.scripting.get().and_then(Weak::upgrade).ok_or_else(|| Error::new("Selkie has been closed"))
    }
}
