//! Judges a call by the rules, the tool's patterns and the user's consent, and logs the decision.

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use serde_json::Value;

use super::command::{Terms, UNCLEAR};
use super::concern::{Concern, Guarded, Subjects, Surroundings, is_secret, unique};
use super::consent::{Asker, Consent, Decision};
use super::grant::Grant;
use super::hosts::SecondHosts;
use super::question::Approval;
use super::rule::{Action, Rule};
use crate::declaration::Severity;
use crate::error::Result;
use crate::event::Events;
use crate::files::Glob;
use crate::folders::Folders;
use crate::process::sandbox::Sandbox;
use crate::session::{Mode, ModeChoice, Record, Session, TurnToken};
use crate::skill::Library;
use crate::snapshot::Snapshots;
use crate::system::System;

/// A tool and the very arguments that the gate let through. Nothing else can make or change one.
pub struct Cleared<T> {
    tool: Rc<T>,
    args: Value,
    terms: Option<Terms>,
    judged: Vec<(PathBuf, PathBuf)>,
}

pub struct Gate {
    pub consent: Consent,
    pub rules: RefCell<Vec<Rc<Rule>>>,
    /// Rules that end with one turn of one session.
    turn_rules: RefCell<Vec<(TurnToken, Rc<Rule>)>>,
    /// The mode of calls outside a session, and of sessions that have none of their own.
    pub mode: Rc<ModeChoice>,
    /// What the user has said about the weaker sandbox.
    pub(super) accepts_weaker: Cell<Option<bool>>,
    is_prepared: Cell<bool>,
    pub(super) second_hosts: RefCell<SecondHosts>,
    pub(super) folders: Arc<Folders>,
    pub(super) sandbox: Rc<Sandbox>,
    pub(super) snapshots: Rc<Snapshots>,
    pub(super) events: Rc<Events>,
}

/// The reasons that rules and patterns give.
#[derive(Default)]
struct Findings {
    blocks: Vec<String>,
    warnings: Vec<String>,
}

impl<T> Cleared<T> {
    pub fn tool(&self) -> &T {
        &self.tool
    }

    pub fn args(&self) -> &Value {
        &self.args
    }

    /// Where one of its paths led when the gate looked.
    pub fn judged(&self, named: &Path) -> Option<&Path> {
        self.judged.iter().find(|(given, _)| given == named).map(|(_, real)| &**real)
    }

    /// The terms on which its commands run.
    pub fn terms(&self) -> Option<&Terms> {
        self.terms.as_ref()
    }
}

impl Gate {
    pub fn new(system: &System, approval: Approval, named_mode: Option<Mode>) -> Self {
        Self {
            // What init.lua sets goes into the fallback.
            mode: ModeChoice { own: named_mode.into(), fallback: Rc::<ModeChoice>::default().into() }.into(),
            accepts_weaker: Cell::default(),
            is_prepared: Cell::default(),
            second_hosts: RefCell::default(),
            snapshots: system.snapshots.clone(),
            consent: Consent::new(system, approval),
            rules: RefCell::default(),
            turn_rules: RefCell::default(),
            folders: system.folders.clone(),
            sandbox: system.sandbox.clone(),
            events: system.events.clone(),
        }
    }

    /// Starts in the background on what makes a first command slow.
    pub fn prepare(&self, session: Option<&Session>, library: &Library) {
        if self.is_prepared.replace(true) {
            return;
        }
        self.sandbox.prepare(library.folders());
        if session.is_some_and(|session| session.mode.get() == Mode::Auto) {
            self.snapshots.prepare(self.sandbox.settings().blocked.clone());
        }
    }

    pub fn mode_of(&self, session: Option<&Session>) -> Mode {
        session.map_or(&self.mode, |session| &session.mode).get()
    }

    /// Adds a rule for the session's running turn, or else for its next.
    pub fn add_turn_rule(&self, session: &Session, rule: Rc<Rule>) {
        let mut rules = self.turn_rules.borrow_mut();
        rules.retain(|(turn, _)| !turn.has_ended());
        rules.push((session.turn_token(), rule));
    }

    pub fn remove_turn_rule(&self, rule: &Rc<Rule>) {
        self.turn_rules.borrow_mut().retain(|(_, other)| !Rc::ptr_eq(other, rule));
    }

    /// `owner` is the session that could take the call's changes back. `verdict` is what a hook has said of the call.
    pub async fn clear<T: Guarded>(
        &self,
        tool: Rc<T>,
        args: Value,
        library: &Library,
        asker: Asker<'_>,
        owner: Option<&Session>,
        verdict: Option<Rule>,
    ) -> Result<Cleared<T>> {
        let mut call = Subjects::new(&*tool, &args);
        call.rules.extend(verdict.map(Rc::new));
        for (turn, rule) in self.turn_rules.borrow().iter() {
            if asker.session.into_iter().chain(owner).any(|session| session.turn_token() == *turn) {
                call.rules.push(rule.clone());
            }
        }
        let around = Surroundings {
            folders: &self.folders,
            library,
            sandbox: &self.sandbox,
            mode: self.mode_of(asker.session),
            owner,
        };
        call.examine(&around)?;
        if !call.scripts.is_empty() {
            Box::pin(self.settle_terms(&mut call, &around, asker)).await?;
        }
        self.judge(&mut call, asker).await?;
        let Subjects { terms, judged, .. } = call;
        Ok(Cleared { tool, args, terms, judged })
    }

    /// The paths that ask and block rules keep from `tool`, less those whose rule is for `other` too.
    pub fn guarded_paths(&self, tool: &str, other: Option<&str>) -> Vec<Glob> {
        let rules = self.rules.borrow();
        let is_for_other = |rule: &Rule| other.is_some_and(|other| !rule.paths_for(other).is_empty());
        let guards = rules.iter().filter(|rule| rule.action != Action::Allow && !is_for_other(rule));
        guards.flat_map(|rule| rule.paths_for(tool)).cloned().collect()
    }

    /// Whether the file at `named`, which leads to `real`, is an ordinary one of the workspace that no rule guards.
    pub fn is_free_to_read(&self, named: &Path, real: &Path) -> bool {
        let (folders, named) = (&*self.folders, self.folders.absolute(named));
        let guards = |rule: &Rule| {
            rule.action != Action::Allow && rule.may_catch("read_file", [&named, real], folders)
        };
        real.starts_with(&folders.workspace)
            && !is_secret(&named, real, folders)
            && !self.rules.borrow().iter().any(|rule| guards(rule))
    }

    /// Whether the file at `named`, which leads to `real`, is a secret, or the path of an ask or block rule covers it.
    pub fn is_guarded(&self, named: &Path, real: &Path) -> bool {
        let (folders, named) = (&*self.folders, self.folders.absolute(named));
        let covers = |glob: &Glob| glob.covers(&named, folders) || glob.covers(real, folders);
        is_secret(&named, real, folders) || self.guarded_paths("read_file", None).iter().any(covers)
    }

    pub(super) fn rules_for(&self, call: &Subjects) -> Vec<Rc<Rule>> {
        [self.rules.borrow().as_slice(), &call.rules].concat()
    }

    /// Judges a call, or something that a running call has come upon. What simply runs has no decision.
    pub(super) async fn judge(&self, call: &mut Subjects<'_>, asker: Asker<'_>) -> Result<Option<Decision>> {
        let Findings { blocks, warnings } = self.apply_rules(call);
        let reasons = if blocks.is_empty() { call.reasons() } else { blocks.clone() };
        let decision = if !blocks.is_empty() {
            Decision::Blocked(blocks.join("; "))
        } else if !call.concerns.is_empty() {
            self.consent.decide(call, asker).await?
        } else if !warnings.is_empty() {
            Decision::Warned
        } else {
            return Ok(None);
        };
        for warning in &warnings {
            self.events.warn(format!("{}: {warning}", call.name()));
        }
        if let Some(session) = asker.session {
            session.record([Record::Decision {
                call_id: asker.call_id.into(),
                tool: call.name().into(),
                decision: decision.to_string(),
                reasons: [reasons, warnings].concat(),
            }])?;
            session.save().await?;
        }
        decision.refusal().map_or(Ok(Some(decision)), Err)
    }

    /// Lets allow rules lift the default concerns, and then adds those of ask rules and patterns. Nothing lifts
    /// what a rule has raised, so the strictest wins.
    fn apply_rules(&self, call: &mut Subjects) -> Findings {
        let (rules, folders) = (self.rules_for(call), &*self.folders);
        let mut concerns = std::mem::take(&mut call.concerns);
        let allowing = || rules.iter().filter(|rule| rule.action == Action::Allow);
        concerns.retain(|concern| !allowing().any(|rule| rule.allows(call, concern.needs.as_ref(), folders)));
        let mut found = Findings::default();
        for rule in rules.iter().filter(|rule| rule.action != Action::Allow && rule.catches(call, folders)) {
            let reason = rule.reason.clone().unwrap_or_else(|| "a rule says so".into());
            match rule.action {
                Action::Block => found.blocks.push(reason),
                _ => concerns.push(Concern { reason, needs: None, offers: None }),
            }
        }
        if call.scripts.iter().any(|script| script.multiplies) {
            found.blocks.push("it is a fork bomb".into());
        }
        if call.scripts.iter().any(|script| script.unclear) && rules.iter().any(|rule| rule.guards_commands())
        {
            concerns.push(Concern { reason: UNCLEAR.into(), needs: None, offers: None });
        }
        for pattern in call.tool.declared().patterns.iter().filter(|_| !call.is_follow_up) {
            if call.texts().iter().any(|text| pattern.regex.matches(text)) {
                let (reason, capability) = (pattern.reason.clone(), call.tool.capability().into());
                let keepable = Grant::Pattern { capability, pattern: pattern.regex.as_str().into() };
                match pattern.severity {
                    Severity::Block => found.blocks.push(reason),
                    Severity::Destructive => concerns.push(Concern { reason, needs: None, offers: None }),
                    Severity::Confirm => {
                        concerns.push(Concern { reason, needs: Some(keepable), offers: None })
                    }
                    Severity::Warn => found.warnings.push(reason),
                }
            }
        }
        call.concerns = concerns;
        Findings { blocks: unique(found.blocks), ..found }
    }
}
