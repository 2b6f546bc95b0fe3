//! The life of sessions: opening, forking, ending and deleting.

use std::collections::BTreeSet;
use std::rc::Rc;

use serde_json::json;

use super::activation::activations_key;
use super::{Agent, Moment};
use crate::error::{Context, Result, fail};
use crate::files::undo::Undone;
use crate::session::{Header, Limits, Session};

/// How to open a session. Every field is optional.
#[derive(Debug, Clone, Default)]
pub struct SessionOptions {
    /// Goes on with the session of this name, or starts it.
    pub name: Option<String>,
    /// `provider/name`.
    pub model: Option<String>,
    /// Stands in for the built-in opening of the system prompt.
    pub system: Option<String>,
    /// Skills to activate.
    pub skills: Vec<String>,
    /// The tools and capabilities that are visible from the start, in place of the usual ones.
    pub tools: Option<Vec<String>>,
    /// Bounds on each turn.
    pub limits: Limits,
}

impl Agent {
    pub async fn open(&self, options: SessionOptions) -> Result<Rc<Session>> {
        self.open_as(options, false).await
    }

    /// A `scripted` session is one of a script's many, so it never counts as the user's last.
    pub async fn open_as(&self, options: SessionOptions, scripted: bool) -> Result<Rc<Session>> {
        let SessionOptions { name, model, system, skills, tools, limits } = options;
        let capabilities = self.capabilities();
        for name in tools.iter().flatten().filter(|name| capabilities.get(name).is_none()) {
            if capabilities.find(name).await.context("tools")?.is_none() {
                fail!("tools: there is no tool or capability named {name:?}");
            }
        }
        let parent = self.current_call().and_then(|call| Some(call.session.as_ref()?.name.clone()));
        let workspace = self.folders.workspace.clone();
        let header = Header {
            workspace,
            system: system.clone(),
            tools: tools.clone(),
            parent,
            scripted,
            ..Header::default()
        };
        let (session, damage) = self.sessions.open(name, header)?;
        damage.into_iter().for_each(|message| self.events.warn(message));
        let (name, stored) = (&session.name, session.state().header.clone());
        let as_set = |tools: Option<Vec<String>>| tools.map(BTreeSet::from_iter);
        if tools.is_some() && as_set(tools) != as_set(stored.tools) {
            fail!(
                "tools: session {name:?} began with other tools, and keeps them; leave tools out, or use a new name"
            );
        } else if system.is_some() && system != stored.system {
            self.warn_once(format!("session {name:?} keeps the system prompt that it began with"));
        }
        session.limits.set(limits.or(session.limits.get()));
        model.into_iter().for_each(|model| session.set_model(model));
        for skill in skills {
            self.activate(&session, &skill).await?;
        }
        Ok(session)
    }

    /// The name of the session that the user last had in this workspace.
    pub fn latest(&self) -> Option<String> {
        let mut here = self.sessions.list().filter(|found| found.workspace == self.folders.workspace);
        here.find(|found| found.parent.is_none() && !found.scripted).map(|found| found.name)
    }

    pub fn fork(&self, parent: &Session, name: Option<String>) -> Result<Rc<Session>> {
        let fork = self.sessions.fork(&parent.name, name)?;
        fork.wanted_model.replace(parent.wanted_model.borrow().clone());
        fork.model.replace(parent.model.borrow().clone());
        fork.pending.replace(parent.pending.borrow().clone());
        fork.limits.set(parent.limits.get());
        fork.window.set(parent.window.get());
        Ok(fork)
    }

    /// Puts back what the file tools changed in the session's last changing turn, and tells the model.
    pub fn undo(&self, session: &Session) -> Result<Undone> {
        let undone = session.journal.undo()?;
        if !undone.restored.is_empty() {
            self.tell(session, format!("The user undid your last changes to files.\n{}", undone.summary))?;
        }
        Ok(undone)
    }

    pub async fn delete(&self, name: &str) -> Result<()> {
        self.sessions.delete(name)?;
        self.store.delete(activations_key(name)).await
    }

    /// The active skills of stored sessions, by name, without reading their logs.
    pub async fn activations(&self) -> Result<Vec<(String, Vec<String>)>> {
        self.store.list(activations_key("")).await
    }

    pub(super) async fn start(&self, session: &Rc<Session>) {
        if !session.started.replace(true) {
            if !self.hooks.at(Moment::SessionEnd).is_empty() {
                self.running.borrow_mut().push(session.clone());
            }
            self.notify(
                Moment::SessionStart,
                session,
                || json!({ "resumed": session.state().prefix.is_some() }),
            )
            .await;
        }
    }

    pub async fn end(&self, session: &Rc<Session>) {
        session.cancel();
        self.running.borrow_mut().retain(|other| !Rc::ptr_eq(other, session));
        if session.started.replace(false) {
            self.notify(Moment::SessionEnd, session, || json!({ "usage": session.state().usage })).await;
        }
    }

    pub async fn end_all(&self) {
        for session in self.running.take() {
            self.end(&session).await;
        }
    }
}
