//! Asks for the consent that a call needs, and keeps lasting answers.

use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use serde::Serialize;
use serde_json::Value;

use super::{Gate, Grant, Subjects, unique};
use crate::error::Result;
use crate::folders::Folders;
use crate::store::{self, Store};

pub const NOBODY: &str = "That needs the user's approval, and nobody is there to ask";

/// Who answers the gate's questions.
#[derive(Clone, Default)]
pub enum Approval {
    /// Nobody is there, so the answer is no.
    #[default]
    Nobody,
    /// Every answer is yes. What is blocked stays blocked.
    Yes,
    /// This function does. It gets one question at a time.
    Ask(Rc<dyn Fn(Question) -> LocalBoxFuture<'static, Answer>>),
}

/// A call that needs consent.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Question {
    /// The session that it comes from, if any.
    pub session: Option<String>,
    /// The call's id, as in its events.
    pub call_id: String,
    /// The tool's name.
    pub tool: String,
    /// Its arguments.
    pub args: Value,
    /// The command, the diff or whatever else shows what it would do.
    pub preview: String,
    /// Why it is asked about.
    pub reasons: Vec<String>,
    /// What a lasting answer would allow. If this is empty, a yes counts once.
    pub keeps: Vec<String>,
}

/// The answer to a [`Question`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Answer {
    /// Yes, this time.
    Once,
    /// Yes, for this session.
    Session,
    /// Yes, always in this project.
    Always,
    /// No, perhaps with a reason for the model.
    No(Option<String>),
}

/// Where a project's kept answers are in the store. Nothing in the project itself is consulted.
pub fn kept_key(folders: &Folders) -> String {
    store::key("answers", &folders.repository.to_string_lossy())
}

impl Gate {
    /// Whether a question is waiting for its answer.
    pub fn is_asking(&self) -> bool {
        self.asking.try_lock().is_err()
    }

    /// The user is asked one thing at a time.
    pub async fn take_turn(&self) -> impl Drop {
        self.asking.lock().await
    }

    /// Returns the decision, and the refusal if it is one.
    pub(super) async fn ask(
        &self,
        call: &mut Subjects<'_>,
        approval: Approval,
        call_id: &str,
        session: Option<&str>,
        folders: &Folders,
        store: &Store,
    ) -> Result<(&'static str, Option<String>)> {
        // The answer to one question may settle the next, so they wait in line.
        let _turn = self.take_turn().await;
        let session = session.map(String::from);
        // Without the store the user is only asked more often.
        let mut grants: Vec<Grant> = store.get(kept_key(folders)).await.ok().flatten().unwrap_or_default();
        grants.extend(self.given.borrow().get(&session).into_iter().flatten().cloned());
        call.concerns.retain(|concern| {
            !concern.needs.as_ref().is_some_and(|needs| grants.iter().any(|g| g.covers(needs)))
        });
        if call.concerns.is_empty() {
            return Ok(("kept", None));
        }
        let reasons = unique(call.concerns.iter().map(|concern| concern.reason.clone()));
        let Approval::Ask(ask) = approval else {
            let programs = call.concerns.iter().filter_map(|concern| match &concern.needs {
                Some(Grant::Command { words, .. }) => Some(format!(" `{}`", words[0])),
                _ => None,
            });
            let programs = Some(unique(programs).concat()).filter(|programs| !programs.is_empty());
            let why = reasons.join("; ")
                + &programs.map(|all| format!(" (not yet allowed:{all})")).unwrap_or_default();
            return Ok(("unattended", Some(format!("refused: {why}. {NOBODY}"))));
        };
        let needs: Option<Vec<_>> =
            call.concerns.iter().map(|c| c.needs.as_ref().map(Grant::widened)).collect();
        let keeps = unique(needs.unwrap_or_default());
        let question = Question {
            session: session.clone(),
            call_id: call_id.into(),
            tool: call.tool.name().into(),
            args: call.args.clone(),
            preview: preview(call).await,
            reasons,
            keeps: keeps.iter().map(Grant::to_string).collect(),
        };
        Ok(match ask(question).await {
            Answer::Once => ("once", None),
            Answer::Session => {
                self.given.borrow_mut().entry(session).or_default().extend(keeps);
                ("session", None)
            }
            Answer::Always => {
                let add = async |kept: Option<Vec<Grant>>| {
                    Ok(Some(unique(kept.into_iter().flatten().chain(keeps.clone()))))
                };
                store.update(kept_key(folders), add).await?;
                ("always", None)
            }
            Answer::No(None) => ("no", Some("the user refused this call".into())),
            Answer::No(Some(reason)) => ("no", Some(format!("the user refused this call: {reason}"))),
        })
    }
}

async fn preview(call: &Subjects<'_>) -> String {
    let own = match &call.tool.preview {
        Some(preview) => preview(call.args.clone()).await.ok().flatten(),
        None => None,
    };
    let commands: Vec<_> = call.tool.declared.effects.commands.values(call.args).collect();
    own.unwrap_or_else(|| if commands.is_empty() { format!("{:#}", call.args) } else { commands.join("\n") })
}
