//! Replaces the older part of a history with a summary. The log keeps the original.

use std::rc::Rc;

use serde_json::json;

use super::context::system_prompt;
use super::{Agent, Moment};
use crate::error::{Context, Result, fail};
use crate::event::EventKind;
use crate::model::{Cause, Message, Prefix, Request, Usage};
use crate::session::{Record, Session, State};
use crate::text::clip;

/// The share of the window, in hundredths, at which a history is compacted unasked.
const FULL: u64 = 80;
/// What is assumed of an unknown window, in tokens.
const USUAL_WINDOW: u64 = 64_000;
const MIN_PIECE_BYTES: usize = 2000;
const RESULT_BYTES: usize = 2000;

pub enum Occasion {
    /// Before a request. Nothing happens unless the window is nearly full.
    Routine,
    /// The server has said that the request does not fit.
    Overflow { again: bool },
    /// The user asked, perhaps saying what matters.
    Asked(Option<String>),
}

impl Agent {
    /// Compacts between two turns.
    pub async fn compact_now(&self, session: &Rc<Session>, focus: Option<String>) -> Result<bool> {
        let _claim = session.begin_turn()?;
        let compacted = self.compact(session, Occasion::Asked(focus)).await?;
        session.sync().await.map(|()| compacted)
    }

    /// Returns whether there was anything to compact.
    pub(super) async fn compact(&self, session: &Rc<Session>, occasion: Occasion) -> Result<bool> {
        let (before, known) = (session.state().tokens, session.context_window());
        let window = known.unwrap_or(USUAL_WINDOW);
        let (room, focus) = match &occasion {
            Occasion::Routine if known.is_none() || before < window * FULL / 100 => return Ok(false),
            Occasion::Overflow { again: true } => (0, None),
            Occasion::Asked(focus) => (0, focus.as_deref()),
            _ => (window / 4, None),
        };
        let (kept, entries) = {
            let state = session.state();
            let kept =
                kept(&state.messages, room.min(history(&state) / 3), matches!(occasion, Occasion::Asked(_)));
            (kept, transcript(&state, state.messages.len() - kept))
        };
        // When the prefix and the skills are what fills the window, a summary would not help.
        let gain: u64 = entries.iter().map(|(tokens, _)| tokens).sum();
        if gain == 0 || matches!(occasion, Occasion::Routine) && gain < history(&session.state()) / 5 {
            return Ok(false);
        }
        let entries: Vec<_> = entries.into_iter().map(|(_, text)| text).collect();
        let event = || json!({ "transcript": entries.join("\n\n"), "focus": focus, "tokens": before });
        let event = self.consult(Moment::Compaction, Some(session), event).await?.unwrap_or_default();
        let (summary, usage) = match event["summary"].as_str() {
            Some(summary) => (summary.into(), Usage::default()),
            None => self
                .summarise(session, &entries, event["focus"].as_str().or(focus), window)
                .await
                .context("cannot compact")?,
        };
        let mut summary = format!("The conversation so far, summarised:\n\n{summary}");
        let is_kept = |request: &Rc<Message>| {
            session.state().messages.iter().rev().take(kept).any(|m| Rc::ptr_eq(m, request))
        };
        let request =
            session.turn().and_then(|turn| turn.request.get().cloned()).filter(|request| !is_kept(request));
        if let Some(content) = request.as_deref().and_then(Message::content) {
            summary += &format!(
                "\n\nThe user's request that you are working on:\n\n{}",
                clip(&content.text, window as usize)
            );
        }
        session.record([Record::Compaction { summary, kept, usage }])?;
        // The prefix is new anyway, so it takes in what was told only by messages that are now gone.
        let model = self.model_of(session).await?;
        let prefix = self.fresh_prefix(session, &model, system_prompt(session, &[]));
        session.record([Record::Prefix(prefix.into())])?;
        self.emit(Some(session), EventKind::Compacted { before, after: session.state().tokens });
        Ok(true)
    }

    /// A transcript that does not fit one request is folded in, piece by piece.
    async fn summarise(
        &self,
        session: &Session,
        mut entries: &[String],
        focus: Option<&str>,
        window: u64,
    ) -> Result<(String, Usage)> {
        let model = self.model_of(session).await?;
        let prefix = Prefix {
            model: model.id.clone(),
            api: model.provider.api,
            cache_key: "summary".into(),
            ..Prefix::default()
        };
        let (mut summary, mut usage, mut budget) = (String::new(), Usage::default(), window as usize * 3 / 2);
        while !entries.is_empty() {
            let mut piece = if summary.is_empty() {
                String::new()
            } else {
                format!("[summary of what came before]\n{summary}\n\n")
            };
            let mut taken = 0;
            while entries.get(taken).is_some_and(|entry| taken == 0 || piece.len() + entry.len() <= budget) {
                piece.extend([&clip(&entries[taken], budget), "\n\n"]);
                taken += 1;
            }
            let prompt = Message::user(self.scripting()?.compaction_prompt(&piece, focus)?);
            let body = Request::default().body(&model, &prefix, &[prompt.into()]);
            match self.send(session, &model, body, None).await? {
                Ok(reply) if reply.text().trim().is_empty() => fail!("the model's summary is empty"),
                Ok(reply) if reply.cut => {
                    fail!("the model's token limit cut its summary off; raise max_tokens")
                }
                Ok(reply) => {
                    (summary, entries) = (reply.text(), &entries[taken..]);
                    usage += reply.usage;
                }
                Err(failure)
                    if matches!(failure.cause, Cause::Overflow(_))
                        && piece.len().min(budget) > MIN_PIECE_BYTES =>
                {
                    budget = piece.len().min(budget) / 2;
                }
                Err(failure) => return Err(failure.into()),
            }
        }
        Ok((summary, usage))
    }
}

/// How many of the last messages stay: whole exchanges that fit `room`, and always a request not yet answered.
fn kept(messages: &[Rc<Message>], room: u64, idle: bool) -> usize {
    let (mut kept, mut size) =
        (usize::from(!idle && matches!(messages.last().map(|m| &**m), Some(Message::User(_)))), 0);
    for (count, message) in (1..).zip(messages.iter().rev()) {
        size += message.tokens();
        if size <= room && !matches!(**message, Message::Tool { .. }) {
            kept = count;
        }
    }
    kept
}

/// The first `count` messages as text, each with the tokens that summarising it frees.
fn transcript(state: &State, count: usize) -> Vec<(u64, String)> {
    let entry = |(at, message): (usize, &Rc<Message>)| {
        if let Some((skill, _)) = state.active.iter().find(|(_, (_, place))| *place == at) {
            return (0, format!("[the skill {skill} was activated]"));
        }
        let text = match &**message {
            Message::User(content) => format!("[user]\n{}", content.text),
            Message::Tool { content, .. } => format!("[tool result]\n{}", clip(&content.text, RESULT_BYTES)),
            Message::Assistant(reply) => {
                let calls = reply.calls().map(|call| {
                    format!("\n[calls {} {}]", call.name, clip(&json!(call.args).to_string(), RESULT_BYTES))
                });
                format!("[assistant]\n{}{}", reply.text(), calls.collect::<String>())
            }
        };
        (message.tokens(), text)
    };
    state.messages[..count].iter().enumerate().map(entry).collect()
}

/// The estimated size of the messages, which is what a gain is measured against.
fn history(state: &State) -> u64 {
    state.messages.iter().map(|message| message.tokens()).sum()
}
