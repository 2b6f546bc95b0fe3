//! Replaces the older part of a history with a summary. The log keeps the original.
//!
//! The user's current request and whatever the model has not seen yet are never summarised.

use std::rc::Rc;
use std::sync::Arc;

use serde_json::json;

use super::context::system_prompt;
use super::hooks::{Hooks, Moment};
use super::models::Models;
use super::prefix;
use super::registry::Registry;
use super::summary::Summariser;
use super::window::{MIN_RESULT_BYTES, room_for_results, usable};
use crate::error::{Context, Result};
use crate::event::{EventKind, Events};
use crate::model::{Message, Usage};
use crate::session::{Record, Session, State};
use crate::text::clip;

/// What is assumed of an unknown window, in tokens.
const USUAL_WINDOW: u64 = 64_000;
/// What the summariser sees of each call and each result.
const RESULT_BYTES: usize = 2000;

pub struct Compactor {
    pub(super) summariser: Summariser,
    pub(super) models: Rc<Models>,
    pub(super) registry: Rc<Registry>,
    pub(super) hooks: Rc<Hooks>,
    pub(super) events: Rc<Events>,
}

/// Where a history is divided.
struct Plan {
    /// How many of the last messages stay.
    kept: usize,
    /// The others, as text.
    transcript: Vec<String>,
    /// The running turn's request, if it is among those others.
    request: Option<Arc<Message>>,
    /// Estimates in tokens: what a summary frees, and all the messages.
    gain: u64,
    history: u64,
}

impl Compactor {
    /// Compacts between two turns. Returns whether there was anything to compact.
    pub async fn compact_now(&self, session: &Rc<Session>, focus: Option<&str>) -> Result<bool> {
        let _claim = session.begin_turn()?;
        let plan = Plan::new(session, 0);
        if plan.gain == 0 {
            return Ok(false);
        }
        self.compact(session, plan, focus).await?;
        session.sync().await?;
        Ok(true)
    }

    pub(super) async fn compact_if_full(&self, session: &Rc<Session>) -> Result<()> {
        let Some(window) = session.context_window() else { return Ok(()) };
        if session.state().tokens < usable(window) {
            return Ok(());
        }
        let plan = Plan::new(session, window / 4);
        if plan.is_worthwhile() {
            self.compact(session, plan, None).await?;
        }
        Ok(())
    }

    /// For a request that the server has said does not fit, perhaps `again`. Returns whether it is shorter now.
    pub(super) async fn make_room(&self, session: &Rc<Session>, again: bool) -> Result<bool> {
        let window = session.context_window().unwrap_or(USUAL_WINDOW);
        let plan = Plan::new(session, if again { 0 } else { window / 4 });
        let compacts = if again { plan.is_worthwhile() } else { plan.gain > 0 };
        if compacts {
            self.compact(session, plan, None).await?;
        }

        // The latest results may have been sized before the window was known.
        let sizes: Vec<_> = session.state().latest_results().iter().map(|(_, text)| text.len()).collect();
        let Some(&largest) = sizes.iter().max() else { return Ok(compacts) };
        let bytes = match room_for_results(session).map(|room| room / sizes.len()) {
            Some(share) if share < largest => share,
            _ if compacts => return Ok(true),
            _ => largest / 3,
        };
        let bytes = bytes.max(MIN_RESULT_BYTES);
        if bytes >= largest {
            return Ok(compacts);
        }
        session.record([Record::Shortening { bytes }])?;
        Ok(true)
    }

    async fn compact(&self, session: &Rc<Session>, plan: Plan, focus: Option<&str>) -> Result<()> {
        let before = session.state().tokens;
        let event =
            || json!({ "transcript": plan.transcript.join("\n\n"), "focus": focus, "tokens": before });
        let event = self.hooks.consult(Moment::Compaction, Some(session), event).await?.unwrap_or_default();
        let (summary, usage) = match event["summary"].as_str() {
            Some(summary) => (summary.into(), Usage::default()),
            None => {
                let (focus, window) =
                    (event["focus"].as_str().or(focus), session.context_window().unwrap_or(USUAL_WINDOW));
                self.summariser
                    .summarise(session, &plan.transcript, focus, window)
                    .await
                    .context("cannot compact")?
            }
        };
        let mut summary = format!("The conversation so far, summarised:\n\n{summary}");
        let request = plan.request.and_then(|request| request.content().cloned());
        if request.is_some() {
            summary += "\n\nThe user's request that you are working on:";
        }
        let model = self.models.of(session).await?;
        session.record([Record::Compaction { summary, kept: plan.kept, usage, request }])?;
        // The prefix is new anyway, so it takes in what was told only by messages that are now gone.
        let prefix = prefix::fresh(&self.registry, session, &model, system_prompt(session, &[]));
        session.record([Record::Prefix(prefix.into())])?;
        let after = session.state().tokens;
        self.events.emit(Some(&session.name), EventKind::Compacted { before, after });
        Ok(())
    }
}

impl Plan {
    /// Keeps what the model has not seen, and whole exchanges before that as far as `room` tokens allow.
    fn new(session: &Session, room: u64) -> Self {
        let (state, request) = (session.state(), session.current_request());
        let is_request =
            |message: &Arc<Message>| request.as_ref().is_some_and(|request| Arc::ptr_eq(request, message));
        let history = state.messages.iter().map(|message| message.tokens()).sum::<u64>();
        let unseen = match request {
            None => 0,
            Some(_) => {
                let mut latest = state.messages.iter().rev();
                let begins = |message: &Arc<Message>| {
                    is_request(message) || matches!(**message, Message::Assistant(_))
                };
                latest.position(begins).map_or(0, |count| count + 1)
            }
        };
        let kept = unseen.max(fitting(&state.messages, room.min(history / 3)));
        let older = &state.messages[..state.messages.len() - kept];
        let keeps_request = state.messages[older.len()..].iter().any(is_request);

        let (mut transcript, mut gain) = (Vec::new(), 0);
        for (at, message) in older.iter().enumerate() {
            transcript.push(entry(&state, at));
            if state.skill_at(at).is_none() {
                gain += message.tokens();
            }
        }
        // It comes back after the summary, wherever an earlier compaction has put it.
        let request = request.filter(|_| !keeps_request);
        gain = gain.saturating_sub(request.as_ref().map_or(0, |request| request.tokens()));
        Self { kept, transcript, request, gain, history }
    }

    /// When the prefix, the skills and the request are what fills the window, a summary would not help.
    fn is_worthwhile(&self) -> bool {
        self.gain > self.history / 5
    }
}

/// How many of the last messages fit `room`, without parting a result from its call.
fn fitting(messages: &[Arc<Message>], room: u64) -> usize {
    let (mut fitting, mut size) = (0, 0);
    for (count, message) in (1..).zip(messages.iter().rev()) {
        size += message.tokens();
        if size > room {
            break;
        } else if !matches!(**message, Message::Tool { .. }) {
            fitting = count;
        }
    }
    fitting
}

/// A message as the summariser sees it.
fn entry(state: &State, at: usize) -> String {
    if let Some(skill) = state.skill_at(at) {
        return format!("[the skill {skill} was activated]");
    }
    match &*state.messages[at] {
        Message::User(content) => format!("[user]\n{}", content.full_text()),
        Message::Tool { content, .. } => format!("[tool result]\n{}", clip(&content.text, RESULT_BYTES)),
        Message::Assistant(reply) => {
            let mut text = format!("[assistant]\n{}", reply.text());
            for call in reply.calls() {
                text +=
                    &format!("\n[calls {} {}]", call.name, clip(&json!(call.args).to_string(), RESULT_BYTES));
            }
            text
        }
    }
}
