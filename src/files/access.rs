//! Reads and changes files for Lua, without holding up its thread and without losing a concurrent change.
//!
//! A read waits for a change of the same file that is under way, and a change follows a read at once. So Lua that
//! reads a file and then writes it, with no other wait in between, overwrites no other task's change.

use std::fs::File;
use std::path::{Path, PathBuf};

use super::claims::Claims;
use super::draft::Draft;
use super::edit::{Edit, Edited};
use super::plain::{MAX_READ, open_private, read};
use super::undo::Undoable;
use crate::error::{Context, Result, fail};
use crate::executor::unblock;
use crate::text::digest;

/// Reading this many bytes from the page cache is quicker than handing the work to another thread and back.
const SMALL_FILE: u64 = 1 << 20;

pub struct Files {
    claims: Claims,
    /// Holds the lock files through which Selkie's processes take turns at a file.
    locks: PathBuf,
}

impl Files {
    pub fn new(locks: PathBuf) -> Self {
        Self { claims: Claims::default(), locks }
    }

    /// Waits for a change of the file that is under way.
    pub async fn settled(&self, path: &Path) {
        self.claims.free(path).await;
    }

    pub async fn read<T: Send + 'static>(
        &self,
        path: PathBuf,
        read: impl FnOnce(&Path) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let claim = self.claims.claim(&path).await;
        if path.metadata().is_ok_and(|metadata| metadata.len() > SMALL_FILE) {
            let outcome = unblock(move || read(&path)).await;
            drop(claim);
            return outcome;
        }
        read(&path)
    }

    pub async fn write(&self, path: PathBuf, bytes: Vec<u8>, undoable: Option<Undoable>) -> Result<()> {
        self.change(path, move |path| draft(path, &bytes, undoable.as_ref())?.publish()).await
    }

    pub async fn edit(&self, path: PathBuf, edit: Edit, undoable: Option<Undoable>) -> Result<Edited> {
        self.change(path, move |path| {
            let before = stamp(path);
            let (content, edited) = edit.apply(&read(path, MAX_READ)?)?;
            let draft = draft(path, &content, undoable.as_ref())?;
            // Editors and other programs know nothing of our locks.
            if stamp(path) != before {
                fail!(
                    "another program changed {} during the edit; nothing was changed. Try again",
                    edit.name
                );
            }
            draft.publish()?;
            Ok(edited)
        })
        .await
    }

    /// A link is removed itself, and a folder only if it is empty.
    pub async fn remove(&self, path: PathBuf) -> Result<()> {
        self.change(path, |path| {
            if path.symlink_metadata().at(path)?.is_dir() {
                std::fs::remove_dir(path).at(path)
            } else {
                std::fs::remove_file(path).at(path)
            }
        })
        .await
    }

    /// Waits for the changes that are under way, cancelled ones too.
    pub async fn finish(&self) {
        self.claims.all_free().await;
    }

    async fn change<T: Send + 'static>(
        &self,
        path: PathBuf,
        change: impl FnOnce(&Path) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let claim = self.claims.claim(&path).await;
        // Files share 256 locks, so that the folder stays small.
        let lock_path = self.locks.join(&digest(path.as_os_str().as_encoded_bytes())[..2]);
        unblock(move || {
            let _claim = claim;
            // A data folder that cannot be written is no reason to refuse a change elsewhere.
            let lock = open_private(&lock_path).ok().filter(|file| file.lock().is_ok());
            let outcome = change(&path);
            // A child that is being started shares the handle for a moment, and would keep the lock.
            lock.as_ref().map(File::unlock);
            outcome
        })
        .await
    }
}

/// The old content is kept for undo only once the new one has proved that it can be written.
fn draft(path: &Path, bytes: &[u8], undoable: Option<&Undoable>) -> Result<Draft> {
    let mut draft = Draft::of(path)?;
    draft.write(bytes)?;
    draft.sync()?;
    if let Some(Undoable { journal, turn }) = undoable {
        journal.note(*turn, path, bytes)?;
    }
    Ok(draft)
}

/// What changes when a file is written or replaced.
fn stamp(path: &Path) -> Option<impl PartialEq> {
    use std::os::unix::fs::MetadataExt;
    path.metadata().ok().map(|file| (file.ino(), file.len(), file.modified().ok()))
}
