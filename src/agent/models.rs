//! Which model a session asks, and sending it a request.

use std::cell::Cell;
use std::rc::Rc;

use bytes::Bytes;

use super::ask::OnText;
use super::scripting::ScriptingLink;
use crate::error::Result;
use crate::event::{EventKind, Events};
use crate::http::Http;
use crate::model::{self, Assistant, Delta, Effort, Failure, Model, Progress};
use crate::session::Session;
use crate::system::System;

pub struct Models {
    /// The model that the user named for this run. It goes before a session's stored one.
    pub named: Option<String>,
    /// The effort that the user named for this run, and the one that `selkie.setup` has named.
    pub named_effort: Cell<Option<Effort>>,
    pub configured_effort: Cell<Effort>,
    scripting: ScriptingLink,
    http: Rc<Http>,
    events: Rc<Events>,
}

/// Who hears a reply as it streams. Retries are always reported.
#[derive(Clone, Copy)]
pub enum Audience<'a> {
    Nobody,
    /// It goes out as events, and to this function if there is one.
    User(Option<&'a OnText>),
}

impl Models {
    pub(super) fn new(system: &System, scripting: &ScriptingLink, named: Option<String>) -> Self {
        Self {
            named,
            named_effort: Cell::default(),
            configured_effort: Cell::default(),
            scripting: scripting.clone(),
            http: system.http.clone(),
            events: system.events.clone(),
        }
    }

    /// The name of the model that the session's next turn asks, unless that is left to the default.
    pub fn name_for(&self, session: &Session) -> Option<String> {
        let choice = session.model.borrow();
        if let Some(model) = &choice.resolved {
            return Some(model.id.clone());
        }
        let stored = || Some(session.state().prefix.as_ref()?.model.clone());
        choice.wanted.clone().or_else(|| self.named.clone()).or_else(stored)
    }

    /// The effort of the session's next request.
    pub fn effort_for(&self, session: &Session) -> Effort {
        let stored = Some(session.stored_effort()).filter(|effort| !effort.is_default());
        session.effort.get().or(self.named_effort.get()).or(stored).unwrap_or(self.configured_effort.get())
    }

    pub(super) async fn of(&self, session: &Session) -> Result<Rc<Model>> {
        if let Some(model) = &session.model.borrow().resolved {
            return Ok(model.clone());
        }
        let model = self.scripting.get()?.model(self.name_for(session)).await?;
        session.model.borrow_mut().resolved = Some(model.clone());
        Ok(model)
    }

    /// The session's log is saved first. The inner error is the server's, which the caller may recover from.
    pub(super) async fn send(
        &self,
        session: &Session,
        model: &Model,
        body: Bytes,
        audience: Audience<'_>,
    ) -> Result<Result<Assistant, Failure>> {
        let (saved, client) = (session.save(), self.http.client(model.provider.direct)?);
        saved.await?;
        let name = Some(session.name.as_str());
        let report = async |progress| {
            self.events.handlers.room(name).await;
            match (progress, audience) {
                (Progress::Retry { attempt, delay, reason }, _) => {
                    self.events.emit(name, EventKind::Retry { attempt, delay: delay.as_secs_f64(), reason });
                }
                (Progress::Delta(Delta::Prompt { done, total }), _) => {
                    self.events
                        .emit(name, EventKind::Progress { label: "reading the prompt".into(), done, total });
                }
                (Progress::Delta(_), Audience::Nobody) => {}
                (Progress::Delta(Delta::Reasoning(text)), _) => {
                    self.events.emit(name, EventKind::Reasoning { text })
                }
                (Progress::Delta(Delta::Text(text)), Audience::User(on_text)) => {
                    self.events.emit(name, EventKind::Text { text: text.clone() });
                    if let Some(on_text) = on_text {
                        on_text(text).await;
                    }
                }
            }
        };
        Ok(model::complete(&client, model, body, report).await)
    }
}
