//! A running command, as snapshots know it.
//!
//! It keeps a note on disk for as long as it runs, so that after a kill its changes can still be found.

use std::collections::HashSet;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use super::journal::Journal;
use super::lines;
use super::reach::{Fact, Reach, Share};
use super::state::any_path;
use crate::error::Result;
use crate::executor::locked;

const PREFIX: &str = "running-";

pub struct Writer {
    pub(super) journal: Arc<Journal>,
    /// The repository. What is written elsewhere is in no snapshot.
    pub(super) root: PathBuf,
    reach: Mutex<Reach>,
    note: PathBuf,
    /// The note, unless the command is a killed process's.
    file: Option<File>,
}

/// A note's first line. Facts follow it.
#[derive(Serialize, Deserialize)]
struct Began {
    #[serde(with = "any_path")]
    root: PathBuf,
    #[serde(with = "any_path")]
    journal: PathBuf,
    turn: u64,
}

impl Writer {
    /// `folder` is that of the repository's listing.
    pub(super) fn begin(folder: &Path, root: &Path, journal: Arc<Journal>) -> Result<Self> {
        let note = folder.join(format!("{PREFIX}{}", fastrand::u64(..)));
        let began = Began { root: root.into(), journal: journal.path.clone(), turn: journal.turn() };
        let file = Some(lines::append(&note, [began])?);
        Ok(Self { journal, root: root.into(), reach: Mutex::default(), note, file })
    }

    /// Those that were running when the last holder of a listing was killed.
    pub(super) fn left_in(folder: &Path) -> Vec<Self> {
        let entries = folder.read_dir().into_iter().flatten().flatten();
        let notes =
            entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes()));
        notes.filter_map(|note| Self::from_note(note.path())).collect()
    }

    fn from_note(note: PathBuf) -> Option<Self> {
        let Began { root, journal, turn } = lines::read(&note).ok()?.pop()?;
        let mut reach = Reach::default();
        lines::read(&note).ok()?.iter().for_each(|fact| _ = reach.add(fact));
        Some(Self {
            journal: Journal::resumed(journal, turn).into(),
            root,
            reach: reach.into(),
            note,
            file: None,
        })
    }

    /// Call it before the command changes `path`.
    pub fn writes(&self, path: &Path) {
        if path.starts_with(&self.root) {
            let shared = path.symlink_metadata().ok().filter(|file| file.is_file() && file.nlink() > 1);
            self.learn(|_| {
                [Fact::Writes(path.into())]
                    .into_iter()
                    .chain(shared.map(|file| Fact::Inode(file.ino())))
                    .collect()
            });
        }
    }

    /// Call it before the command moves anything from or to `path`.
    pub fn moves(&self, path: &Path) {
        if path.starts_with(&self.root) {
            self.learn(|_| vec![Fact::Moves(path.into())]);
        }
    }

    /// For a command whose writes cannot be seen. All that changes while it runs then counts as its own.
    pub fn writes_anywhere(&self) {
        self.learn(|_| vec![Fact::Unobserved]);
    }

    /// Call it often while [`is_writing`](Self::is_writing), so that the user's next edit is not taken for the command's.
    pub fn seal(&self) {
        self.learn(Reach::finished);
    }

    pub fn is_writing(&self) -> bool {
        locked(&self.reach).has_open()
    }

    pub(super) fn share_in(&self, path: &Path) -> Share {
        locked(&self.reach).share_in(path)
    }

    pub(super) fn is_unobserved(&self) -> bool {
        locked(&self.reach).is_unobserved
    }

    pub(super) fn inodes(&self) -> HashSet<u64> {
        locked(&self.reach).inodes.clone()
    }

    pub(super) fn forget_sealed(&self, time: i64) {
        locked(&self.reach).forget_sealed(time);
    }

    /// For when it has ended, and all its changes are in its journal.
    pub(super) fn forget(&self) {
        let _ = std::fs::remove_file(&self.note);
    }

    fn learn(&self, facts: impl FnOnce(&Reach) -> Vec<Fact>) {
        let (mut reach, mut bytes) = (locked(&self.reach), Vec::new());
        for fact in facts(&reach) {
            if reach.add(&fact) {
                let _ = lines::push(&mut bytes, &fact);
            }
        }
        // Without these lines a change is still kept after a kill, but as someone else's.
        let _ = self.file.as_ref().map(|mut file| file.write_all(&bytes));
    }
}
