//! An outline of a folder, in a time that does not grow with what is below it.

use std::collections::VecDeque;
use std::fs::DirEntry;
use std::path::Path;

use serde::Serialize;

use super::walk::has_odd_ignore_file;
use super::{Walk, is_output};

/// How many more entries than there is room for are read from one folder. Some of them may be ignored.
const SLACK: usize = 200;

#[derive(Serialize)]
pub struct Tree {
    /// Files, and with a slash at the end the folders whose entries are not listed.
    items: Vec<String>,
    /// Whether the top folder itself has more entries than these.
    cut: bool,
}

/// Opens folders level by level, each only if all its entries still fit in `limit`.
pub fn tree(walk: &Walk, limit: usize) -> Tree {
    let mut ignored = walk.builder().build_matchers().remove(0);
    let mut tree = Tree { items: Vec::new(), cut: false };
    let mut waiting = VecDeque::from([walk.root.clone()]);
    while let Some(folder) = waiting.pop_front() {
        let room = limit.saturating_sub(tree.items.len() + waiting.len());
        let listing = folder.read_dir().into_iter().flatten().flatten();
        let mut entries: Vec<_> = listing.take(room.saturating_add(SLACK)).collect();
        let has_unread = entries.len() == room.saturating_add(SLACK);
        let is_wanted = !is_hidden_or_output(&folder, &entries);
        // The matcher of the top folder already does without odd files.
        let is_safe = folder == walk.root || !has_odd_ignore_file(&folder);
        entries.retain(|entry| {
            let path = entry.path();
            let inside = path.strip_prefix(&walk.root).unwrap_or(&path);
            walk.admits(&path) && !(is_safe && ignored.matched(inside, is_folder(entry)).is_ignore())
        });
        let fits = !has_unread && entries.len() <= room;
        if folder == walk.root {
            tree.cut = !fits;
        } else if !fits || !is_wanted || !is_safe || entries.is_empty() {
            tree.items.push(walk.name(&folder) + "/");
            continue;
        }
        entries.sort_by_cached_key(|entry| (!is_folder(entry), entry.file_name()));
        for entry in entries.iter().take(room) {
            if is_folder(entry) {
                waiting.push_back(entry.path());
            } else {
                tree.items.push(walk.name(&entry.path()));
            }
        }
    }
    tree.items.sort();
    tree
}

fn is_hidden_or_output(folder: &Path, entries: &[DirEntry]) -> bool {
    let names: Vec<_> = entries.iter().map(DirEntry::file_name).collect();
    folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
        || is_output(folder, names.iter().map(|name| name.as_os_str()))
}

fn is_folder(entry: &DirEntry) -> bool {
    entry.file_type().is_ok_and(|kind| kind.is_dir())
}
