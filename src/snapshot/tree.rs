//! Finds where a repository's files differ from its last snapshot. It reads no content.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::FileType;

use super::state::State;
use crate::error::{Result, fail};
use crate::files::git::{GitFolders, Index};
use crate::files::{Glob, Stamp, Watch, is_output};
use crate::folders::Folders;

const MAX_ENTRIES: usize = 1_000_000;

/// A path from the repository's root. Unlike a `PathBuf` it is compared byte by byte, which is much quicker.
pub type Key = OsString;

#[derive(Clone, Copy, PartialEq)]
pub struct Entry {
    pub state: State,
    /// While the file has this stamp, it has this state.
    pub stamp: Option<Stamp>,
    /// Whether its content is in git's objects and not in the content store.
    pub is_borrowed: bool,
}

/// What is on disk where the snapshot has something else.
#[derive(Clone, Copy)]
pub enum Found {
    State(State),
    /// A file or a link that has to be read.
    Content(Stamp),
}

pub struct Tree {
    pub root: PathBuf,
    pub known: BTreeMap<Key, Entry>,
    pub pending: BTreeMap<Key, Found>,
    /// Whether git may have dropped what was borrowed from it. Those entries then count as changed.
    pub doubts_borrowed: bool,
    pub is_too_large: bool,
    pub has_surveyed: bool,
    folders: Arc<Folders>,
    /// What the user's rules hide. Commands cannot reach it.
    blocked: Arc<Vec<Glob>>,
    watch: Watch,
    /// Whether the watch has seen all that has happened since the last walk of the whole tree.
    is_current: bool,
}

/// One pass over a part of the tree.
struct Walk<'a> {
    tree: &'a mut Tree,
    /// By work tree.
    indexes: HashMap<PathBuf, Option<Index>>,
    found: Vec<(Key, Found)>,
    must_restart: bool,
}

impl Tree {
    pub fn new(root: PathBuf, folders: Arc<Folders>) -> Self {
        Self {
            root,
            known: BTreeMap::new(),
            pending: BTreeMap::new(),
            doubts_borrowed: true,
            is_too_large: false,
            has_surveyed: false,
            folders,
            blocked: Arc::default(),
            watch: Watch::default(),
            is_current: false,
        }
    }

    pub fn leave_out(&mut self, blocked: Arc<Vec<Glob>>) {
        self.is_current &= blocked.len() == self.blocked.len();
        self.blocked = blocked;
    }

    /// Has the next survey look at everything.
    pub fn distrust_borrowed(&mut self) {
        (self.doubts_borrowed, self.is_current) = (true, false);
    }

    pub fn is_blocked(&self, path: &Path) -> bool {
        self.blocked.iter().any(|glob| glob.covers(path, &self.folders))
    }

    /// All names of these files.
    pub fn names_of(&self, inodes: &HashSet<u64>) -> Vec<PathBuf> {
        if inodes.is_empty() {
            return Vec::new();
        }
        let entries = self
            .known
            .iter()
            .filter(|(_, entry)| entry.stamp.is_some_and(|stamp| inodes.contains(&stamp.inode)));
        entries.map(|(key, _)| self.root.join(key)).collect()
    }

    /// Brings `pending` up to date. `also` are paths that may have changed although the watch reports nothing.
    pub fn survey(&mut self, also: Vec<PathBuf>) -> Result<()> {
        let mut changed = self.watch.changed().filter(|_| self.is_current);
        changed.iter_mut().for_each(|changed| changed.extend(also.iter().cloned()));
        (self.is_current, self.has_surveyed) = (false, true);
        let mut walk = Walk { tree: self, indexes: HashMap::new(), found: Vec::new(), must_restart: false };
        match changed {
            None => walk.compare(Path::new(""))?,
            Some(changed) => {
                let mut last: Option<&Path> = None;
                for path in &changed {
                    let Ok(key) = path.strip_prefix(&walk.tree.root) else { continue };
                    // In this order a folder comes right before what lies below it.
                    if !last.is_some_and(|last| key.starts_with(last)) && walk.tree.is_in_kept_folder(key) {
                        walk.compare(key)?;
                        last = Some(key);
                    }
                }
            }
        }
        self.is_current = true;
        Ok(())
    }

    fn is_in_kept_folder(&self, key: &Path) -> bool {
        let parent = key.parent().unwrap_or(key).as_os_str();
        parent.is_empty() || matches!(self.state_of(parent), Some(State::Folder(_)))
    }

    /// The latest that is known of it, unless it has to be read.
    fn state_of(&self, key: &OsStr) -> Option<State> {
        match self.pending.get(key) {
            Some(Found::State(state)) => Some(*state),
            Some(Found::Content(_)) => None,
            None => self.known.get(key).map(|entry| entry.state),
        }
    }

    fn has(&self, entry: &Entry, found: &Found) -> bool {
        match found {
            Found::State(state) => entry.state == *state,
            Found::Content(stamp) => {
                entry.stamp == Some(*stamp) && !(entry.is_borrowed && self.doubts_borrowed)
            }
        }
    }
}

impl Walk<'_> {
    /// Compares `key` and all below it with the snapshot.
    fn compare(&mut self, key: &Path) -> Result<()> {
        let path = self.tree.root.join(key);
        loop {
            self.found.clear();
            if let Some(stamp) = Stamp::at(&path) {
                self.visit(key.into(), stamp)?;
            }
            if !std::mem::take(&mut self.must_restart) {
                break;
            }
        }
        let (tree, mut found) = (&mut *self.tree, std::mem::take(&mut self.found));
        found.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        let outdated: Vec<_> = at_and_below(&tree.pending, key).map(|(key, _)| key.clone()).collect();
        outdated.iter().for_each(|key| _ = tree.pending.remove(key));

        let (mut known, mut differences) = (at_and_below(&tree.known, key).peekable(), Vec::new());
        let gone = |(key, _): (&Key, _)| (key.clone(), Found::State(State::Absent));
        for (key, found) in found {
            differences.extend(std::iter::from_fn(|| known.next_if(|(other, _)| **other < key)).map(gone));
            if !known.next_if(|(other, _)| **other == key).is_some_and(|(_, entry)| tree.has(entry, &found)) {
                differences.push((key, found));
            }
        }
        differences.extend(known.map(gone));
        add_sorted(&mut tree.pending, differences);
        Ok(())
    }

    fn visit(&mut self, key: PathBuf, stamp: Stamp) -> Result<()> {
        if self.found.len() > MAX_ENTRIES {
            self.tree.is_too_large = true;
            fail!("the workspace has more than {MAX_ENTRIES} files");
        }
        self.must_restart |= self.tree.watch.begins_at(self.found.len());
        if self.must_restart
            || !self.tree.blocked.is_empty() && self.tree.is_blocked(&self.tree.root.join(&key))
        {
            return Ok(());
        }
        match stamp.kind() {
            FileType::RegularFile | FileType::Symlink => self.found.push((key.into(), Found::Content(stamp))),
            FileType::Directory if !key.ends_with(".git") => self.visit_folder(key, stamp)?,
            _ => {}
        }
        Ok(())
    }

    fn visit_folder(&mut self, key: PathBuf, stamp: Stamp) -> Result<()> {
        let (path, is_root) = (self.tree.root.join(&key), key.as_os_str().is_empty());
        if path == self.tree.folders.data {
            return Ok(());
        }
        self.tree.watch.add(&path);
        let entries: Vec<_> = match path.read_dir() {
            Ok(entries) => entries.flatten().map(|entry| (entry.file_name(), entry)).collect(),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                return Ok(());
            }
            Err(error) if error.kind() == ErrorKind::PermissionDenied && !is_root => {
                self.found.push((key.into(), Found::State(State::Unreadable)));
                return Ok(());
            }
            Err(error) => fail!("{}: {error}", path.display()),
        };
        if !is_root {
            let names = entries.iter().map(|(name, _)| name.as_os_str());
            if is_output(&path, names) && self.may_leave_out(&key) {
                self.found.push((key.into(), Found::State(State::output(&path))));
                return Ok(());
            }
            self.found.push((key.clone().into(), Found::State(State::Folder(stamp.permissions()))));
        }
        for (name, entry) in entries {
            match entry.metadata() {
                Ok(metadata) => self.visit(joined(&key, &name), Stamp::of(&metadata))?,
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(_) => self.found.push((key.join(name).into(), Found::State(State::Unreadable))),
            }
        }
        Ok(())
    }

    /// A mark does not take a folder out of the snapshot that is in it already, or that git tracks.
    fn may_leave_out(&mut self, key: &Path) -> bool {
        if let Some(Entry { state: State::Folder(_), .. }) = self.tree.known.get(key.as_os_str()) {
            return false;
        }
        let folder = self.tree.root.join(key);
        let mut above = folder.ancestors().skip(1).take_while(|above| above.starts_with(&self.tree.root));
        let Some(work_tree) = above.find(|above| above.join(".git").exists()) else { return true };
        let read = || Index::read(&GitFolders::of(work_tree)?).ok();
        let index = self.indexes.entry(work_tree.into()).or_insert_with(read).as_ref();
        index
            .zip(folder.strip_prefix(work_tree).ok())
            .is_none_or(|(index, inside)| index.below(inside).next().is_none())
    }
}

/// Like `join`, but with room for both from the start.
fn joined(folder: &Path, name: &OsStr) -> PathBuf {
    let mut path = PathBuf::with_capacity(folder.as_os_str().len() + 1 + name.len());
    path.extend([folder.as_os_str(), name]);
    path
}

/// Inserts entries that are in order. Into an empty map that takes no search for each.
pub fn add_sorted<T>(map: &mut BTreeMap<Key, T>, entries: Vec<(Key, T)>) {
    if map.is_empty() {
        *map = entries.into_iter().collect();
    } else {
        map.extend(entries);
    }
}

fn at_and_below<'a, T>(
    map: &'a BTreeMap<Key, T>,
    key: &Path,
) -> impl Iterator<Item = (&'a Key, &'a T)> + use<'a, T> {
    let followed_by = |ending: &str| Key::from_iter([key.as_os_str(), ending.as_ref()]);
    // `0` is the character after `/`.
    let below = if key.as_os_str().is_empty() {
        map.range::<Key, _>(..)
    } else {
        map.range(followed_by("/")..followed_by("0"))
    };
    map.get_key_value(key.as_os_str()).into_iter().chain(below)
}
