//! A running command, and the paths that it has written. That tells its changes from the user's.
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
use super::state::any_path;
use crate::error::Result;
use crate::executor::locked;

const PREFIX: &str = "running-";

pub struct Writer {
    pub journal: Arc<Journal>,
    /// The repository. What is written elsewhere is in no snapshot.
    root: PathBuf,
    note: PathBuf,
    reach: Mutex<Reach>,
}

#[derive(Default)]
struct Reach {
    paths: HashSet<PathBuf>,
    /// Paths with all that is below them.
    trees: HashSet<PathBuf>,
    /// The files that it has written and that have several names.
    inodes: HashSet<u64>,
    note: Option<File>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
    Began {
        #[serde(with = "any_path")]
        root: PathBuf,
        #[serde(with = "any_path")]
        journal: PathBuf,
        turn: u64,
    },
    Path(#[serde(with = "any_path")] PathBuf),
    Tree(#[serde(with = "any_path")] PathBuf),
    Inode(u64),
}

impl Writer {
    /// `folder` is that of the repository's listing.
    pub(super) fn begin(folder: &Path, root: &Path, journal: Arc<Journal>) -> Result<Self> {
        let note = folder.join(format!("{PREFIX}{}", fastrand::u64(..)));
        let began = Line::Began { root: root.into(), journal: journal.path.clone(), turn: journal.turn() };
        let reach = Reach { note: Some(lines::append(&note, [began])?), ..Reach::default() };
        Ok(Self { journal, root: root.into(), note, reach: reach.into() })
    }

    /// Those that were running when the last holder of a listing was killed.
    pub(super) fn left_in(folder: &Path) -> Vec<Self> {
        let entries = folder.read_dir().into_iter().flatten().flatten();
        let notes =
            entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes()));
        notes.filter_map(|note| Self::from_note(note.path())).collect()
    }

    fn from_note(note: PathBuf) -> Option<Self> {
        let mut lines = lines::read(&note).ok()?.into_iter();
        let Some(Line::Began { root, journal, turn }) = lines.next() else {
            let _ = std::fs::remove_file(note);
            return None;
        };
        let mut reach = Reach::default();
        lines.for_each(|line| reach.add(line));
        Some(Self { journal: Journal::resumed(journal, turn).into(), root, note, reach: reach.into() })
    }

    pub(super) fn root(&self) -> &Path {
        &self.root
    }

    /// Call it before the command changes `path`.
    pub fn writes(&self, path: &Path) {
        if path.starts_with(&self.root) && !self.has_named(path) {
            locked(&self.reach).add(Line::Path(path.into()));
        }
        if let Some(file) = path.symlink_metadata().ok().filter(|file| file.is_file() && file.nlink() > 1) {
            let mut reach = locked(&self.reach);
            if !reach.inodes.contains(&file.ino()) {
                reach.add(Line::Inode(file.ino()));
            }
        }
    }

    pub(super) fn inodes(&self) -> HashSet<u64> {
        locked(&self.reach).inodes.clone()
    }

    /// Call it before the command moves a folder from or to `path`.
    pub fn moves(&self, path: &Path) {
        if path.starts_with(&self.root) && !locked(&self.reach).trees.contains(path) {
            locked(&self.reach).add(Line::Tree(path.into()));
        }
    }

    /// For a command whose writes cannot be seen. All that changes while it runs then counts as its own.
    pub fn writes_anywhere(&self) {
        self.moves(&self.root);
    }

    /// Whether it was seen to write this path.
    pub(super) fn has_named(&self, path: &Path) -> bool {
        let reach = locked(&self.reach);
        let mut above = path.ancestors().take_while(|folder| *folder != self.root);
        reach.paths.contains(path) || above.any(|folder| reach.trees.contains(folder))
    }

    pub(super) fn is_unobserved(&self) -> bool {
        locked(&self.reach).trees.contains(&self.root)
    }

    /// For when all its changes are in its journal.
    pub(super) fn forget(&self) {
        let _ = std::fs::remove_file(&self.note);
    }
}

impl Reach {
    fn add(&mut self, line: Line) {
        let mut bytes = Vec::new();
        if let (Some(note), Ok(())) = (&mut self.note, lines::push(&mut bytes, &line)) {
            // Without the line, a change is still kept after a kill, but as someone else's.
            let _ = note.write_all(&bytes);
        }
        match line {
            Line::Path(path) => _ = self.paths.insert(path),
            Line::Tree(path) => _ = self.trees.insert(path),
            Line::Inode(inode) => _ = self.inodes.insert(inode),
            Line::Began { .. } => {}
        }
    }
}
