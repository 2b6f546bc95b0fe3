//! The files that a search or a listing may see: those that `git grep --untracked` would, less secrets and what rules
//! guard.

use std::ffi::OsStr;
use std::fs::FileType;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ignore::{DirEntry, WalkBuilder, WalkState};

use super::Glob;
use super::git::{GitFolders, Index};
use super::secret::is_secret_by_name;
use crate::error::{Context, Result};
use crate::folders::Folders;

const MAX_IGNORE_FILE: u64 = 1 << 20;

/// The paths that the user's rules guard.
#[derive(Default)]
pub struct Guards {
    /// By rules for the running tool, which the gate has applied to its arguments.
    pub judged: Vec<Glob>,
    /// By rules for another tool, in whose place the search is made.
    pub unjudged: Vec<Glob>,
}

#[derive(Clone)]
pub struct Walk {
    pub folders: Arc<Folders>,
    /// A real path.
    pub root: PathBuf,
    named: PathBuf,
    guarded: Vec<Glob>,
    linked_secrets: Vec<PathBuf>,
    may_meet_private: bool,
}

impl Walk {
    /// `named` is what the caller calls `root`.
    pub fn new(folders: Arc<Folders>, named: &Path, root: PathBuf, guards: Guards) -> Result<Self> {
        root.metadata().at(named)?;
        let Guards { judged: mut guarded, unjudged } = guards;
        // The gate has seen a search that names a guarded place.
        guarded.retain(|glob| named == Path::new(".") || !glob.covers(&root, &folders));
        guarded.extend(unjudged);
        let mut linked_secrets = folders.linked_secrets(&root);
        linked_secrets.retain(|secret| *secret != root);
        let may_meet_private = folders.data.starts_with(&root)
            || folders.home.starts_with(&root)
            || root.starts_with(&folders.data);
        Ok(Self { named: named.into(), folders, root, guarded, linked_secrets, may_meet_private })
    }

    /// Whether an entry may be seen, if its folder may.
    pub fn admits(&self, path: &Path) -> bool {
        let is_hidden = path.ends_with(".git")
            || is_secret_by_name(path)
            || self.linked_secrets.iter().any(|secret| secret == path)
            || self.may_meet_private && self.folders.is_private(path)
            || self.guarded.iter().any(|glob| glob.covers(path, &self.folders));
        !is_hidden
    }

    /// The same for a path from git's index, which could be anything.
    pub fn admits_tracked(&self, path: &Path) -> bool {
        path.starts_with(&self.root)
            && !path.components().any(|part| part == Component::ParentDir)
            && path.ancestors().take_while(|above| *above != self.root).all(|above| self.admits(above))
    }

    /// Applies ignore files. Those above a repository, or above a folder that is in none, do not count.
    pub fn builder(&self) -> WalkBuilder {
        let is_in_repository = self.work_tree().is_some();
        let mut builder = WalkBuilder::new(&self.root);
        builder.hidden(false).ignore(false).require_git(is_in_repository).parents(is_in_repository);
        if self.root.ancestors().any(has_odd_ignore_file) {
            builder.git_ignore(false).git_exclude(false);
        }
        builder
    }

    /// Visits all that is not a folder, on all cores. Each thread gets a visitor of its own.
    pub fn visit<V: FnMut(&Path, FileType) + Send>(&self, visitor: impl Fn() -> V) {
        let work_tree = self.work_tree().filter(|_| self.root.is_dir());
        let index = work_tree.and_then(GitFolders::of).and_then(|git| Index::read(&git).ok());
        let work_tree = work_tree.unwrap_or(&self.root);
        let inside = self.root.strip_prefix(work_tree).unwrap_or(&self.root);
        // In git's order, which is that of their bytes.
        let mut tracked: Vec<&OsStr> =
            index.iter().flat_map(|index| index.below(inside)).map(Path::as_os_str).collect();
        tracked.dedup();
        let visited: Vec<_> = tracked.iter().map(|_| AtomicBool::new(false)).collect();

        let filter = self.clone();
        let admits = move |entry: &DirEntry| {
            let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
            filter.admits(entry.path()) && !(is_folder && has_odd_ignore_file(entry.path()))
        };
        self.builder().filter_entry(admits).build_parallel().run(|| {
            let (mut visit, tracked, visited) = (visitor(), &tracked, &visited);
            Box::new(move |entry| {
                if let Ok(entry) = entry
                    && let Some(kind) = entry.file_type().filter(|kind| !kind.is_dir())
                {
                    let name = entry.path().strip_prefix(work_tree).unwrap_or(entry.path());
                    if let Ok(at) = tracked.binary_search(&name.as_os_str()) {
                        visited[at].store(true, Ordering::Relaxed);
                    }
                    visit(entry.path(), kind);
                }
                WalkState::Continue
            })
        });

        // A tracked file counts even if an ignore pattern matches it.
        let mut visit = visitor();
        for (name, _) in tracked.iter().zip(&visited).filter(|(_, seen)| !seen.load(Ordering::Relaxed)) {
            let path = work_tree.join(name);
            if let Ok(file) = path.symlink_metadata()
                && self.admits_tracked(&path)
                && path.parent().is_some_and(|folder| self.folders.resolve(folder) == folder)
            {
                visit(&path, file.file_type());
            }
        }
    }

    pub fn work_tree(&self) -> Option<&Path> {
        crate::folders::repository_above(&self.root, &self.folders.home)
    }

    /// What results call a file.
    pub fn name(&self, path: &Path) -> String {
        let is_named_elsewhere = path == self.root && !path.starts_with(&self.folders.workspace);
        let name = if is_named_elsewhere { &self.named } else { self.folders.short(path) };
        name.to_string_lossy().into_owned()
    }
}

/// Whether reading the folder's ignore rules might never end. A cloned repository can link them to a pipe or a device.
pub fn has_odd_ignore_file(folder: &Path) -> bool {
    let is_odd = |name: &str| {
        folder.join(name).symlink_metadata().is_ok_and(|file| !file.is_file() || file.len() > MAX_IGNORE_FILE)
    };
    is_odd(".gitignore") || is_odd(".git/info/exclude")
}

/// The files at or below `root`, in order, with links followed.
pub fn files_below(root: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let walk = walkdir::WalkDir::new(root).follow_links(true).max_depth(12).sort_by_file_name().into_iter();
    walk.flatten().filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path)
}
