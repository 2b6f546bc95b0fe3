//! One step's request to the model, with the ways back from one that is too long or not accepted.

use std::collections::HashSet;
use std::rc::Rc;

use serde_json::json;

use super::activations::Activations;
use super::ask::OnText;
use super::compaction::Compactor;
use super::fallback::Fallbacks;
use super::hooks::{Hooks, Moment};
use super::models::{Audience, Models};
use super::prefix;
use super::registry::Registry;
use super::reuse::Request;
use crate::error::{Result, fail};
use crate::event::{EventKind, Events};
use crate::model::{Assistant, Block, Cause, Message, fresh_call_id};
use crate::session::{Record, Session};

/// How often one step makes room after the server has said that its request does not fit.
const MAX_OVERFLOWS: u32 = 4;
/// How often the model is asked again after a reply that cannot be used.
const MAX_SECOND_CHANCES: u32 = 2;
const AFTER_EMPTY: &str = "Your reply was empty. Go on with the task, or give your answer.";
const AFTER_BAD_CALL: &str = "Your last reply was refused, and none of it ran. Call only the tools in your list of tools, \
    with arguments that fit their schemas. The server said:";

pub struct Steps {
    pub models: Rc<Models>,
    pub registry: Rc<Registry>,
    pub activations: Rc<Activations>,
    pub compactor: Rc<Compactor>,
    pub fallbacks: Fallbacks,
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
        if let Some(warning) = model.effort_warning(self.models.effort_for(session)) {
            self.events.warn_once(warning);
        }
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
        let (mut overflows, mut bad_calls) = (0, 0);
        loop {
            let model = self.models.of(session).await?;
            session.record(prefix::next(
                &self.registry,
                session,
                &model,
                self.models.effort_for(session),
                &[],
            ))?;
            self.activations.announce(session)?;
            let body = session.request_body(&model);
            let (prefix, messages) =
                (session.state().prefix.clone().unwrap_or_default(), session.state().messages.clone());
            let request = Request { session, model: &model, prefix: &prefix, messages: &messages };
            let outcome = match self.models.send(request, body, Audience::User(on_text)).await? {
                Err(failure) => self.fallbacks.try_all(session, &model, failure, on_text).await?,
                reply => reply,
            };
            let failure = match outcome {
                Ok(reply) => return Ok(reply),
                Err(failure) => failure,
            };
            match failure.cause {
                Cause::Overflow(window) if overflows < MAX_OVERFLOWS => {
                    overflows += 1;
                    if window.is_some() {
                        session.model.borrow_mut().window = window;
                    }
                    if !self.compactor.make_room(session, overflows > 1).await? {
                        fail!(
                            "{} (there is no history to compact; send less, or use a model with a larger window)",
                            failure.message
                        );
                    }
                }
                Cause::BadCall if bad_calls < MAX_SECOND_CHANCES => {
                    bad_calls += 1;
                    let note = format!("{AFTER_BAD_CALL} {}", failure.message);
                    self.ask_again(session, bad_calls, failure.message, note)?;
                }
                _ => return Err(failure.into()),
            }
        }
    }

    /// Sends the model back after a reply with neither words nor calls, or fails. `count` is how many came in a row.
    pub fn after_empty(&self, session: &Session, reply: &Assistant, count: u32) -> Result<()> {
        let model = &reply.model;
        if reply.cut {
            fail!(
                "{model} reached its token limit before it began to answer (lower the effort, or raise max_tokens)"
            );
        } else if count > MAX_SECOND_CHANCES {
            fail!("{model} gave {count} empty replies in a row (reword the request, or use another model)");
        }
        self.ask_again(session, count, format!("{model}: the reply is empty"), AFTER_EMPTY.into())
    }

    fn ask_again(&self, session: &Session, attempt: u32, reason: String, note: String) -> Result<()> {
        self.events.emit(Some(&session.name), EventKind::Retry { attempt, delay: 0.0, reason });
        session.record([Record::message(Message::note(note))])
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
