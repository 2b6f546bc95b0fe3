//! Where the work in a repository stands.

use serde::Serialize;

use super::{GitFolders, Index, text};
use crate::files::Walk;

/// The index of about 5,000 files. Looking at more would be felt before each turn.
const MAX_INDEX: u64 = 512 << 10;
/// What git keeps in its folder while each operation is unfinished.
const OPERATIONS: [(&str, &str); 6] = [
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase"),
    ("MERGE_HEAD", "merge"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
    ("BISECT_LOG", "bisect"),
];

#[derive(Serialize)]
pub struct State {
    #[serde(skip_serializing_if = "Option::is_none")]
    branch: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    operation: Option<&'static str>,
    /// The tracked files that differ from the index, unless the repository is too large to look.
    #[serde(skip_serializing_if = "Option::is_none")]
    unstaged: Option<Vec<String>>,
}

/// The state of the repository which holds the walk's root, if one does.
pub fn state(walk: &Walk, lists_unstaged: bool) -> Option<State> {
    let work_tree = walk.work_tree()?;
    let git = GitFolders::of(work_tree)?;
    let head = text(&git.own.join("HEAD"))?;
    // A repository that keeps its references in a table has this name in HEAD.
    let branch = head.trim().strip_prefix("ref: refs/heads/").filter(|name| *name != ".invalid");
    let operation = OPERATIONS.iter().find(|(mark, _)| git.own.join(mark).exists()).map(|(_, name)| *name);

    let mut unstaged = None;
    if lists_unstaged
        && git.own.join("index").metadata().is_ok_and(|index| index.len() <= MAX_INDEX)
        && let Ok(index) = Index::read(&git)
        && let Some(changed) = index.changed(work_tree)
    {
        let changed = changed.into_iter().filter(|path| walk.admits_tracked(path));
        unstaged = Some(changed.map(|path| walk.name(&path)).collect());
    }
    Some(State { branch: branch.map(String::from), operation, unstaged })
}
