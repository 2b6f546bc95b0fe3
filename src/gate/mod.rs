//! The gate: the one place where a tool call is allowed, asked about or refused.

mod concern;
mod grant;
mod rule;
pub mod shell;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use serde::Serialize;
use serde_json::Value;

use crate::capability::Severity;
use crate::error::Result;
use crate::files::Glob;
use crate::folders::Folders;
use crate::process::sandbox::Confinement;
use crate::store::{self, Store};
use concern::Concern;
pub use concern::{Subjects, Surroundings};
pub use grant::Grant;
pub use rule::{Action, Rule};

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

/// Proof that the gate let a call through. Nothing else can make one.
pub struct Cleared {
    pub confinement: Option<Confinement>,
    _sealed: (),
}

pub struct Verdict {
    /// The refusal is worded for the model.
    pub outcome: Result<Cleared, String>,
    /// For the log, unless there was nothing to decide.
    pub decision: Option<&'static str>,
    pub reasons: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Default)]
pub struct Gate {
    pub approval: RefCell<Approval>,
    pub rules: RefCell<Vec<Rule>>,
    /// Answers that hold for a session, by its name.
    given: RefCell<HashMap<Option<String>, Vec<Grant>>>,
    asking: tokio::sync::Mutex<()>,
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

    /// The paths that ask and block rules keep from `tool`.
    pub fn guarded_paths(&self, tool: &str) -> Vec<Glob> {
        let rules = self.rules.borrow();
        rules
            .iter()
            .filter(|rule| rule.action != Action::Allow)
            .flat_map(|rule| rule.paths_for(tool))
            .cloned()
            .collect()
    }

    /// The user is asked one thing at a time.
    pub async fn take_turn(&self) -> impl Drop {
        self.asking.lock().await
    }

    pub async fn judge(
        &self,
        mut call: Subjects<'_>,
        call_id: &str,
        session: Option<&str>,
        folders: &Folders,
        store: &Store,
    ) -> Result<Verdict> {
        let (blocks, warnings) = self.apply_rules(&mut call, folders);
        let reasons = if blocks.is_empty() {
            unique(call.concerns.iter().map(|c| c.reason.clone()))
        } else {
            blocks.clone()
        };
        let why = reasons.join("; ");
        let approval = self.approval.borrow().clone();
        let (decision, refusal) = match approval {
            _ if !blocks.is_empty() => {
                (Some("blocked"), Some(format!("blocked: {why}. Do not try it another way")))
            }
            _ if call.concerns.is_empty() => ((!warnings.is_empty()).then_some("warned"), None),
            Approval::Yes => (Some("yes"), None),
            approval => {
                let (decision, refusal) =
                    self.ask(&mut call, approval, call_id, session, folders, store).await?;
                (Some(decision), refusal)
            }
        };
        let outcome = refusal.map_or(Ok(Cleared { confinement: call.confinement, _sealed: () }), Err);
        Ok(Verdict { outcome, decision, reasons, warnings })
    }

    /// Lets allow rules lift the default concerns, adds those of ask rules and patterns, and returns the reasons
    /// to block and to warn. Nothing lifts what a rule has raised, so the strictest wins.
    fn apply_rules(&self, call: &mut Subjects, folders: &Folders) -> (Vec<String>, Vec<String>) {
        let rules = self.rules.borrow();
        let mut concerns = std::mem::take(&mut call.concerns);
        let allowing = || rules.iter().filter(|rule| rule.action == Action::Allow);
        concerns.retain(|concern| !allowing().any(|rule| rule.allows(call, concern.needs.as_ref(), folders)));
        let (mut blocks, mut warnings) = (Vec::new(), Vec::new());
        for rule in rules.iter().filter(|rule| rule.action != Action::Allow && rule.catches(call, folders)) {
            let reason = rule.reason.clone().unwrap_or_else(|| "a rule says so".into());
            match rule.action {
                Action::Block => blocks.push(reason),
                _ => concerns.push(Concern { reason, needs: None }),
            }
        }
        if call.scripts.iter().any(|script| script.multiplies) {
            blocks.push("it is a fork bomb".into());
        }
        if call.scripts.iter().any(|script| script.unclear) && rules.iter().any(Rule::guards_commands) {
            concerns.push(Concern { reason: concern::UNCLEAR.into(), needs: None });
        }
        for pattern in call.tool.declared.patterns.iter() {
            if call.texts().iter().any(|text| pattern.regex.matches(text)) {
                let (reason, capability) = (pattern.reason.clone(), call.tool.capability.clone());
                let keepable = Grant::Pattern { capability, pattern: pattern.regex.as_str().into() };
                match pattern.severity {
                    Severity::Block => blocks.push(reason),
                    Severity::Destructive => concerns.push(Concern { reason, needs: None }),
                    Severity::Confirm => concerns.push(Concern { reason, needs: Some(keepable) }),
                    Severity::Warn => warnings.push(reason),
                }
            }
        }
        call.concerns = concerns;
        (unique(blocks), warnings)
    }

    /// Returns the decision, and the refusal if it is one.
    async fn ask(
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

fn unique<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    items.into_iter().fold(Vec::new(), |mut seen, item| {
        if !seen.contains(&item) {
            seen.push(item);
        }
        seen
    })
}
