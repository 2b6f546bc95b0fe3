//! Which model a session asks, and sending it a request.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use bytes::Bytes;

use super::ask::OnText;
use super::reuse::{Recorder, Replay, Request, Worker};
use super::scripting::ScriptingLink;
use crate::error::{Error, Result, fail};
use crate::event::{EventKind, Events};
use crate::executor::Executor;
use crate::http::Http;
use crate::model::{Assistant, Delta, Effort, Failure, Limiters, Model, Progress, Route};
use crate::session::{Budget, Session};
use crate::system::System;

/// How many texts go into one request for embeddings. Some providers take no more than 100.
const EMBEDDING_BATCH: usize = 64;

pub struct Models {
    /// The model that the user named for this run. It goes before a session's stored one.
    pub named: Option<String>,
    /// The effort that the user named for this run, and the one that `selkie.setup` has named.
    pub named_effort: Cell<Option<Effort>>,
    pub configured_effort: Cell<Effort>,
    /// What the whole run may spend.
    pub budget: OnceCell<Rc<Budget>>,
    pub recorder: RefCell<Option<Rc<Recorder>>>,
    /// If there is one, it answers every request.
    pub replay: RefCell<Option<Rc<Replay>>>,
    limiters: Rc<Limiters>,
    executor: Rc<Executor>,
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
    /// Why the run's own budget has refused a request, if it has.
    pub fn budget_error(&self) -> Option<Error> {
        self.budget.get()?.refusal()
    }

    pub(super) fn new(system: &System, scripting: &ScriptingLink, named: Option<String>) -> Self {
        Self {
            named,
            named_effort: Cell::default(),
            configured_effort: Cell::default(),
            budget: OnceCell::new(),
            recorder: RefCell::default(),
            replay: RefCell::default(),
            limiters: system.limiters.clone(),
            executor: system.executor.clone(),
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

    /// One vector for each text.
    pub async fn embed(&self, model: &Model, texts: &[String]) -> Result<Vec<Vec<f32>>> {
        if self.replay.borrow().is_some() {
            fail!("a recording holds no embeddings, so none can be asked for while it plays");
        }
        let (route, mut vectors) = (self.route(model)?, Vec::new());
        let budgets = Budget::all(&self.executor.scope(), [self.budget.get().cloned()]);
        for batch in texts.chunks(EMBEDDING_BATCH) {
            budgets.iter().try_for_each(|budget| budget.check())?;
            let report = async |progress| self.report(None, progress, Audience::Nobody).await;
            let (more, cost) = route.embed(batch, report).await?;
            // The table has no prices for embedding models, and they cost too little to stop a run for that.
            budgets.iter().for_each(|budget| budget.charge(cost.or(Some(0.0))));
            vectors.extend(more);
        }
        Ok(vectors)
    }

    /// `body` is the request on the wire. The session's log is saved first. The inner error is the server's, which the
    /// caller may recover from.
    pub(super) async fn send(
        &self,
        request: Request<'_>,
        body: Bytes,
        audience: Audience<'_>,
    ) -> Result<Result<Assistant, Failure>> {
        let (session, scope) = (request.session, self.executor.scope());
        let (saved, route) = (session.save(), self.route(request.model)?);
        saved.await?;
        let report = async |progress| self.report(Some(&session.name), progress, audience).await;
        let budgets = Budget::all(&scope, [session.budget.borrow().clone(), self.budget.get().cloned()]);
        let replay = self.replay.borrow().clone();
        let worker = scope
            .get::<Worker>()
            .filter(|_| replay.is_none())
            .map(|worker| (worker, Worker::digest_of(&request)));

        let mut known = None;
        if let Some((worker, digest)) = &worker {
            known = worker.take(digest).await?;
        }
        if known.is_none() {
            budgets.iter().try_for_each(|budget| budget.check())?;
            known = replay.map(|replay| replay.answer(&request)).transpose()?;
        }
        let reply = match known {
            Some(reply) => {
                if !reply.text().is_empty() {
                    report(Progress::Delta(Delta::Text(reply.text()))).await;
                }
                reply
            }
            None => match route.complete(body, report).await {
                Ok(reply) => {
                    if let Some((worker, digest)) = &worker {
                        worker.keep(digest, &reply).await?;
                    }
                    reply
                }
                Err(failure) => return Ok(Err(failure)),
            },
        };
        budgets.iter().for_each(|budget| budget.charge(reply.usage.cost));
        let recorder = self.recorder.borrow().clone();
        if let Some(recorder) = recorder {
            recorder.add(&request, &reply).await?;
        }
        Ok(Ok(reply))
    }

    fn route<'a>(&self, model: &'a Model) -> Result<Route<'a>> {
        Ok(Route {
            client: self.http.client(model.provider.direct)?,
            limiter: self.limiters.of(&model.provider),
            model,
        })
    }

    async fn report(&self, session: Option<&str>, progress: Progress, audience: Audience<'_>) {
        self.events.handlers.room(session).await;
        let emit = |kind| self.events.emit(session, kind);
        match (progress, audience) {
            (Progress::Retry { attempt, delay, reason }, _) => {
                emit(EventKind::Retry { attempt, delay: delay.as_secs_f64(), reason });
            }
            (Progress::Delta(Delta::Prompt { done, total }), _) => {
                emit(EventKind::Progress { label: "reading the prompt".into(), done, total });
            }
            (Progress::Delta(_), Audience::Nobody) => {}
            (Progress::Delta(Delta::Reasoning(text)), _) => emit(EventKind::Reasoning { text }),
            (Progress::Delta(Delta::Text(text)), Audience::User(on_text)) => {
                emit(EventKind::Text { text: text.clone() });
                if let Some(on_text) = on_text {
                    on_text(text).await;
                }
            }
        }
    }
}
