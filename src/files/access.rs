//! Reads and changes files for Lua, without holding up its thread and without losing a concurrent change.
//!
//! A read waits for the file's changes that have been asked for, and a change is queued at once. So Lua that reads a
//! file and then writes it, with no other wait in between, overwrites no other task's change.

use std::fs::{File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use super::draft::Draft;
use super::edit::{Edit, Edited};
use super::plain::{MAX_READ, open_private, read_real};
use super::queue::ChangeQueue;
use crate::error::{Context, Result, fail};
use crate::executor::unblock;
use crate::snapshot::Undoable;
use crate::text::digest;

/// Reading this many bytes from the page cache is quicker than handing the work to another thread and back.
const SMALL_FILE: u64 = 1 << 20;
/// How long a change waits for another process, which may have been suspended in the middle of its own.
const LOCK_PATIENCE: Duration = Duration::from_secs(10);

pub struct Files {
    changes: ChangeQueue,
    /// Holds the lock files through which Selkie's processes take turns at a file.
    locks: PathBuf,
}

/// What changes when a file is written or replaced.
#[derive(PartialEq)]
struct Version {
    /// An inode's number is used again, so its time of birth goes with it.
    identity: (u64, Option<SystemTime>),
    length: u64,
    modified: SystemTime,
}

impl Files {
    pub fn new(locks: PathBuf) -> Result<Self> {
        Ok(Self { changes: ChangeQueue::new()?, locks })
    }

    /// Waits for the file's changes that are under way.
    pub async fn settled(&self, path: &Path) {
        self.changes.idle(path).await;
    }

    pub async fn read<T: Send + 'static>(
        &self,
        path: PathBuf,
        read: impl Fn(&Path) -> Result<T> + Clone + Send + 'static,
    ) -> Result<T> {
        self.changes.idle(&path).await;
        if let Some(before) = version(&path).filter(|file| file.length > SMALL_FILE) {
            let (large, read_large) = (path.clone(), read.clone());
            let outcome = unblock(move || read_large(&large)).await;
            // A file that another program appends to, such as a log, is no reason to read again.
            let was_replaced = version(&path).is_none_or(|after| after.identity != before.identity);
            if !was_replaced && !self.changes.is_busy(&path) {
                return outcome;
            }
            // Another task has changed it meanwhile. It is now read here, where none can come between.
            self.changes.idle(&path).await;
        }
        read(&path)
    }

    pub async fn write(&self, path: PathBuf, bytes: Vec<u8>, undoable: Option<Undoable>) -> Result<()> {
        self.change(path, move |path| publish(path, &bytes, undoable, || Ok(()))).await
    }

    /// Replaces a file with a draft that was written piece by piece.
    pub async fn publish(&self, draft: Draft, undoable: Option<Undoable>) -> Result<()> {
        self.change(draft.target().into(), |_| match undoable {
            Some(undoable) => undoable.publish(draft),
            None => draft.publish(),
        })
        .await
    }

    pub async fn edit(&self, path: PathBuf, edit: Edit, undoable: Option<Undoable>) -> Result<Edited> {
        self.change(path, move |path| {
            let before = version(path);
            let (content, edited) = edit.apply(&read_real(path, MAX_READ)?)?;
            // Editors and other programs know nothing of our locks.
            let is_unchanged = || {
                if version(path) != before {
                    fail!(
                        "another program changed {} during the edit; nothing was changed. Try again",
                        edit.name
                    );
                }
                Ok(())
            };
            publish(path, &content, undoable, is_unchanged)?;
            Ok(edited)
        })
        .await
    }

    /// A link is removed itself, and a folder only if it is empty.
    pub async fn remove(&self, path: PathBuf, undoable: Option<Undoable>) -> Result<()> {
        self.change(path, |path| {
            let is_folder = path.symlink_metadata().at(path)?.is_dir();
            let remove =
                || if is_folder { std::fs::remove_dir(path) } else { std::fs::remove_file(path) }.at(path);
            match undoable {
                Some(undoable) => undoable.remove(path, remove),
                None => remove(),
            }
        })
        .await
    }

    /// Waits for the changes that are under way, those of cancelled tasks too.
    pub async fn finish(&self) {
        self.changes.all_idle().await;
    }

    async fn change<T: Send + 'static>(
        &self,
        path: PathBuf,
        change: impl FnOnce(&Path) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        // Files share 256 locks, so that the folder stays small.
        let lock_path = self.locks.join(&digest(path.as_os_str().as_encoded_bytes())[..2]);
        let changed = path.clone();
        let in_turn = move || {
            let lock = take_lock(&lock_path);
            let outcome = change(&changed);
            // A child that is being started shares the handle for a moment, and would keep the lock.
            lock.as_ref().map(File::unlock);
            outcome
        };
        self.changes.run(path, in_turn).await
    }
}

/// A lock that cannot be had is no reason to refuse a change: an edit still notices that the file has changed.
fn take_lock(path: &Path) -> Option<File> {
    let (file, started) = (open_private(path).ok()?, Instant::now());
    loop {
        match file.try_lock() {
            Ok(()) => return Some(file),
            Err(TryLockError::WouldBlock) if started.elapsed() < LOCK_PATIENCE => {
                std::thread::sleep(Duration::from_millis(1));
            }
            Err(_) => return None,
        }
    }
}

/// `confirm` has the last word, as late as it can.
fn publish(
    path: &Path,
    bytes: &[u8],
    undoable: Option<Undoable>,
    confirm: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let replace = |draft: Draft| confirm().and_then(|()| draft.publish());
    match undoable {
        Some(undoable) => undoable.write(path, bytes, replace),
        None => replace(Draft::holding(path, bytes)?),
    }
}

fn version(path: &Path) -> Option<Version> {
    let file = path.metadata().ok()?;
    Some(Version {
        identity: (file.ino(), file.created().ok()),
        length: file.len(),
        modified: file.modified().ok()?,
    })
}
