//! Decides on what terms a tool's commands run, and what the user has to be asked for that.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;

use super::concern::{Concern, Subjects, Surroundings};
use super::consent::{Asker, Decision};
use super::git::GitCommand;
use super::grant::{Grant, takes_orders_from_input};
use super::harmless::{only_writes_work_files, significant};
use super::judge::Gate;
use super::rule::Action;
use crate::error::{Context, Error, Refusal, Result, fail};
use crate::files::Glob;
use crate::process::sandbox::{Access, Confinement, GitUse, Request};
use crate::session::Mode;

pub const UNCLEAR: &str = "what the command runs cannot be told from its text";

/// How a call's commands run.
pub struct Terms {
    pub confinement: Confinement,
    /// Whether they change the workspace unasked. They then run only with a snapshot behind them.
    pub is_free: bool,
    /// The same, and they can reach nothing that the snapshot lacks.
    pub is_undoable: bool,
    /// What the user's rules ask about, and nobody has been asked about. It stays read-only.
    pub guarded: Vec<Glob>,
    pub changes_git: bool,
    /// Paths that they name, and that the sandbox does not show.
    pub concealed: Vec<PathBuf>,
}

impl Gate {
    pub(super) async fn settle_terms(
        &self,
        call: &mut Subjects<'_>,
        around: &Surroundings<'_>,
        asker: Asker<'_>,
    ) -> Result<()> {
        let asked = match call.tool.declared().effects.access.as_ref().map(|argument| &call.args[argument]) {
            None => Some(Access::Full),
            Some(Value::Null) => None,
            Some(access) => Some(Access::deserialize(access).context("access")?),
        };
        self.prepare(around.owner, around.library);
        let grants = self.consent.known_grants(asker).await;
        let named = call.named_paths(around.folders);
        let mut request = Request {
            session: around.owner.map(|session| session.name.clone()),
            git: call.git_use(around.folders),
            unlocked: call.unlock_secrets(&named, asked, &grants, around)?,
            ..Request::default()
        };
        // What the command gets where it cannot be let loose.
        let cautious = match asked {
            Some(access) => access,
            None if around.mode == Mode::Plan => Access::Read,
            None if request.git == GitUse::Changes && around.owner.is_some() => {
                self.standing_access(call, &grants).max(Access::Write)
            }
            None => self.standing_access(call, &grants),
        };

        let may_be_free = around.mode == Mode::Auto && around.owner.is_some() && asked != Some(Access::Read);
        let mut free = None;
        if may_be_free && cautious < Access::Full {
            free = self.free_confinement(call, &request, around, asker).await?;
        }
        let is_free = free.is_some();
        let (confinement, why) = match free {
            Some(confinement) => (confinement, String::new()),
            None => {
                request.access = cautious;
                self.cautious_confinement(&request, asked, around).await?
            }
        };
        match confinement.access {
            Access::Read => {}
            Access::Write if is_free && request.git < GitUse::Changes => {}
            access => call.raise_for_commands(access, if is_free { None } else { Some(&why) }, around),
        }
        let is_concealed = |path: &&PathBuf| {
            !path.starts_with("/dev") && path.exists() && confinement.conceals(&around.folders.resolve(path))
        };
        let concealed = named.iter().filter(is_concealed).cloned().collect();
        call.paths.extend(named);
        let guarded = match confinement.access {
            Access::Write => self.unasked_guards(call, is_free),
            _ => Vec::new(),
        };
        call.terms = Some(Terms {
            confinement,
            is_free,
            is_undoable: is_free && self.sandbox.settings().write.is_empty(),
            guarded,
            changes_git: request.git == GitUse::Changes,
            concealed,
        });
        Ok(())
    }

    /// Consent to a command covers the paths of ask rules, but never those of block rules.
    fn unasked_guards(&self, call: &Subjects, is_free: bool) -> Vec<Glob> {
        let rules = self.rules_for(call);
        let guards =
            rules.iter().filter(|rule| rule.action == Action::Block || is_free && rule.action == Action::Ask);
        guards
            .filter(|rule| !rule.paths().is_empty() && !rule.catches(call, &self.folders))
            .flat_map(|rule| rule.paths())
            .cloned()
            .collect()
    }

    /// The most access that rules and kept answers give to every part of the commands.
    fn standing_access(&self, call: &Subjects, grants: &[Grant]) -> Access {
        let rules = self.rules_for(call);
        let is_allowed = |words: &Vec<String>, access| {
            let needed = Grant::Command { words: words.clone(), access };
            let mut allowing = rules.iter().filter(|rule| rule.action == Action::Allow);
            grants.iter().any(|grant| grant.covers(&needed))
                || allowing.any(|rule| rule.gives_at_once(call, &needed, &self.folders))
        };
        let gets = |access: &Access| {
            call.scripts.iter().all(|script| {
                let commands = significant(script, *access, &self.folders);
                script.is_plain()
                    && commands
                        .iter()
                        .all(|words| is_allowed(words, *access) && !takes_orders_from_input(words, script))
            })
        };
        [Access::Full, Access::Write].into_iter().find(gets).unwrap_or(Access::Read)
    }

    /// Write access with a snapshot behind it, if that is to be had.
    async fn free_confinement(
        &self,
        call: &Subjects<'_>,
        request: &Request,
        around: &Surroundings<'_>,
        asker: Asker<'_>,
    ) -> Result<Option<Confinement>> {
        if self.accepts_weaker.get() == Some(false) {
            return Ok(None);
        }
        let confine = async {
            let too_large = self.snapshots.take(self.sandbox.settings().blocked.clone()).await?;
            let request = Request { access: Access::Write, too_large, ..request.clone() };
            self.sandbox.confine(request, around.library.folders()).await
        };
        let confinement = match confine.await {
            Ok(confinement) => confinement,
            Err(error) => {
                self.events.warn_once(format!(
                    "commands ask before they change files, because no change could be taken back: {error}"
                ));
                return Ok(None);
            }
        };
        match confinement.weakness() {
            Some(weakness) if !self.is_weaker_accepted(call, weakness, asker).await? => Ok(None),
            _ => Ok(Some(confinement)),
        }
    }

    /// The user learns once what is weaker: from the question, or else from a warning.
    async fn is_weaker_accepted(
        &self,
        call: &Subjects<'_>,
        weakness: &str,
        asker: Asker<'_>,
    ) -> Result<bool> {
        if let Some(accepted) = self.accepts_weaker.get() {
            return Ok(accepted);
        }
        let mut question = call.follow_up();
        question.raise(weaker(weakness), Some(Grant::WeakerSandbox));
        let decision = self.judge(&mut question, asker).await;
        if matches!(decision, Ok(Some(Decision::Yes)) | Err(Error::Refused(Refusal::Unattended, _))) {
            self.events.warn_once(weaker(weakness));
        }
        let accepted = match decision {
            Err(Error::Refused(..)) => false,
            other => other.map(|_| true)?,
        };
        self.accepts_weaker.set(Some(accepted));
        Ok(accepted)
    }

    /// Also gives the reason to ask, unless it only reads.
    async fn cautious_confinement(
        &self,
        request: &Request,
        asked: Option<Access>,
        around: &Surroundings<'_>,
    ) -> Result<(Confinement, String)> {
        let confine =
            |access| self.sandbox.confine(Request { access, ..request.clone() }, around.library.folders());
        let error = match confine(request.access).await {
            Ok(full) if request.access == Access::Full => {
                return Ok((full, "it runs without the sandbox".into()));
            }
            Ok(confinement) => {
                if let Some(weakness) = confinement.weakness().filter(|_| request.access == Access::Write) {
                    self.events.warn_once(weaker(weakness));
                }
                return Ok((confinement, "it can change the workspace".into()));
            }
            Err(error) => error,
        };
        if request.access == Access::Write
            && let Ok(reading) = confine(Access::Read).await
        {
            if asked.is_some() {
                fail!(
                    "there is no write sandbox here: {error}. If it has to write, call again with access \"full\""
                );
            }
            return Ok((reading, String::new()));
        }
        Ok((self.sandbox.unconfined(), format!("it runs without the sandbox: {error}")))
    }
}

fn weaker(weakness: &str) -> String {
    format!("the sandbox is weaker here: {weakness}; `selkie doctor` says more")
}

impl Subjects<'_> {
    fn git_use(&self, folders: &crate::folders::Folders) -> GitUse {
        let mut unlocked = self.tool.declared().effects.unlocks.values(self.args);
        if unlocked.any(|path| folders.absolute(path).ends_with(".git")) {
            return GitUse::Changes;
        }
        self.all_commands()
            .filter_map(|words| GitCommand::of(words))
            .map(|git| git.git_use())
            .max()
            .unwrap_or_default()
    }

    /// Without a `why`, the commands are free but for what they can do to git's folder.
    fn raise_for_commands(&mut self, access: Access, why: Option<&str>, around: &Surroundings) {
        const GIT: &str = "it changes git's index, branches or history, which a rewind does not take back";
        let mut concerns = Vec::new();
        for script in &self.scripts {
            let once = Concern { reason: why.unwrap_or(GIT).into(), needs: None, offers: None };
            for words in significant(script, access, around.folders) {
                let is_everyday = why.is_none() && GitCommand::of(words).is_some_and(|git| git.is_everyday());
                let needs = Grant::Command { words: words.clone(), access };
                let reason = match GitCommand::of(words) {
                    None if why.is_none() => format!("`{}` runs while git's folder can be changed", words[0]),
                    _ => once.reason.clone(),
                };
                concerns.push(Concern {
                    reason,
                    needs: if takes_orders_from_input(words, script) { None } else { Some(needs) },
                    offers: if is_everyday { Some(Grant::Git) } else { None },
                });
            }
            let redirects_freely = why.is_none() && only_writes_work_files(script, around.folders);
            if script.unclear {
                concerns.push(Concern { reason: UNCLEAR.into(), ..once });
            } else if !script.is_plain() && !redirects_freely {
                concerns.push(once);
            }
        }
        self.concerns.extend(concerns);
    }
}
