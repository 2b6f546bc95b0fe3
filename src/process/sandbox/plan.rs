//! Works out one command's layout.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::git::{self, GitUse};
use super::layout::{Layout, Use};
use super::policy::Policy;
use super::scan::Scan;
use super::{Access, Request, Settings, Unlocked};
use crate::files::mask::{Mask, values_in};
use crate::files::{self, Stamp, secret};
use crate::folders::Folders;

const MAX_MASKED_FILE: u64 = 1 << 20;
const SHARED_ABOVE: [&str; 6] =
    ["target", "node_modules", ".venv", "Cargo.lock", "package-lock.json", "uv.lock"];

pub struct Plan<'a> {
    pub folders: &'a Folders,
    pub settings: &'a Settings,
    pub policy: &'a Policy,
    pub scan: &'a Scan,
    pub request: &'a Request,
    /// The session's own folders.
    pub private: &'a [(PathBuf, Use)],
    /// Files that look like secrets, but that a sandboxed command made. They hold nothing that it could not see.
    pub made: &'a HashMap<PathBuf, Stamp>,
}

impl Plan<'_> {
    /// Also returns what to mask in the command's output.
    pub fn layout(&self) -> (Arc<Layout>, Mask) {
        let mut layout = self.policy.layout.clone();
        layout.uses.extend(self.private.iter().cloned());
        self.add_repository(&mut layout);

        let git_use = if self.request.access == Access::Read {
            self.request.git.min(GitUse::Reads)
        } else {
            self.request.git
        };
        // An inner work tree's folder may lie in what the outer one protects.
        let mut outer_first: Vec<_> = self.scan.work_trees().collect();
        outer_first.sort();
        outer_first.iter().for_each(|work_tree| git::add_folders(&mut layout, work_tree, git_use));
        layout.too_large.clone_from(&self.request.too_large);
        // A checkout has to change the project's skills too. Their code still waits for trust.
        let projects = self.policy.projects.iter().filter(|_| git_use < GitUse::Changes);
        for path in projects.chain(&self.policy.protected).chain(&self.request.too_large) {
            layout.protect(path);
        }

        let (hidden, mut values) = (self.hide_secrets(&mut layout), Vec::new());
        for work_tree in outer_first.iter().filter(|_| git_use > GitUse::None) {
            let is_its_own =
                |path: &&PathBuf| outer_first.iter().rfind(|tree| path.starts_with(tree)) == Some(work_tree);
            let own: Vec<_> = hidden.iter().filter(is_its_own).cloned().collect();
            values.extend(git::add_secrets(&mut layout, work_tree, &own));
        }
        for unlocked in &self.request.unlocked {
            values.extend(self.unlock(&mut layout, unlocked));
        }
        (layout.finish(), values.into_iter().collect())
    }

    /// Returns the values to mask. What is only out of sight, such as a library beside the project, keeps its own
    /// secrets hidden and has nothing masked.
    fn unlock(&self, layout: &mut Layout, Unlocked { path, may_write }: &Unlocked) -> Vec<(String, String)> {
        let is_secret = self.folders.is_secret(path)
            || self.folders.is_linked_secret(path)
            || layout.uses.get(path).is_some_and(Use::hides);
        if *may_write && path.parent().is_some_and(|folder| layout.is_writable(folder)) {
            layout.uses.remove(path);
        } else if !layout.shows(path) || is_secret {
            layout.set(path, Use::Read);
        }
        if is_secret {
            return values_below(path);
        }
        if !path.starts_with(&self.folders.repository) {
            match Scan::once(path.clone(), self.folders, self.settings) {
                Ok(scan) => layout.uses.extend(
                    scan.hidden(self.folders).into_iter().filter(|(secret, _)| secret.starts_with(path)),
                ),
                Err(_) => layout.set(path, Use::Empty),
            }
        }
        Vec::new()
    }

    fn add_repository(&self, layout: &mut Layout) {
        let Folders { repository, workspace, .. } = self.folders;
        if repository.parent().is_none() {
            let tops = repository.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
            for top in
                tops.filter(|top| !["/proc", "/dev", "/tmp", "/run"].iter().any(|own| top == Path::new(own)))
            {
                layout.show(&top);
            }
            return;
        }
        layout.set(repository, Use::Read);
        if self.request.access == Access::Write {
            // A checkout changes files all over the repository, and the snapshot covers them all.
            layout.set(if self.request.git == GitUse::Changes { repository } else { workspace }, Use::Write);
            // A member of a larger project shares its build folder, its packages and their list.
            for folder in self
                .folders
                .project()
                .into_iter()
                .filter(|folder| !layout.is_writable(folder))
                .collect::<Vec<_>>()
            {
                let shared = SHARED_ABOVE.iter().map(|name| folder.join(name));
                shared
                    .filter(|path| path.exists() && !path.is_symlink())
                    .for_each(|path| layout.set(path, Use::Write));
            }
            for folder in self.policy.writable.iter().filter(|folder| folder.exists()) {
                layout.set(folder, Use::Write);
            }
        }
    }

    /// Returns the files and folders that it hid.
    fn hide_secrets(&self, layout: &mut Layout) -> Vec<PathBuf> {
        let mut hidden = Vec::new();
        for (path, how) in self.scan.hidden(self.folders) {
            let is_made = self.made.get(&path).is_some_and(|stamp| Stamp::at(&path) == Some(*stamp));
            if is_made || self.request.unlocked.iter().any(|shown| shown.path == path) {
                layout.open_secrets.push(path);
                continue;
            } else if !layout.shows(&path) {
                continue;
            }
            // What is hidden by its place would be in the open after a rename.
            if how == Use::Empty || how == Use::Secret && !secret::is_secret_entry(&path) {
                layout.pin_above(&path);
            }
            if how == Use::Empty {
                let inside: Vec<_> = layout.below(&path).map(|(below, _)| below.clone()).collect();
                inside
                    .iter()
                    .filter(|below| !below.starts_with(self.folders.cache()))
                    .for_each(|below| _ = layout.uses.remove(below));
            }
            if how != Use::Closed {
                hidden.push(path.clone());
            }
            layout.set(path, how);
        }
        hidden
    }
}

/// The values in a secret, or in the files of a secret folder.
fn values_below(secret: &Path) -> Vec<(String, String)> {
    let files = walkdir::WalkDir::new(secret).into_iter().flatten();
    files
        .filter_map(|file| files::read(file.path(), MAX_MASKED_FILE).ok())
        .flat_map(|bytes| values_in(&bytes))
        .collect()
}
