//! One step's request to the model, with the ways back from one that is too long or not accepted.

use std::collections::HashSet;
use std::rc::Rc;

use serde_json::json;

use super::activations::Activations;
use super::ask::OnText;
use super::compaction::Compactor;
use super::hooks::{Hooks, Moment};
use super::models::{Audience, Models};
use super::prefix;
use super::registry::Registry;
use crate::error::Result;
use crate::event::{EventKind, Events};
use crate::model::{Assistant, Block, Cause, Content, Failure, Message, Reveal, fresh_call_id};
use crate::session::{Record, Session};

/// How often one step makes room after the server has said that its request does not fit.
const MAX_OVERFLOWS: u32 = 4;

pub struct Steps {
    pub models: Rc<Models>,
    pub registry: Rc<Registry>,
    pub activations: Rc<Activations>,
    pub compactor: Rc<Compactor>,
    pub hooks: Rc<Hooks>,
    pub events: Rc<Events>,
}

impl Steps {
    /// Sends the history, and appends the reply to it. Steps count from 1.
    pub async fn take(
        &self,
        session: &Rc<Session>,
        step: u64,
        on_text: Option<&OnText>,
    ) -> Result<Assistant> {
        // Compaction needs the window of the model, which a tool may have changed.
        let model = self.models.of(session).await?;
        self.registry.list_tools(session).await;
        self.compactor.compact_if_full(session).await?;
        let event = || json!({ "model": model.id, "step": step, "tokens": session.state().tokens });
        self.hooks.consult(Moment::Request, Some(session), event).await?;

        let mut reply = self.request(session, on_text).await?;
        make_ids_unique(&mut reply, session);
        let message = Message::Assistant(reply.clone());
        session.record([Record::message(message.clone())])?;
        let (text, calls, usage) = (reply.text(), reply.calls().count(), reply.usage);
        self.events.emit(Some(&session.name), EventKind::Reply { text, calls, usage });
        let event = || json!({ "text": reply.text(), "calls": message.outline()["calls"], "usage": usage });
        self.hooks.notify(Moment::Reply, session, event).await;
        Ok(reply)
    }

    async fn request(&self, session: &Rc<Session>, on_text: Option<&OnText>) -> Result<Assistant> {
        let mut overflows = 0;
        loop {
            let model = self.models.of(session).await?;
            session.record(prefix::next(&self.registry, session, &model, &[]))?;
            self.activations.announce(session)?;
            let body = session.request_body(&model);
            let failure = match self.models.send(session, &model, body, Audience::User(on_text)).await? {
                Ok(reply) => return Ok(reply),
                Err(failure) => failure,
            };
            let has_recovered = match failure.cause {
                Cause::Overflow(window) if overflows < MAX_OVERFLOWS => {
                    overflows += 1;
                    if window.is_some() {
                        session.model.borrow_mut().window = window;
                    }
                    self.compactor.make_room(session, overflows > 1).await?
                }
                Cause::Rejected | Cause::Other | Cause::Passing(_) => self.fall_back(session, &failure)?,
                _ => false,
            };
            if !has_recovered {
                return Err(failure.into());
            }
        }
    }

    /// Does without images or native reveal from now on, if the failure may be theirs.
    fn fall_back(&self, session: &Session, failure: &Failure) -> Result<bool> {
        let mut prefix = prefix::continued(session);
        let any_content =
            |has: fn(&Content) -> bool| session.state().messages.iter().filter_map(|m| m.content()).any(has);
        let sent_images = !prefix.no_images && any_content(|content| !content.images.is_empty());
        let used_native = prefix.reveal == Reveal::Native
            && (!prefix.deferred.is_empty() || any_content(|content| !content.reveals.is_empty()));
        let without = if failure.is_about_images && sent_images {
            prefix.no_images = true;
            "images"
        } else if failure.cause == Cause::Rejected && used_native {
            prefix.reveal = Reveal::Bridge;
            prefix.no_native = true;
            prefix.deferred.clear();
            "native tool reveal, and uses the bridge"
        } else {
            return Ok(false);
        };
        session.record([Record::Prefix(prefix.into())])?;
        self.events.warn(format!("{}; this session goes on without {without}", failure.message));
        Ok(true)
    }
}

/// Some servers give no ids, or the same ones again.
fn make_ids_unique(reply: &mut Assistant, session: &Session) {
    let mut used = HashSet::new();
    for block in &mut reply.blocks {
        let Block::Call(call) = block else { continue };
        if call.id.is_empty() || session.state().call_ids.contains(&call.id) || !used.insert(call.id.clone())
        {
            call.id = fresh_call_id();
        }
    }
}
