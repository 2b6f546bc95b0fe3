//! Gets the consent that a call needs, and keeps lasting answers.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use super::concern::{Concern, Subjects, unique};
use super::grant::Grant;
use super::line::Line;
use super::question::{Answer, Approval, Question};
use crate::error::{Error, Refusal, Result};
use crate::folders::Folders;
use crate::session::Session;
use crate::store::{self, Store};
use crate::system::System;

/// The call that a question is about.
#[derive(Clone, Copy)]
pub struct Asker<'a> {
    pub call_id: &'a str,
    pub session: Option<&'a Session>,
}

/// How a call that did not simply run was decided. The log has the variant's name.
#[derive(strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Decision {
    /// It ran, with a pattern's warning.
    Warned,
    /// Every answer is yes.
    Yes,
    /// Earlier answers covered it.
    Kept,
    Once,
    Session,
    Always,
    Blocked(String),
    Unattended(String),
    No(Option<String>),
}

pub struct Consent {
    pub approval: RefCell<Approval>,
    pub line: Line,
    /// Answers that hold for a session, by its name.
    given: RefCell<HashMap<Option<String>, Vec<Grant>>>,
    /// The kept answers as they were last read. Opening the store takes longer than a quick command does.
    kept: RefCell<Option<Vec<Grant>>>,
    store: Rc<Store>,
    kept_key: String,
}

/// Where a project's kept answers are in the store. Nothing in the project itself is consulted.
pub fn kept_key(folders: &Folders) -> String {
    store::key("answers", &folders.repository.to_string_lossy())
}

impl Decision {
    /// The error for the caller, unless the call may run.
    pub fn refusal(&self) -> Option<Error> {
        Some(match self {
            Self::Blocked(why) => {
                Refusal::Blocked.because(format!("blocked: {why}. Do not try it another way"))
            }
            Self::Unattended(why) => Refusal::Unattended.because(format!(
                "refused: {why}. That needs the user's approval, and nobody is there to ask"
            )),
            Self::No(None) => Refusal::Denied.because("the user refused this call"),
            Self::No(Some(why)) => Refusal::Denied.because(format!("the user refused this call: {why}")),
            _ => return None,
        })
    }
}

impl Consent {
    pub fn new(system: &System, approval: Approval) -> Self {
        Self {
            approval: approval.into(),
            line: Line::new(system.executor.clone()),
            given: RefCell::default(),
            kept: RefCell::default(),
            store: system.store.clone(),
            kept_key: kept_key(&system.folders),
        }
    }

    pub(super) async fn decide(&self, call: &mut Subjects<'_>, asker: Asker<'_>) -> Result<Decision> {
        let approval = self.approval.borrow().clone();
        if matches!(approval, Approval::Yes) {
            return Ok(Decision::Yes);
        }
        let session = asker.session.map(|session| session.name.clone());
        if self.is_settled(call, &session).await {
            return Ok(Decision::Kept);
        }
        let keeps = keepable(call);
        if let Some(answer) = call.answer.take().filter(|_| !keeps.is_empty()) {
            return self.keep(answer, keeps, session).await;
        }
        let Approval::Ask(ask) = approval else { return Ok(Decision::Unattended(unattended_reason(call))) };
        // This may start a plugin, whose `init` may have a question of its own, so it comes before the line.
        let preview = preview(call).await;
        let question = async {
            // The answer to an earlier question in the line may have settled this one.
            if self.is_settled(call, &session).await {
                return Ok(Decision::Kept);
            }
            let keeps = keepable(call);
            let question = Question {
                session: session.clone(),
                call_id: asker.call_id.into(),
                tool: call.name().into(),
                args: call.args.clone(),
                preview,
                reasons: call.reasons(),
                keeps: keeps.iter().map(Grant::to_string).collect(),
            };
            self.keep(ask(question).await, keeps, session).await
        };
        self.line.in_turn(question).await
    }

    /// For choosing what a command gets at its first try. It may be out of date, and the call is still judged.
    pub(super) async fn known_grants(&self, asker: Asker<'_>) -> Vec<Grant> {
        self.grants(&asker.session.map(|session| session.name.clone())).await
    }

    async fn grants(&self, session: &Option<String>) -> Vec<Grant> {
        let known = self.kept.borrow().clone();
        let mut grants = match known {
            Some(kept) => kept,
            // Without the store the user is only asked more often.
            None => self.store.get(self.kept_key.clone()).await.ok().flatten().unwrap_or_default(),
        };
        self.kept.replace(Some(grants.clone()));
        grants.extend(self.given.borrow().get(session).into_iter().flatten().cloned());
        grants
    }

    /// Drops the concerns that earlier answers cover, and says whether that leaves none.
    async fn is_settled(&self, call: &mut Subjects<'_>, session: &Option<String>) -> bool {
        self.kept.take();
        let grants = self.grants(session).await;
        let is_granted = |needed: &Grant| grants.iter().any(|grant| grant.covers(needed));
        call.concerns.retain(|concern| !concern.needs.as_ref().is_some_and(is_granted));
        call.concerns.is_empty()
    }

    async fn keep(&self, answer: Answer, keeps: Vec<Grant>, session: Option<String>) -> Result<Decision> {
        // A project asks about the weaker sandbox only once.
        let is_for_project = keeps == [Grant::WeakerSandbox] && !matches!(answer, Answer::No(_));
        Ok(match if is_for_project { Answer::Always } else { answer } {
            Answer::Once => Decision::Once,
            Answer::Session => {
                self.given.borrow_mut().entry(session).or_default().extend(keeps);
                Decision::Session
            }
            Answer::Always => {
                let add = async |kept: Option<Vec<Grant>>| {
                    Ok(Some(unique([kept.unwrap_or_default(), keeps.clone()].concat())))
                };
                self.store.update(self.kept_key.clone(), add).await?;
                self.kept.take();
                Decision::Always
            }
            Answer::No(reason) => Decision::No(reason),
        })
    }
}

/// What a lasting answer would allow: nothing, if any concern can be settled only once.
fn keepable(call: &Subjects) -> Vec<Grant> {
    let offer = |concern: &Concern| {
        concern.needs.as_ref().map(|needs| concern.offers.clone().unwrap_or_else(|| needs.widened()))
    };
    let needs: Option<Vec<_>> = call.concerns.iter().map(offer).collect();
    unique(needs.unwrap_or_default())
}

fn unattended_reason(call: &Subjects) -> String {
    let programs = unique(call.concerns.iter().filter_map(|concern| match &concern.needs {
        Some(Grant::Command { words, .. }) => Some(format!("`{}`", words[0])),
        _ => None,
    }));
    let reasons = call.reasons().join("; ");
    if programs.is_empty() { reasons } else { format!("{reasons} (not yet allowed: {})", programs.join(" ")) }
}

async fn preview(call: &Subjects<'_>) -> String {
    if let Some(own) = call.tool.preview(call.args).await {
        return own;
    }
    let commands: Vec<_> = call.tool.declared().effects.commands.values(call.args).collect();
    if commands.is_empty() { format!("{:#}", call.args) } else { commands.join("\n") }
}
