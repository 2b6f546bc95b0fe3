//! The gate: the one place where a tool call is allowed, asked about or refused.

mod concern;
mod grant;
mod question;
mod rule;
pub mod shell;

use std::cell::RefCell;
use std::collections::HashMap;

use crate::capability::Severity;
use crate::error::Result;
use crate::files::Glob;
use crate::folders::Folders;
use crate::process::sandbox::Confinement;
use crate::store::Store;
use concern::Concern;
pub use concern::{Subjects, Surroundings};
pub use grant::Grant;
pub use question::{Answer, Approval, NOBODY, Question, kept_key};
pub use rule::{Action, Rule};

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

impl Gate {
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
}

fn unique<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    items.into_iter().fold(Vec::new(), |mut seen, item| {
        if !seen.contains(&item) {
            seen.push(item);
        }
        seen
    })
}
