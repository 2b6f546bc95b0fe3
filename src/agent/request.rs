//! One step's request to the model, with the ways back from one that is too long or not accepted.

use std::collections::HashSet;
use std::rc::Rc;

use bytes::Bytes;
use futures_util::future::LocalBoxFuture;
use serde_json::json;

use super::compaction::Occasion;
use super::{Agent, Dispatch, Moment};
use crate::error::Result;
use crate::event::EventKind;
use crate::model::{self, Assistant, Block, Cause, Delta, Failure, Message, Model, Progress, Reveal};
use crate::session::{Record, Session};

type OnText<'a> = Option<&'a dyn Fn(String) -> LocalBoxFuture<'static, ()>>;

impl Agent {
    /// The name of the model that the session's next turn asks, unless that is left to the default.
    pub fn model_name(&self, session: &Session) -> Option<String> {
        let resolved = session.model.borrow().as_ref().map(|model| model.id.clone());
        let named = || session.wanted_model.borrow().clone().or_else(|| self.named_model.clone());
        resolved.or_else(named).or_else(|| Some(session.state().prefix.as_ref()?.model.clone()))
    }

    pub async fn model_of(&self, session: &Session) -> Result<Rc<Model>> {
        if let Some(model) = session.model.borrow().clone() {
            return Ok(model);
        }
        let model = self.scripting()?.model(self.model_name(session)).await?;
        session.model.replace(Some(model.clone()));
        Ok(model)
    }

    /// Sends the history, and appends the reply to it.
    pub(super) async fn request(
        &self,
        session: &Rc<Session>,
        step: u64,
        on_text: OnText<'_>,
    ) -> Result<Assistant> {
        // Compaction needs the window of the model, which a tool may have changed.
        self.model_of(session).await?;
        self.list_tools(session).await;
        self.compact(session, Occasion::Routine).await?;
        let event = || json!({ "model": self.model_name(session), "step": step + 1, "tokens": session.state().tokens });
        self.consult(Moment::Request, Some(session), event).await?;
        let mut overflows = 0;
        let mut reply = loop {
            let model = self.model_of(session).await?;
            session
                .record(self.next_prefix(session, &model, &[]).map(|prefix| Record::Prefix(prefix.into())))?;
            self.announce(session)?;
            let failure =
                match self.send(session, &model, session.request_body(&model), Some(on_text)).await? {
                    Ok(reply) => break reply,
                    Err(failure) => failure,
                };
            let recovered = match failure.cause {
                Cause::Overflow(window) if overflows < 2 => {
                    overflows += 1;
                    session.window.set(window.or(session.window.get()));
                    self.compact(session, Occasion::Overflow { again: overflows > 1 }).await?
                }
                Cause::Rejected | Cause::Other | Cause::Passing(_) => self.fall_back(session, &failure)?,
                _ => false,
            };
            if !recovered {
                return Err(failure.into());
            }
        };

        let mut used = HashSet::new();
        for block in &mut reply.blocks {
            if let Block::Call(call) = block
                && (call.id.is_empty()
                    || session.state().call_ids.contains(&call.id)
                    || !used.insert(call.id.clone()))
            {
                call.id = Dispatch::fresh_id();
            }
        }
        let message = Message::Assistant(reply.clone());
        session.record([Record::message(message.clone())])?;
        let (text, usage) = (reply.text(), reply.usage);
        self.emit(Some(session), EventKind::Reply { text, calls: reply.calls().count(), usage });
        let event = || json!({ "text": reply.text(), "calls": message.outline()["calls"], "usage": usage });
        self.notify(Moment::Reply, session, event).await;
        Ok(reply)
    }

    /// Retries are always reported. The reply's text is only if it is `streamed`.
    pub(super) async fn send(
        &self,
        session: &Session,
        model: &Model,
        body: Bytes,
        streamed: Option<OnText<'_>>,
    ) -> Result<Result<Assistant, Failure>> {
        let report = async |progress| match (progress, streamed) {
            (Progress::Retry { attempt, delay, reason }, _) => {
                self.emit(Some(session), EventKind::Retry { attempt, delay: delay.as_secs_f64(), reason });
            }
            (Progress::Delta(Delta::Reasoning(text)), Some(_)) => {
                self.emit(Some(session), EventKind::Reasoning { text })
            }
            (Progress::Delta(Delta::Text(text)), Some(on_text)) => {
                self.emit(Some(session), EventKind::Text { text: text.clone() });
                if let Some(on_text) = on_text {
                    on_text(text).await;
                }
            }
            (Progress::Delta(_), None) => {}
        };
        Ok(model::complete(&self.http.client(model.provider.direct)?, model, body, report).await)
    }

    /// Does without images or native reveal from now on, if the failure may be theirs.
    fn fall_back(&self, session: &Session, failure: &Failure) -> Result<bool> {
        let prefix = session.state().prefix.clone().unwrap_or_default();
        let any = |has: fn(&model::Content) -> bool| {
            session.state().messages.iter().filter_map(|m| m.content()).any(has)
        };
        let about_images = ["image", "multimodal", "vision"]
            .iter()
            .any(|word| failure.message.to_lowercase().contains(word));
        let used_native = prefix.reveal == Reveal::Native
            && (!prefix.deferred.is_empty() || any(|c| !c.reveals.is_empty()));
        let without = if about_images && !prefix.no_images && any(|content| !content.images.is_empty()) {
            self.amend_prefix(session, |prefix| prefix.no_images = true).map(|()| "images")?
        } else if failure.cause == Cause::Rejected && used_native {
            let bridge = |prefix: &mut model::Prefix| {
                (prefix.reveal, prefix.no_native, prefix.deferred) = (Reveal::Bridge, true, Vec::new());
            };
            self.amend_prefix(session, bridge).map(|()| "native tool reveal, and uses the bridge")?
        } else {
            return Ok(false);
        };
        self.events.warn(format!("{}; this session goes on without {without}", failure.message));
        Ok(true)
    }
}
