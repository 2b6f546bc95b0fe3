//! Has the model summarise a transcript.

use std::rc::Rc;

use super::models::{Audience, Models};
use super::prefix::same_model;
use super::scripting::ScriptingLink;
use crate::error::{Result, fail};
use crate::model::{Cause, Message, Prefix, Request, Usage};
use crate::session::Session;
use crate::text::clip;

const MIN_PIECE_BYTES: usize = 2000;

pub struct Summariser {
    pub models: Rc<Models>,
    pub scripting: ScriptingLink,
}

impl Summariser {
    /// A transcript that does not fit one request is folded in, piece by piece.
    pub async fn summarise(
        &self,
        session: &Session,
        mut entries: &[String],
        focus: Option<&str>,
        window: u64,
    ) -> Result<(String, Usage)> {
        let model = self.models.of(session).await?;
        let prefix = Prefix {
            model: model.id.clone(),
            api: model.provider.api,
            cache_key: "summary".into(),
            refused: same_model(session, &model).map(|own| own.refused.clone()).unwrap_or_default(),
            ..Prefix::default()
        };
        let (mut summary, mut usage, mut budget) = (String::new(), Usage::default(), window as usize * 3 / 2);
        while !entries.is_empty() {
            let (piece, taken) = next_piece(&summary, entries, budget);
            let size = piece.len().min(budget);
            let prompt = self.scripting.get()?.compaction_prompt(piece, focus.map(String::from)).await?;
            let messages = [Message::note(prompt).into()];
            let body = Request::default().body(&model, &prefix, &messages);
            let request =
                super::reuse::Request { session, model: &model, prefix: &prefix, messages: &messages };
            match self.models.send(request, body, Audience::Nobody).await? {
                Ok(reply) if reply.text().trim().is_empty() => fail!("the model's summary is empty"),
                Ok(reply) if reply.cut => {
                    fail!("the model's token limit cut its summary off; raise max_tokens")
                }
                Ok(reply) => {
                    (summary, entries) = (reply.text(), &entries[taken..]);
                    usage += reply.usage;
                }
                Err(failure) if matches!(failure.cause, Cause::Overflow(_)) && size > MIN_PIECE_BYTES => {
                    budget = size / 2;
                }
                Err(failure) => return Err(failure.into()),
            }
        }
        Ok((summary, usage))
    }
}

/// The summary so far with as many entries as fit `budget`, at least one, and how many those are.
fn next_piece(summary: &str, entries: &[String], budget: usize) -> (String, usize) {
    let mut piece = String::new();
    if !summary.is_empty() {
        piece = format!("[summary of what came before]\n{summary}\n\n");
    }
    let mut taken = 0;
    while entries.get(taken).is_some_and(|entry| taken == 0 || piece.len() + entry.len() <= budget) {
        piece.extend([&clip(&entries[taken], budget), "\n\n"]);
        taken += 1;
    }
    (piece, taken)
}
