//! What many changes add up to, path by path.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::journal::{Author, Noted};
use super::state::State;

pub struct Net {
    /// What was there before the session changed it.
    pub original: State,
    /// What a rewind goes back to: the original, or what the user made of it between two turns.
    pub before: State,
    pub after: State,
    /// The states from `before` to `after`. A file in one of them holds nobody's later work.
    pub passed: Vec<State>,
    /// What something else made of it in the middle of a turn, such as a formatter.
    pub interim: Vec<State>,
    turn: u64,
}

pub fn net<'a>(changes: impl IntoIterator<Item = &'a Noted>, author: Author) -> BTreeMap<PathBuf, Net> {
    let mut all: BTreeMap<PathBuf, Net> = BTreeMap::new();
    for Noted { turn, change, .. } in changes.into_iter().filter(|noted| noted.by == author) {
        let (before, after) = (change.before, change.after);
        let net = all.entry(change.path.clone()).or_insert_with(|| Net {
            original: before,
            before,
            after,
            passed: vec![before],
            interim: Vec::new(),
            turn: *turn,
        });
        if !net.passed.contains(&before) {
            if net.turn == *turn {
                net.interim.push(before);
            } else {
                (net.before, net.passed, net.interim) = (before, Vec::new(), Vec::new());
            }
            net.passed.push(before);
        }
        net.passed.push(after);
        (net.after, net.turn) = (after, *turn);
    }
    all.retain(|_, net| net.original != net.after || net.before != net.after);
    all
}

/// Whether a link stands where one of the folders above `path` was. What lies beyond it is another place.
pub fn is_behind_link(path: &Path) -> bool {
    path.ancestors().skip(1).any(Path::is_symlink)
}
