//! Functions that run at set moments. They get copies, and the history only ever grows by what they return.

use std::cell::RefCell;
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use serde_json::Value;
use strum::{Display, EnumString, VariantNames};

use crate::error::{Context, Refusal, Result};
use crate::event::Events;
use crate::session::Session;
use crate::system::System;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Moment {
    SessionStart,
    SessionEnd,
    UserInput,
    TurnStart,
    TurnEnd,
    Request,
    Reply,
    ToolCall,
    ToolResult,
    Activation,
    Compaction,
}

pub type Hook = Rc<dyn Fn(&Value, Option<&Rc<Session>>) -> LocalBoxFuture<'static, Result<Value>>>;

pub struct Hooks {
    all: RefCell<Vec<(Moment, Hook)>>,
    events: Rc<Events>,
}

impl Hooks {
    pub(super) fn new(system: &System) -> Self {
        Self { all: RefCell::default(), events: system.events.clone() }
    }

    pub fn add(&self, moment: Moment, hook: Hook) {
        self.all.borrow_mut().push((moment, hook));
    }

    pub fn remove(&self, hook: &Hook) {
        self.all.borrow_mut().retain(|(_, other)| !Rc::ptr_eq(other, hook));
    }

    pub(super) fn has(&self, moment: Moment) -> bool {
        !self.at(moment).is_empty()
    }

    pub fn count(&self, moment: Moment) -> usize {
        self.at(moment).len()
    }

    fn at(&self, moment: Moment) -> Vec<Hook> {
        self.all.borrow().iter().filter(|(when, _)| *when == moment).map(|(_, hook)| hook.clone()).collect()
    }

    /// Runs hooks that may guard or rewrite. The fields that each returns replace the event's for the next.
    /// One that throws or returns `block` is an error. With no hooks there is no event.
    pub(super) async fn consult(
        &self,
        moment: Moment,
        session: Option<&Rc<Session>>,
        event: impl FnOnce() -> Value,
    ) -> Result<Option<Value>> {
        let hooks = self.at(moment);
        if hooks.is_empty() {
            return Ok(None);
        }
        // A hook may run for long, and a kill meanwhile must not lose what came before it.
        if let Some(session) = session {
            session.save().await?;
        }
        let mut event = event();
        for hook in hooks {
            let answer = hook(&event, session).await.context(format_args!("a {moment} hook failed"))?;
            match &answer["block"] {
                Value::Null | Value::Bool(false) => {}
                Value::String(reason) => return Err(Refusal::Blocked.because(format!("blocked: {reason}"))),
                _ => return Err(Refusal::Blocked.because(format!("blocked by a {moment} hook"))),
            }
            if let (Value::Object(event), Value::Object(changes)) = (&mut event, answer) {
                event.extend(changes);
            }
        }
        Ok(Some(event))
    }

    /// Runs hooks that only watch. One that throws is reported, and all else goes on.
    pub(super) async fn notify(&self, moment: Moment, session: &Rc<Session>, event: impl FnOnce() -> Value) {
        let hooks = self.at(moment);
        if hooks.is_empty() {
            return;
        }
        // If this fails, the turn's next save fails too, and that reports it.
        let _ = session.save().await;
        let event = event();
        for hook in hooks {
            if let Err(error) = hook(&event, Some(session)).await {
                self.events.warn(format!("a {moment} hook failed: {error}"));
            }
        }
    }
}
