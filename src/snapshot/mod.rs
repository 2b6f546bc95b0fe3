//! Snapshots, with which all that a session changes in the workspace can be taken back.
//!
//! The `tracker` compares the repository with its last snapshot before and after each command. What differs goes into
//! the `content` store and the session's `journal`. A rewind reads only those two.

mod asides;
mod attribution;
mod content;
mod diff;
mod journal;
mod keep;
mod lines;
mod listing;
mod net;
mod past;
mod prune;
mod reach;
mod report;
mod restore;
mod state;
mod tracker;
mod tree;
mod undoable;
mod version_1;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use crate::error::Result;
use crate::executor::{Worker, locked, unblock};
use crate::files::Glob;
use crate::folders::Folders;
use content::Content;
pub use journal::Journal;
use journal::Line;
pub use past::{Past, Redone};
pub use report::Restored;
use state::Change;
use tracker::Tracker;
pub use undoable::Undoable;
pub use writer::Writer;

pub struct Snapshots {
    shared: Arc<Shared>,
    /// A first snapshot can take long, and those that wait for it should not each hold a thread.
    worker: Worker<()>,
}

struct Shared {
    folders: Arc<Folders>,
    tracker: Mutex<Tracker>,
    /// While no command runs, the file tools and rewinds need not wait for the tracker.
    has_writers: AtomicBool,
}

/// The journal of the session whose log has this file name.
pub fn journal(data: &Path, file_name: &str) -> Journal {
    Journal::new(journal::all_in(data).join(file_name))
}

impl Snapshots {
    pub fn new(folders: Arc<Folders>) -> Self {
        let tracker = Tracker::new(folders.repository.clone(), folders.clone()).into();
        Self {
            shared: Shared { folders, tracker, has_writers: false.into() }.into(),
            worker: Worker::default(),
        }
    }

    /// Starts on a snapshot in the background, and stores nothing yet. `blocked` is what the user's rules hide.
    pub fn prepare(&self, blocked: Arc<Vec<Glob>>) {
        let shared = self.shared.clone();
        self.worker.start(move |()| {
            // A command that needs the snapshot meets the same failure, and reports it.
            let _ = shared.track(|tracker| {
                tracker.leave_out(blocked);
                tracker.look()
            });
        });
    }

    /// Takes a snapshot, and returns the files that are too large for it.
    pub async fn take(&self, blocked: Arc<Vec<Glob>>) -> Result<Vec<PathBuf>> {
        self.track(move |tracker| {
            tracker.leave_out(blocked);
            tracker.snapshot()
        })
        .await
    }

    /// Call it before a command starts, and [`end`](Self::end) when it has ended.
    pub async fn begin(
        &self,
        journal: Arc<Journal>,
        blocked: Arc<Vec<Glob>>,
        changes_git: bool,
    ) -> Result<Arc<Writer>> {
        self.track(move |tracker| {
            tracker.leave_out(blocked);
            version_1::migrate(&journal, &mut tracker.content)?;
            if changes_git {
                journal.append([Line::ChangedGit(journal.turn())])?;
            }
            tracker.begin(journal)
        })
        .await
    }

    pub async fn end(&self, writer: Arc<Writer>) -> Result<()> {
        self.track(move |tracker| tracker.end(&writer)).await
    }

    /// Puts in the journals what jobs have changed so far, so that it does not count for the next turn.
    pub async fn settle(&self) -> Result<()> {
        if self.shared.has_writers() { self.track(Tracker::settle).await } else { Ok(()) }
    }

    pub fn undoable(&self, journal: Arc<Journal>) -> Undoable {
        Undoable::new(self.shared.clone(), journal)
    }

    pub async fn end_turn(&self, journal: Arc<Journal>) -> Result<()> {
        journal.settled().await;
        self.settle().await?;
        if journal.written().is_empty() {
            return Ok(());
        }
        let mut content = Content::at(&self.shared.folders.data);
        unblock(move || undoable::note_later_changes(&journal, &mut content)).await
    }

    /// Runs `work` on another thread.
    pub async fn with_past<T: Send + 'static>(
        &self,
        journal: Arc<Journal>,
        work: impl FnOnce(Past) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        journal.settled().await;
        let shared = self.shared.clone();
        unblock(move || work(Past::read(&shared, &journal)?)).await
    }

    /// Notes the last changes of commands that were stopped, and prunes if that is due.
    pub async fn close(&self) {
        if self.shared.has_writers() {
            // If this fails, the next process finds the changes as it would after a kill.
            let _ = self.track(Tracker::end_all).await;
        }
        let mut content = Content::at(&self.shared.folders.data);
        if content.folder().exists() && prune::is_due(&self.shared.folders.data) {
            let data = self.shared.folders.data.clone();
            let _ = unblock(move || prune::run(&data, &mut content)).await;
        }
    }

    async fn track<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Tracker) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let shared = self.shared.clone();
        self.worker.run(move |()| shared.track(work)).await
    }
}

impl Shared {
    fn has_writers(&self) -> bool {
        self.has_writers.load(Ordering::Acquire)
    }

    fn track<T>(&self, work: impl FnOnce(&mut Tracker) -> Result<T>) -> Result<T> {
        let mut tracker = locked(&self.tracker);
        let outcome = work(&mut tracker);
        self.has_writers.store(tracker.has_writers(), Ordering::Release);
        if tracker.content.added > prune::MAX_ADDED {
            let _ = prune::run(&self.folders.data, &mut tracker.content);
        }
        outcome
    }

    fn settle(&self) -> Result<()> {
        if self.has_writers() { self.track(Tracker::settle) } else { Ok(()) }
    }

    fn account_for(&self, changes: &[Change]) {
        if self.has_writers() {
            let mut tracker = locked(&self.tracker);
            changes.iter().for_each(|change| tracker.account_for(change));
        }
    }
}
