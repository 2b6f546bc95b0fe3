//! The skills and capabilities that there are now, and which tools a session sees.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::rc::Rc;
use std::sync::Arc;

use super::scripting::ScriptingLink;
use crate::capability::{Capabilities, Capability, Tool};
use crate::error::{Result, fail};
use crate::event::Events;
use crate::model::ToolSpec;
use crate::session::Session;
use crate::skill::{Library, Origin, Scan, Skill};
use crate::system::System;

const MAX_REPORTED_PROBLEMS: usize = 8;

pub struct Registry {
    library: RefCell<Rc<Library>>,
    /// Counts the changes to the library.
    generation: Cell<u64>,
    capabilities: RefCell<Rc<Capabilities>>,
    /// The capabilities that come from code, not from folders.
    registered: RefCell<Capabilities>,
    scripting: ScriptingLink,
    events: Rc<Events>,
}

impl Registry {
    pub(super) fn new(system: &System, scripting: &ScriptingLink) -> Self {
        Self {
            library: RefCell::default(),
            generation: Cell::default(),
            capabilities: RefCell::default(),
            registered: RefCell::default(),
            scripting: scripting.clone(),
            events: system.events.clone(),
        }
    }

    pub fn library(&self) -> Rc<Library> {
        self.library.borrow().clone()
    }

    pub fn capabilities(&self) -> Rc<Capabilities> {
        self.capabilities.borrow().clone()
    }

    pub fn generation(&self) -> u64 {
        self.generation.get()
    }

    /// Takes the skills that are on disk now, and makes a capability of each that has a plugin.
    pub fn take_in(&self, scan: Scan) {
        let library = Library::new(scan, &self.library());
        let mut plugins: Vec<_> = library.plugins.values().collect();
        plugins.sort_by_key(|skill| skill.origin != Origin::Builtin);
        let mut all = Capabilities::default();
        all.0.extend(plugins.into_iter().map(|skill| (skill.name.clone(), self.capability_of(skill))));
        all.0.extend(self.registered.borrow().0.clone());

        for problem in library.problems.iter().take(MAX_REPORTED_PROBLEMS) {
            self.events.warn_once(&problem.error);
        }
        if let Some(more @ 1..) = library.problems.len().checked_sub(MAX_REPORTED_PROBLEMS) {
            self.events.warn_once(format!("{more} more skills have problems; `selkie doctor` lists them"));
        }
        self.capabilities.replace(Rc::new(all));
        self.library.replace(Rc::new(library));
        self.generation.update(|count| count + 1);
    }

    /// Adds a capability from code, with the skill that reveals it if it is hidden.
    pub fn register(&self, capability: Rc<Capability>, skill: Option<Rc<Skill>>) -> Result<()> {
        let name = capability.name.clone();
        let is_file = |skill: &Rc<Skill>| skill.origin != Origin::Lua && skill.origin != Origin::Untrusted;
        let taken = self.library().skills.get(&name).is_some_and(is_file) && skill.is_some();
        if taken || self.library().plugins.contains_key(&name) {
            fail!("there is already a skill or capability named {name:?}");
        }
        Rc::make_mut(&mut self.capabilities.borrow_mut()).0.insert(name.clone(), capability.clone());
        self.registered.borrow_mut().0.insert(name, capability);
        if let Some(skill) = skill {
            Rc::make_mut(&mut self.library.borrow_mut()).insert(skill);
            self.generation.update(|count| count + 1);
        }
        Ok(())
    }

    /// Takes out what [`register`](Self::register) was given.
    pub fn unregister(&self, name: &str) -> Option<(Rc<Capability>, Option<Rc<Skill>>)> {
        let capability = self.registered.borrow_mut().0.shift_remove(name)?;
        Rc::make_mut(&mut self.capabilities.borrow_mut()).0.shift_remove(name);
        let skill = self.library().skills.get(name).filter(|skill| skill.origin == Origin::Lua).cloned();
        if skill.is_some() {
            Rc::make_mut(&mut self.library.borrow_mut()).remove(name);
            self.generation.update(|count| count + 1);
        }
        Some((capability, skill))
    }

    /// Adds one tool that is always visible, as a capability of its own, and gives the capability's name.
    pub fn add_tool(&self, mut tool: Tool) -> Result<String> {
        if self.capabilities().get(&tool.capability).is_some() {
            tool.capability += "-tool";
        }
        let (name, tool) = (tool.capability.clone(), Rc::new(tool));
        self.capabilities().check_clash(&tool)?;
        self.register(Capability::declared(&name, true, None, move || Ok(Rc::from([tool]))), None)?;
        Ok(name)
    }

    /// The tools that the model may call now.
    pub fn visible_tools(&self, session: &Session) -> Vec<Rc<Tool>> {
        let (capabilities, mut tools) = (self.capabilities(), Vec::new());
        for capability in self.visible_capabilities(session) {
            match capability.known() {
                Ok(known) => tools.extend(known.iter().cloned()),
                Err(error) => self.events.warn_once(error),
            }
        }
        if let Some(named) = &session.state().header.tools {
            for tool in capabilities.known().filter(|tool| named.iter().any(|name| name == tool.name())) {
                if !tools.iter().any(|listed| Rc::ptr_eq(listed, &tool)) {
                    tools.push(tool);
                }
            }
        }
        let mut names = HashSet::new();
        tools.retain(|tool| {
            let is_first = names.insert(tool.name().to_owned());
            if !is_first && let Err(clash) = capabilities.check_clash(tool) {
                self.events.warn_once(clash);
            }
            is_first
        });
        tools
    }

    pub(super) fn visible_specs(&self, session: &Session) -> Vec<Arc<ToolSpec>> {
        self.visible_tools(session).iter().map(|tool| tool.declared.spec.clone()).collect()
    }

    /// Lists the tools of visible capabilities that have to be asked for them.
    pub(super) async fn list_tools(&self, session: &Session) {
        for capability in self.visible_capabilities(session) {
            if let Err(error) = capability.tools().await {
                self.events.warn_once(error);
            }
        }
    }

    fn visible_capabilities(&self, session: &Session) -> Vec<Rc<Capability>> {
        let active = session.active_skills();
        self.capabilities().visible(&self.library(), session.state().header.tools.as_deref(), &active)
    }

    /// An edit that breaks the declarations leaves the working version in place.
    fn capability_of(&self, skill: &Rc<Skill>) -> Rc<Capability> {
        let (scripting, declaring) = (self.scripting.clone(), skill.clone());
        let tools = move || scripting.get()?.tools(&declaring);
        let new = Capability::declared(&skill.name, skill.is_visible(), Some(skill.clone()), tools);
        let Some(old) = self.capabilities().0.get(&skill.name).cloned() else { return new };
        let Some(was) = old.skill.as_ref().filter(|was| was.path == skill.path) else { return new };
        if was.text == skill.text {
            return old;
        }
        if old.known().is_ok()
            && let Err(error) = new.known()
        {
            self.events.warn_once(format!("{error} (the working version stays)"));
            return old;
        }
        new
    }
}
