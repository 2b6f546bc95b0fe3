//! A session's past changes: looking at them, taking them back, and making them again. All of this blocks.

use std::collections::BTreeMap;

use super::content::Content;
use super::journal::{Author, History, Journal, Line, Noted};
use super::net::net;
use super::report::{Report, Restored};
use super::restore::{Direction, Restorer, present};
use super::state::State;
use super::tracker::Tracker;
use super::{Shared, diff, version_1};
use crate::error::Result;

pub struct Past<'a> {
    shared: &'a Shared,
    journal: &'a Journal,
    content: Content,
    history: History,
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
        shared.settle()?;
        Tracker::recover_all(&shared.folders)?;
        Ok(Self { shared, journal, content: Content::at(&shared.folders.data), history: journal.read()? })
    }

    /// The files that each turn changed, by its id.
    pub fn files(&self) -> BTreeMap<u64, Vec<String>> {
        let files_of = |changes: &[Noted]| {
            let mut all = net(changes, Author::Session);
            all.retain(|_, net| {
                [net.before, net.after].iter().any(|s| !matches!(s, State::Absent | State::Folder(_)))
            });
            let names = all.keys().map(|path| self.shared.folders.short(path).to_string_lossy().into());
            (changes[0].turn, names.collect())
        };
        self.by_turn().map(files_of).collect()
    }

    /// Without a turn, it is the last one that changed something.
    pub fn diff(&self, turn: Option<u64>) -> String {
        let is_wanted = |changes: &&[Noted]| match turn {
            Some(turn) => changes[0].turn == turn,
            None => !net(*changes, Author::Session).is_empty(),
        };
        diff::diff(self.by_turn().rfind(is_wanted).unwrap_or_default(), &self.content, &self.shared.folders)
    }

    /// Takes back the last turn of which anything still stands.
    pub fn undo(mut self) -> Result<Option<Restored>> {
        if version_1::migrate(self.journal, &mut self.content)? {
            self.history = self.journal.read()?;
        }
        for changes in self.by_turn().rev() {
            for (path, net) in net(changes, Author::Session) {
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
        self.restore(changes, Direction::Back, Line::Rewound { turn, files, history })
    }

    pub fn redo(&self) -> Result<Option<Redone>> {
        let Some(rewind) = self.history.rewinds.last() else { return Ok(None) };
        let files = self.restore(&rewind.changes, Direction::Forward, Line::Redone)?;
        Ok(Some(Redone { files, history: if rewind.has_history { Some(rewind.turn) } else { None } }))
    }

    /// The line comes last, so that after a kill or a failure the same request finishes the work.
    fn restore(&self, changes: &[Noted], direction: Direction, line: Line) -> Result<Restored> {
        let mut restorer =
            Restorer { content: &self.content, asides: self.journal.asides(), report: Report::default() };
        self.shared.account_for(&restorer.restore(changes, direction)?);
        self.journal.append([line])?;
        Ok(restorer.report.finish(&self.shared.folders))
    }

    fn by_turn(&self) -> impl DoubleEndedIterator<Item = &[Noted]> {
        self.history.standing.chunk_by(|a, b| a.turn == b.turn)
    }
}
