//! The life of sessions: opening, forking, ending and deleting.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::rc::Rc;

use serde_json::json;

use super::activations::Activations;
use super::hooks::{Hooks, Moment};
use super::registry::Registry;
use crate::capability::Call;
use crate::error::{Context, Result, fail};
use crate::event::Events;
use crate::executor::{Executor, Scope, Task};
use crate::model::Effort;
use crate::process::sandbox::Sandbox;
use crate::session::{Budget, Header, Limits, Listing, Mode, ModeChoice, Session, SessionFolder};
use crate::system::System;

/// How to open a session. Every field is optional.
#[derive(Debug, Clone, Default)]
pub struct SessionOptions {
    /// Goes on with the session of this name, or starts it.
    pub name: Option<String>,
    /// `provider/name`.
    pub model: Option<String>,
    /// How hard the model thinks.
    pub effort: Option<Effort>,
    /// Stands in for the built-in opening of the system prompt.
    pub system: Option<String>,
    /// Skills to activate.
    pub skills: Vec<String>,
    /// The tools and capabilities that are visible from the start, in place of the usual ones.
    pub tools: Option<Vec<String>>,
    /// Bounds on each turn.
    pub limits: Limits,
    /// How freely it changes the workspace.
    pub mode: Option<Mode>,
}

pub struct Sessions {
    pub folder: SessionFolder,
    /// For sessions that have none of their own.
    pub default_limits: Cell<Limits>,
    workspace: PathBuf,
    default_mode: Rc<ModeChoice>,
    sandbox: Rc<Sandbox>,
    /// The sessions whose `session_end` hooks are still to run.
    started: RefCell<Vec<Rc<Session>>>,
    /// Those hooks, running for sessions that were let go of without being closed.
    ending: RefCell<Vec<Task<()>>>,
    registry: Rc<Registry>,
    hooks: Rc<Hooks>,
    activations: Rc<Activations>,
    events: Rc<Events>,
    executor: Rc<Executor>,
}

impl Sessions {
    pub(super) fn new(
        system: &System,
        registry: &Rc<Registry>,
        hooks: &Rc<Hooks>,
        activations: &Rc<Activations>,
        default_mode: &Rc<ModeChoice>,
    ) -> Self {
        Self {
            default_limits: Cell::default(),
            default_mode: default_mode.clone(),
            sandbox: system.sandbox.clone(),
            folder: SessionFolder::new(system.folders.data.clone(), system.logs.clone()),
            workspace: system.folders.workspace.clone(),
            started: RefCell::default(),
            ending: RefCell::default(),
            registry: registry.clone(),
            hooks: hooks.clone(),
            activations: activations.clone(),
            events: system.events.clone(),
            executor: system.executor.clone(),
        }
    }

    /// A `scripted` session is one of a script's many, so it never counts as the user's last.
    pub async fn open(&self, options: SessionOptions, scripted: bool) -> Result<Rc<Session>> {
        let SessionOptions { name, model, effort, system, skills, tools, limits, mode } = options;
        let capabilities = self.registry.capabilities();
        for name in tools.iter().flatten().filter(|name| capabilities.get(name).is_none()) {
            if capabilities.find(name).await.context("tools")?.is_none() {
                fail!("tools: there is no tool or capability named {name:?}");
            }
        }
        let parent = Call::current(&self.executor).and_then(|call| call.origin.session.clone());
        let header = Header {
            workspace: self.workspace.clone(),
            system: system.clone(),
            tools: tools.clone(),
            parent: parent.as_ref().map(|parent| parent.name.clone()),
            scripted,
            ..Header::default()
        };
        let (session, damage) = self.folder.open(name, header).await?;
        for message in damage {
            self.events.warn(message);
        }
        let (name, stored) = (&session.name, session.state().header.clone());
        let as_set = |tools: Option<Vec<String>>| tools.map(BTreeSet::from_iter);
        if tools.is_some() && as_set(tools) != as_set(stored.tools) {
            fail!(
                "tools: session {name:?} began with other tools, and keeps them; leave tools out, or use a new name"
            );
        } else if system.is_some() && system != stored.system {
            self.events.warn_once(format!("session {name:?} keeps the system prompt that it began with"));
        }
        session.limits.set(limits.or(session.limits.get()).or(self.default_limits.get()));
        if let Some(dollars) = limits.max_cost {
            session.budget.replace(Some(Budget::new("the session's max_cost", dollars)?));
        }
        session.effort.update(|own| effort.or(own));
        session.mode.own.update(|own| mode.or(own));
        session.mode.fall_back_on(parent.as_ref().map_or(&self.default_mode, |parent| &parent.mode));
        if let Some(model) = model {
            session.set_model(model);
        }
        for skill in skills {
            self.activations.activate(&session, &skill, "").await?;
        }
        Ok(session)
    }

    /// From now on sessions are kept only until Selkie closes.
    pub fn keep_none(&self) -> Result<()> {
        self.activations.mirrors.set(false);
        self.folder.make_temporary()
    }

    /// The name of the session that the user last had in this workspace.
    pub async fn latest(&self) -> Result<Option<String>> {
        let workspace = self.workspace.clone();
        let is_users =
            move |found: &Listing| found.workspace == workspace && found.parent.is_none() && !found.scripted;
        Ok(self.folder.list(1, is_users).await?.pop().map(|found| found.name))
    }

    pub async fn fork(&self, parent: &Session, name: Option<String>) -> Result<Rc<Session>> {
        let fork = self.folder.fork(&parent.name, name).await?;
        fork.model.replace(parent.model.borrow().clone());
        fork.effort.set(parent.effort.get());
        fork.limits.set(parent.limits.get());
        fork.budget.replace(parent.budget.borrow().clone());
        fork.mode.own.set(parent.mode.own.get());
        fork.mode.fall_back_on(parent.mode.fallback.get().unwrap_or(&self.default_mode));
        let active = fork.active_skills();
        let untold = parent.untold.borrow();
        let activations = untold.activations.iter().filter(|activation| !active.contains(&activation.skill));
        fork.untold.borrow_mut().activations.extend(activations.cloned());
        Ok(fork)
    }

    pub async fn delete(&self, name: &str) -> Result<()> {
        self.folder.delete(name).await?;
        self.activations.forget(name).await
    }

    pub(super) async fn start(&self, session: &Rc<Session>) {
        if session.started.replace(true) {
            return;
        }
        if self.hooks.has(Moment::SessionEnd) {
            self.end_abandoned();
            self.started.borrow_mut().push(session.clone());
        }
        let event = || json!({ "resumed": session.state().prefix.is_some() });
        self.hooks.notify(Moment::SessionStart, session, event).await;
    }

    pub async fn end(&self, session: &Rc<Session>) {
        session.cancel();
        self.sandbox.end_session(session.name.clone());
        self.started.borrow_mut().retain(|other| !Rc::ptr_eq(other, session));
        if session.started.replace(false) {
            notify_end(&self.hooks, session).await;
        }
    }

    pub async fn end_all(&self) {
        for hooks in self.ending.take() {
            let _ = hooks.await;
        }
        for session in self.started.take() {
            self.end(&session).await;
        }
    }

    /// Ends the sessions that nothing else refers to any more, so that they do not pile up until exit. It looks
    /// only when the list would have to grow, which keeps the cost of a session constant.
    fn end_abandoned(&self) {
        let (mut started, mut ending) = (self.started.borrow_mut(), self.ending.borrow_mut());
        if started.len() < started.capacity() {
            return;
        }
        ending.retain(Task::is_running);
        for session in started.extract_if(.., |session| Rc::strong_count(session) == 1) {
            session.started.set(false);
            let hooks = self.hooks.clone();
            let end = async move {
                notify_end(&hooks, &session).await;
                Ok(())
            };
            ending.push(self.executor.start(self.executor.in_scope(Scope::default(), end)));
        }
        let alive = started.len();
        started.reserve(alive);
    }
}

async fn notify_end(hooks: &Hooks, session: &Rc<Session>) {
    hooks.notify(Moment::SessionEnd, session, || json!({ "usage": session.state().usage })).await;
}
