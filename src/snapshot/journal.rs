//! A session's changes to files, turn by turn, and which of them have been taken back.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard};

use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::lines;
use super::state::{Change, State};
use crate::error::{Context, Result};
use crate::executor::locked;

/// It may be used from several threads. Its methods block, unless they are async.
pub struct Journal {
    pub(super) path: PathBuf,
    /// The turn that new changes belong to. What a job or a sub-agent does between turns goes with the last one.
    turn: AtomicU64,
    /// What the file tools have left at each path that they wrote in this turn.
    written: Mutex<HashMap<PathBuf, State>>,
    /// Each write that is still to be noted holds a receiver.
    pub(super) expected: watch::Sender<()>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Author {
    Session,
    /// Something else made the change while one of the session's commands ran.
    Other,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Noted {
    pub turn: u64,
    pub by: Author,
    pub change: Change,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Line {
    Noted(Noted),
    /// A command of this turn could change git's folder, which no snapshot holds.
    ChangedGit(u64),
    /// The changes from this turn on were taken back. With `files` false, only the history was.
    Rewound {
        turn: u64,
        files: bool,
        history: bool,
    },
    /// The last rewind that still stood was reversed.
    Redone,
}

/// What a journal's lines add up to.
#[derive(Default)]
pub struct History {
    /// The changes that stand, in order.
    pub standing: Vec<Noted>,
    /// The rewinds that can be reversed, the latest last.
    pub rewinds: Vec<Rewind>,
    /// The last turn that changed git's folder, or 0.
    pub changed_git: u64,
}

pub struct Rewind {
    pub turn: u64,
    pub changes: Vec<Noted>,
    pub has_history: bool,
}

impl Journal {
    pub fn new(path: PathBuf) -> Self {
        Self { path, turn: 0.into(), written: Mutex::default(), expected: watch::Sender::new(()) }
    }

    /// The journal of a process that was killed, in `turn` or a later one.
    pub(super) fn resumed(path: PathBuf, turn: u64) -> Self {
        let journal = Self::new(path);
        let latest = journal.read().ok().and_then(|history| Some(history.standing.last()?.turn));
        journal.turn.store(turn.max(latest.unwrap_or(0)), Ordering::Relaxed);
        journal
    }

    /// Begins a turn, and returns its id: the time in microseconds since 1970, so that later turns have higher ones.
    pub fn begin_turn(&self) -> u64 {
        let id = (jiff::Timestamp::now().as_microsecond() as u64).max(self.turn() + 1);
        self.turn.store(id, Ordering::Relaxed);
        self.written().clear();
        id
    }

    pub(super) fn turn(&self) -> u64 {
        self.turn.load(Ordering::Relaxed)
    }

    pub(super) fn written(&self) -> MutexGuard<'_, HashMap<PathBuf, State>> {
        locked(&self.written)
    }

    /// Waits for the file tools' writes that are under way. A cancelled call's write still lands.
    pub(super) async fn settled(&self) {
        self.expected.closed().await;
    }

    pub(super) fn add(&self, changes: Vec<(Author, Change)>) -> Result<()> {
        for (_, change) in changes.iter().filter(|(by, _)| *by == Author::Session) {
            if let Some(state) = self.written().get_mut(&change.path) {
                *state = change.after;
            }
        }
        let turn = self.turn();
        self.append(changes.into_iter().map(|(by, change)| Line::Noted(Noted { turn, by, change })))
    }

    pub(super) fn append(&self, lines: impl IntoIterator<Item = Line>) -> Result<()> {
        lines::append(&self.path, lines)?.sync_data().at(&self.path)
    }

    pub(super) fn read(&self) -> Result<History> {
        let mut history = History::default();
        for line in lines::read(&self.path)? {
            match line {
                Line::ChangedGit(turn) => history.changed_git = turn,
                Line::Noted(noted) => history.standing.push(noted),
                Line::Rewound { turn, files, history: has_history } => {
                    let changes =
                        history.standing.extract_if(.., |noted| files && noted.turn >= turn).collect();
                    history.rewinds.push(Rewind { turn, changes, has_history });
                }
                Line::Redone => {
                    history.standing.extend(history.rewinds.pop().into_iter().flat_map(|r| r.changes))
                }
            }
        }
        // What version 1 kept is added late, and so is what a redo brings back.
        history.standing.sort_by_key(|noted| noted.turn);
        Ok(history)
    }

    /// Gives a fork the changes of the turns that it shares.
    pub fn copy_from(&self, other: &Self) -> Result<()> {
        if other.path.exists() {
            std::fs::copy(&other.path, &self.path).map(drop).at(&self.path)
        } else {
            Ok(())
        }
    }

    pub fn delete(&self) -> Result<()> {
        for folder in [self.asides(), self.version_1_folder()].iter().filter(|folder| folder.exists()) {
            crate::files::remove_tree(folder)?;
        }
        if self.path.exists() { std::fs::remove_file(&self.path).at(&self.path) } else { Ok(()) }
    }

    /// Where the versions stay that a rewind names.
    pub(super) fn asides(&self) -> PathBuf {
        self.path.with_extension("between")
    }

    pub(super) fn version_1_folder(&self) -> PathBuf {
        self.path.with_extension("d")
    }
}

/// The folder that holds all journals.
pub fn all_in(data: &Path) -> PathBuf {
    data.join("undo")
}
