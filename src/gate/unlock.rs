//! The secrets that a command names or asks for.

use std::path::{Path, PathBuf};

use super::concern::{Subjects, Surroundings, unique};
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
        let mut named = Vec::new();
        for script in &self.scripts {
            let starts = script.folders(folders);
            let last = &starts[script.commands.len()];
            let commands =
                script.commands.iter().zip(&starts).chain(script.wrapped.iter().map(|words| (words, last)));
            for (words, start) in commands.filter(|(words, _)| words[0] != "echo" && words[0] != "printf") {
                named.extend(words[1..].iter().filter_map(|word| path_in(word, start, folders)));
            }
            named.extend(script.files.iter().filter_map(|file| path_in(file, last, folders)));
        }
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
        Surroundings { folders, sandbox, .. }: &Surroundings,
    ) -> Result<Vec<Unlocked>> {
        let requested = self.requested_secrets(grants, folders)?;
        let mut unlocked = Vec::new();
        for given in
            named.iter().filter(|path| path.exists() && folders.is_secret(path) && !sandbox.has_made(path))
        {
            let path = folders.resolve(given);
            let write = asked.map_or_else(|| self.plainly_changes(given), |access| access > Access::Read);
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

    /// Whether a command redirects to a file of this name, or names one to a program that changes files.
    fn plainly_changes(&self, secret: &Path) -> bool {
        let is_it = |word: &String| Path::new(word).file_name() == secret.file_name();
        let changes = |words: &Vec<String>| match words[0].as_str() {
            "rm" | "mv" | "tee" | "chmod" => words.iter().any(is_it),
            "sed" => words.iter().any(|word| word.starts_with("-i")) && words.iter().any(is_it),
            "cp" => words.last().is_some_and(is_it),
            _ => false,
        };
        self.scripts.iter().flat_map(|script| &script.written).any(is_it) || self.all_commands().any(changes)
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
    fn grants_to_unlock(&self, path: &Path, folders: &Folders) -> Vec<Option<Grant>> {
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

/// The path that a word ends in, as in `--env-file=.env`.
fn path_in(word: &str, start: &Path, folders: &Folders) -> Option<PathBuf> {
    if word.starts_with("--exclude") || word.starts_with("--ignore") {
        return None;
    }
    let name = word.rsplit(['=', ':', '@']).next().filter(|name| name.len() < MAX_PATH)?;
    let name = name.replacen("${HOME}", "~", 1).replacen("$HOME", "~", 1);
    Some(if name.starts_with('~') { folders.absolute(name) } else { start.join(name) })
}
