//! A write of a file tool. It keeps just that file, so it can be taken back wherever the file is.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::watch;

use super::content::Content;
use super::journal::{Author, Journal};
use super::state::{Change, State};
use super::{Shared, version_1};
use crate::error::{Context, Result, fail};
use crate::files::{Draft, Stamp};

const CANNOT_KEEP: &str = "nothing was changed, because the change could not be kept for undo";

pub struct Undoable {
    shared: Arc<Shared>,
    journal: Arc<Journal>,
    _expected: watch::Receiver<()>,
}

impl Undoable {
    pub(super) fn new(shared: Arc<Shared>, journal: Arc<Journal>) -> Self {
        Self { _expected: journal.expected.subscribe(), shared, journal }
    }

    /// Drafts the file, notes the change, and then has `publish` make it.
    pub fn write(self, path: &Path, bytes: &[u8], publish: impl FnOnce(Draft) -> Result<()>) -> Result<()> {
        self.shared.settle().context(CANNOT_KEEP)?;
        let draft = Draft::holding(path, bytes)?;
        let permissions = draft.permissions()?;
        let after = |content: &mut Content| Ok(State::File(content.add(bytes)?, permissions));
        let change = self.note(path, after, folder_changes(&draft)).context(CANNOT_KEEP)?;
        self.make(change, || publish(draft))
    }

    /// The same for a draft that was written piece by piece.
    pub fn publish(self, mut draft: Draft) -> Result<()> {
        self.shared.settle().context(CANNOT_KEEP)?;
        draft.sync()?;
        let after = |content: &mut Content| content.capture(&draft.location());
        let change = self.note(draft.target(), after, folder_changes(&draft)).context(CANNOT_KEEP)?;
        self.make(change, || draft.publish())
    }

    pub fn remove(self, path: &Path, remove: impl FnOnce() -> Result<()>) -> Result<()> {
        self.shared.settle().context(CANNOT_KEEP)?;
        let change = self.note(path, |_| Ok(State::Absent), Vec::new()).context(CANNOT_KEEP)?;
        self.make(change, remove)
    }

    /// `changes` are those that have led up to this one.
    fn note(
        &self,
        path: &Path,
        after: impl FnOnce(&mut Content) -> Result<State>,
        mut changes: Vec<Change>,
    ) -> Result<Change> {
        let mut content = Content::at(&self.shared.folders.data);
        version_1::migrate(&self.journal, &mut content)?;
        let change =
            Change { path: path.into(), before: content.capture(path)?, after: after(&mut content)? };
        if !change.before.is_kept() {
            fail!("{} is too large to keep, or cannot be read", path.display());
        }
        content.sync()?;
        changes.push(change.clone());
        self.shared.account_for(&changes);
        self.journal.add(changes.into_iter().map(|change| (Author::Session, change)).collect())?;
        Ok(change)
    }

    fn make(&self, Change { path, before, after }: Change, make: impl FnOnce() -> Result<()>) -> Result<()> {
        let made = make();
        if made.is_ok() {
            self.journal.written().insert(path, after);
        } else {
            // Without this line a rewind still works, since the file is in a state that the journal knows.
            let _ = self.journal.add(vec![(Author::Session, Change { path, before: after, after: before })]);
        }
        made
    }
}

fn folder_changes(draft: &Draft) -> Vec<Change> {
    let made = |folder: &PathBuf| {
        let after = State::Folder(Stamp::at(folder).unwrap_or_default().permissions());
        Change { path: folder.clone(), before: State::Absent, after }
    };
    draft.new_folders.iter().map(made).collect()
}

/// Notes what has become of the files that the tools wrote in this turn, as when a hook has run a formatter. That is
/// taken back with the turn, but its result is named.
pub fn note_later_changes(journal: &Journal, content: &mut Content) -> Result<()> {
    let mut changes = Vec::new();
    for (path, written) in std::mem::take(&mut *journal.written()) {
        if super::content::state_at(&path)? != written {
            let now = content.capture(&path)?;
            changes.push((Author::Session, Change { path, before: now, after: now }));
        }
    }
    content.sync()?;
    if changes.is_empty() { Ok(()) } else { journal.add(changes) }
}
