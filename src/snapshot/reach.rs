//! The paths that one command has written, and how it left each.
//!
//! A path is the command's from the moment that it sets out to write there. Once the write is over the path is
//! sealed, and what happens to it after that is someone else's doing.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::FileType;
use serde::{Deserialize, Serialize};

use super::state::any_path;
use crate::files::{self, Stamp};

/// A write that has shown no effect for this long has failed, or changed nothing.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Reach {
    /// With what was there when the write began.
    open: HashMap<PathBuf, (Option<Stamp>, Instant)>,
    sealed: HashMap<PathBuf, Seal>,
    /// Those that it has moved a folder from or to, and so stand for all below them.
    trees: HashSet<PathBuf>,
    /// The files that it has written and that have several names.
    pub inodes: HashSet<u64>,
    /// Whether its writes cannot be seen.
    pub is_unobserved: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Seal {
    left: Option<Stamp>,
    /// In nanoseconds since 1970.
    time: i64,
}

/// One thing that has become known. These are also the lines of a command's note.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fact {
    Writes(#[serde(with = "any_path")] PathBuf),
    Moves(#[serde(with = "any_path")] PathBuf),
    Sealed(#[serde(with = "any_path")] PathBuf, Seal),
    Inode(u64),
    Unobserved,
}

/// Who made what is at a path now.
#[derive(Clone, Copy, PartialEq)]
pub enum Share {
    None,
    All,
    /// The command wrote there, and something else has since.
    Overtaken,
}

impl Reach {
    /// Returns whether the fact is new.
    pub fn add(&mut self, fact: &Fact) -> bool {
        match fact {
            Fact::Writes(path) => {
                self.sealed.remove(path);
                self.open.insert(path.clone(), (Stamp::at(path), Instant::now())).is_none()
            }
            Fact::Moves(path) => self.add(&Fact::Writes(path.clone())) | self.trees.insert(path.clone()),
            Fact::Sealed(path, seal) => {
                self.open.remove(path);
                self.sealed.insert(path.clone(), *seal);
                true
            }
            Fact::Inode(inode) => self.inodes.insert(*inode),
            Fact::Unobserved => !std::mem::replace(&mut self.is_unobserved, true),
        }
    }

    pub fn has_open(&self) -> bool {
        !self.open.is_empty()
    }

    /// The seals for the writes that are over.
    pub fn finished(&self) -> Vec<Fact> {
        let mut seals = Vec::new();
        for (path, (found, began)) in &self.open {
            let left = Stamp::at(path);
            if (left != *found || began.elapsed() > PATIENCE) && !files::is_open_for_writing(path) {
                seals.push(Fact::Sealed(path.clone(), Seal { left, time: now() }));
            }
        }
        seals
    }

    /// Forgets what was sealed before this time, for when that is in a snapshot.
    pub fn forget_sealed(&mut self, time: i64) {
        self.sealed.retain(|_, seal| seal.time > time);
        self.trees.retain(|tree| self.open.contains_key(tree) || self.sealed.contains_key(tree));
        if self.open.is_empty() && self.sealed.is_empty() {
            self.inodes.clear();
        }
    }

    pub fn share_in(&self, path: &Path) -> Share {
        let trees = path.ancestors().skip(1).filter(|folder| self.trees.contains(*folder));
        let mut share = Share::None;
        for claim in [path].into_iter().chain(trees) {
            let is_as_left = match self.sealed.get(claim) {
                None if self.open.contains_key(claim) => true,
                None => continue,
                Some(seal) if claim == path => content(seal.left) == content(Stamp::at(path)),
                Some(seal) => Stamp::at(path)
                    .is_none_or(|file| file.kind() == FileType::Directory || file.changed <= seal.time),
            };
            if is_as_left {
                return Share::All;
            }
            share = Share::Overtaken;
        }
        share
    }
}

/// The part of a stamp that says whether someone has written the file. A folder's changes with its entries.
fn content(stamp: Option<Stamp>) -> Option<(u64, u64, i64)> {
    stamp.map(|file| {
        if file.kind() == FileType::Directory { (0, 0, 0) } else { (file.inode, file.size, file.modified) }
    })
}

pub fn now() -> i64 {
    jiff::Timestamp::now().as_nanosecond() as i64
}
