//! Git's part of a command's layout: its folders, and what it is to make of hidden files.

use std::path::{Path, PathBuf};

use super::layout::{Layout, Use};
use crate::files::git::{GitFolders, Index, Objects};
use crate::files::{self, mask};

/// What in a repository's folder decides which programs git runs, or belongs to another work tree.
const SETTINGS: [&str; 7] =
    ["hooks", "config", "config.worktree", "commondir", "gitdir", "modules", "worktrees"];
const MAX_SECRET: u64 = 16 << 20;

/// What a command does with git, from least to most.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum GitUse {
    #[default]
    None,
    Reads,
    Changes,
}

pub fn add_folders(layout: &mut Layout, work_tree: &Path, git_use: GitUse) {
    let may_change = git_use == GitUse::Changes && layout.is_writable(work_tree);
    layout.protect(&work_tree.join(".git"));
    let Some(GitFolders { own, common }) = GitFolders::of(work_tree) else { return };
    for folder in [&common, &own] {
        layout.set(folder, if may_change { Use::Pinned } else { Use::Read });
        if may_change {
            if *folder == common {
                // What exists can be made read-only, which is surer than refusing to create it.
                let _ = std::fs::create_dir(folder.join("hooks"));
            }
            SETTINGS.iter().for_each(|name| layout.protect(&folder.join(name)));
        }
    }
    for lender in lenders(&common) {
        layout.show(&lender);
    }
}

/// Whether a path in git's folder stays read-only even for a command that may change git.
pub fn is_setting(path: &Path, layout: &Layout) -> bool {
    let mut inside = path.iter().skip_while(|name| *name != ".git").skip(1);
    let is_named =
        inside.next().is_some_and(|name| ["hooks", "config", "config.lock"].iter().any(|own| name == *own));
    is_named || path.ancestors().any(|folder| folder.ends_with(".git") && layout.is_writable(folder))
}

/// The object folders of the repositories that a clone with `--shared` or `--reference` reads from.
fn lenders(repository: &Path) -> Vec<PathBuf> {
    let objects = repository.join("objects");
    let list = files::read(&objects.join("info/alternates"), 1 << 16).unwrap_or_default();
    let lenders = crate::text::lossy(&list)
        .lines()
        .filter_map(|line| objects.join(line).canonicalize().ok())
        .collect::<Vec<_>>();
    lenders.into_iter().filter(|lender| lender.ends_with("objects") && lender.join("pack").is_dir()).collect()
}

/// Git would take a hidden file for one that has been emptied, and commit that. So it gets the version that it has
/// already, and is told to ignore those that it does not track. Returns the values to mask in its output.
///
/// `hidden` are the secrets of this work tree and of no other.
pub fn add_secrets(layout: &mut Layout, work_tree: &Path, hidden: &[PathBuf]) -> Vec<(String, String)> {
    let Some(git) = GitFolders::of(work_tree).filter(|_| !hidden.is_empty()) else { return Vec::new() };
    let (Ok(index), Ok(objects)) = (Index::read(&git), Objects::open(&git)) else {
        // Git then fails on them, and commits nothing wrong.
        hidden.iter().filter(|path| path.is_file()).for_each(|path| layout.set(path, Use::Closed));
        return Vec::new();
    };
    let may_change = layout.is_writable(&git.own);
    let (mut values, mut ignored) = (Vec::new(), Vec::new());
    for inside in hidden.iter().filter_map(|path| path.strip_prefix(work_tree).ok()) {
        ignored.extend(ignore_pattern(inside));
        for tracked in index.below(inside).chain([inside]) {
            let (Some(version), path) = (index.version(tracked), work_tree.join(tracked)) else { continue };
            let Ok(committed) = objects.read(version) else {
                layout.set(path, Use::Closed);
                continue;
            };
            values.extend(mask::values_in(&committed));
            let is_same = files::read(&path, MAX_SECRET).is_ok_and(|now| now == committed);
            if !is_same {
                layout.set(path, Use::Copy(committed.into()));
            } else if may_change && tracked == inside {
                // A checkout may have to replace it, and it holds nothing that git does not.
                layout.uses.remove(&path);
                layout.open_secrets.push(path);
            } else {
                layout.set(path, Use::Read);
            }
        }
    }
    let exclude = git.common.join("info/exclude");
    if layout.is_writable(&exclude) && !exclude.exists() {
        let _ = files::write(&exclude, b"");
    }
    if let Ok(own) = files::read(&exclude, MAX_SECRET)
        && exclude.canonicalize().is_ok_and(|real| real == exclude)
    {
        layout.set(exclude, Use::Copy([own, ignored].concat().into()));
    }
    values
}

/// A line of its own that matches just this path.
fn ignore_pattern(path: &Path) -> Vec<u8> {
    let mut line = b"\n/".to_vec();
    for byte in path.as_os_str().as_encoded_bytes() {
        match byte {
            b'\n' => line.push(b'?'),
            b'*' | b'?' | b'[' | b'\\' | b' ' => line.extend([b'\\', *byte]),
            _ => line.push(*byte),
        }
    }
    line
}
