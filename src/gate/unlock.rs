//! The secrets that a command names or asks for.

use std::path::PathBuf;

use super::concern::{Subjects, unique};
use super::grant::{Grant, prefix};
use super::harmless::significant;
use crate::error::{Result, fail};
use crate::folders::Folders;
use crate::process::sandbox::{Access, Unlocked};

/// A longer word is no path.
const MAX_PATH: usize = 4096;

impl Subjects<'_> {
    /// Each word of the commands that could be a path.
    pub(super) fn named_paths(&self, folders: &Folders) -> Vec<PathBuf> {
        let commands = self.all_commands().filter(|words| words[0] != "echo" && words[0] != "printf");
        let words = commands
            .flat_map(|words| &words[1..])
            .chain(self.scripts.iter().flat_map(|script| &script.files));
        let words = words.filter(|word| !word.starts_with("--exclude") && !word.starts_with("--ignore"));
        let names =
            words.flat_map(|word| word.rsplit(['=', ':', '@']).next()).filter(|name| name.len() < MAX_PATH);
        let names = names.map(|name| name.replacen("${HOME}", "~", 1).replacen("$HOME", "~", 1));
        let mut named: Vec<_> = names.map(|name| folders.absolute(name)).collect();
        named.sort();
        named.dedup();
        named
    }

    /// Raises a concern for each secret, and returns those that the commands are to see. They also get those that
    /// `grants` have given them before.
    pub(super) fn unlock_secrets(
        &mut self,
        named: &[PathBuf],
        asked: Option<Access>,
        grants: &[Grant],
        folders: &Folders,
    ) -> Result<Vec<Unlocked>> {
        let requested = self.requested_secrets(grants, folders)?;
        let mut unlocked = Vec::new();
        for given in named.iter().filter(|path| path.exists() && folders.is_secret(path)) {
            let path = folders.resolve(given);
            let is_redirected = self
                .scripts
                .iter()
                .flat_map(|script| &script.written)
                .any(|file| folders.absolute(file) == *given);
            let write = asked.map_or(is_redirected, |access| access > Access::Read);
            if requested.contains(&path) && !write {
                continue;
            }
            self.raise(
                format!("it names {}, a secret", folders.short(&path).display()),
                Some(Grant::Secret { path: path.clone(), write }),
            );
            if given.starts_with(&folders.workspace) {
                unlocked.push(Unlocked { path, may_write: write });
            }
        }
        for path in requested
            .into_iter()
            .filter(|path| !unlocked.iter().any(|named| named.path == *path))
            .collect::<Vec<_>>()
        {
            let reason = format!("it reads {}, which the sandbox hides", folders.short(&path).display());
            for needs in self.grants_to_unlock(&path, folders) {
                self.raise(reason.clone(), needs);
            }
            self.paths.push(path.clone());
            unlocked.push(Unlocked { path, may_write: false });
        }
        Ok(unlocked)
    }

    fn requested_secrets(&self, grants: &[Grant], folders: &Folders) -> Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        for given in self.tool.declared().effects.unlocks.values(self.args) {
            let path = folders.resolve(given);
            if folders.absolute(given).ends_with(".git") {
                continue;
            } else if !path.exists() {
                fail!("unlock: there is no {given}");
            } else if folders.workspace.starts_with(&path) || folders.home.starts_with(&path) {
                fail!("unlock: {given} is too much to unlock; name the files");
            }
            paths.push(path);
        }
        let is_granted = |needs: &Option<Grant>| {
            needs.as_ref().is_some_and(|needs| grants.iter().any(|grant| grant.covers(needs)))
        };
        for grant in grants {
            if let Grant::Unlock { path, .. } = grant
                && path.exists()
                && self.grants_to_unlock(path, folders).iter().all(is_granted)
            {
                paths.push(path.clone());
            }
        }
        Ok(unique(paths))
    }

    /// One for each command that would see it, and `None` for what can be allowed only once. Even `cat` counts here.
    fn grants_to_unlock(&self, path: &std::path::Path, folders: &Folders) -> Vec<Option<Grant>> {
        let mut needed = Vec::new();
        for script in &self.scripts {
            let commands = significant(script, Access::Full, folders).into_iter();
            needed.extend(
                commands.map(|words| Some(Grant::Unlock { path: path.into(), words: prefix(words) })),
            );
            if !script.is_plain() {
                needed.push(None);
            }
        }
        needed
    }
}
