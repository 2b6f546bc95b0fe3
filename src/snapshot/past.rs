//! A session's past changes: looking at them, taking them back, and making them again. All of this blocks.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use super::asides::Asides;
use super::content::Content;
use super::journal::{Author, History, Journal, Line, Noted};
use super::net::{Net, net};
use super::report::{Report, Restored};
use super::restore::{Direction, Restorer, present};
use super::state::State;
use super::tracker::Tracker;
use super::{Shared, diff, version_1};
use crate::error::{Context, Result, fail};

pub struct Past<'a> {
    shared: &'a Shared,
    journal: &'a Journal,
    content: Content,
    history: History,
    /// If that has failed, the past can be looked at but not taken back.
    caught_up: Result<()>,
}

/// What a redo has done to files, and what it leaves to do.
pub struct Redone {
    pub files: Restored,
    /// The turn that the history was rewound to, if it was.
    pub history: Option<u64>,
}

impl<'a> Past<'a> {
    /// First takes in what running commands, and those of killed processes, have changed.
    pub(super) fn read(shared: &'a Shared, journal: &'a Journal) -> Result<Self> {
        let caught_up = shared.settle().and_then(|()| Tracker::recover_all(&shared.folders));
        Ok(Self {
            shared,
            journal,
            content: Content::at(&shared.folders.data),
            history: journal.read()?,
            caught_up,
        })
    }

    /// The files that each turn changed, by its id.
    pub fn files(&self) -> BTreeMap<u64, Vec<String>> {
        let files_of = |changes: &[Noted]| {
            let mut all = edits(changes);
            all.retain(|_, net| !net.before.is_folder_or_absent() || !net.after.is_folder_or_absent());
            let names = all.keys().map(|path| self.shared.folders.short(path).to_string_lossy().into());
            (changes[0].turn, names.collect())
        };
        self.by_turn().map(files_of).collect()
    }

    /// Without a turn, it is the last one that changed something.
    pub fn diff(&self, turn: Option<u64>) -> String {
        let is_wanted = |changes: &&[Noted]| match turn {
            Some(turn) => changes[0].turn == turn,
            None => !edits(changes).is_empty(),
        };
        diff::diff(self.by_turn().rfind(is_wanted).unwrap_or_default(), &self.content, &self.shared.folders)
    }

    /// Takes back the last turn of which anything still stands.
    pub fn undo(mut self) -> Result<Option<Restored>> {
        if version_1::migrate(self.journal, &mut self.content)? {
            self.history = self.journal.read()?;
        }
        self.check_caught_up()?;
        // What a job has written since an undo counts for the turn that was undone, and must not stand in the way.
        let undone: HashSet<_> =
            self.history.rewinds.iter().flat_map(|rewind| &rewind.changes).map(|noted| noted.turn).collect();
        let (again, fresh): (Vec<_>, Vec<_>) =
            self.by_turn().rev().partition(|changes| undone.contains(&changes[0].turn));
        for changes in fresh.into_iter().chain(again) {
            for (path, net) in edits(changes) {
                if present(&path, &net)? != net.before {
                    return self.rewind(changes[0].turn, true, false).map(Some);
                }
            }
        }
        Ok(None)
    }

    /// Takes back `turn` and all after it. `history` is only noted, for the redo.
    pub fn rewind(&self, turn: u64, files: bool, history: bool) -> Result<Restored> {
        let first = self.history.standing.partition_point(|noted| !files || noted.turn < turn);
        let changes = &self.history.standing[first..];
        let mut restored = self.restore(changes, Direction::Back, Line::Rewound { turn, files, history })?;
        if files && self.history.changed_git >= turn {
            restored.add_line(
                "Git's commits, branch and index stay as they are; `git status` shows what differs now.",
            );
        }
        Ok(restored)
    }

    pub fn redo(&self) -> Result<Option<Redone>> {
        let Some(rewind) = self.history.rewinds.last() else { return Ok(None) };
        let files = self.restore(&rewind.changes, Direction::Forward, Line::Redone)?;
        Ok(Some(Redone { files, history: if rewind.has_history { Some(rewind.turn) } else { None } }))
    }

    /// The line comes last, so that after a kill or a failure the same request finishes the work.
    fn restore(&self, changes: &[Noted], direction: Direction, line: Line) -> Result<Restored> {
        self.check_caught_up()?;
        let asides = self.journal.asides();
        let mut restorer =
            Restorer { content: &self.content, asides: Asides(asides.clone()), report: Report::default() };
        self.shared.account_for(&restorer.restore(changes, direction)?);
        let is_partial = restorer.report.has_failures();
        let restored = restorer.report.finish(&self.shared.folders, &asides);
        if is_partial {
            fail!("{}\nWhen that is mended, do the same again to finish", restored.summary);
        }
        self.journal.append([line]).map(|()| restored)
    }

    fn check_caught_up(&self) -> Result<()> {
        self.caught_up.clone().context("nothing was taken back, because the present could not be kept first")
    }

    fn by_turn(&self) -> impl DoubleEndedIterator<Item = &[Noted]> {
        self.history.standing.chunk_by(|a, b| a.turn == b.turn)
    }
}

/// The session's changes, less those that only make or replace a build's output.
fn edits(changes: &[Noted]) -> BTreeMap<PathBuf, Net> {
    let mut all = net(changes, Author::Session);
    all.retain(|_, net| {
        !matches!((net.before, net.after), (State::Absent | State::Output(_), State::Output(_)))
    });
    all
}
