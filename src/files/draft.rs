//! Replaces a file in one step, keeping its mode and owner.

use std::fs::{self, Metadata, Permissions};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::error::{Context, Result, fail};

/// What the names of drafts begin with.
pub const DRAFT_PREFIX: &str = ".selkie-draft-";
/// As many as the tempfile crate puts after that.
const RANDOM_LETTERS: usize = 6;

/// A file's next content. Dropping it leaves the file as it was.
pub struct Draft {
    path: PathBuf,
    old: Option<Metadata>,
    file: NamedTempFile,
    is_synced: bool,
}

impl Draft {
    /// Missing folders are made.
    pub fn of(path: &Path) -> Result<Self> {
        let old = fs::metadata(path).ok();
        match &old {
            Some(old) if !old.is_file() => fail!("{}: is not a regular file", path.display()),
            Some(old) if old.permissions().readonly() => fail!("{}: is read-only", path.display()),
            _ => {}
        }
        let folder = path.parent().unwrap_or(path);
        fs::create_dir_all(folder).at(folder)?;
        let mode = Permissions::from_mode(if old.is_some() { 0o600 } else { 0o666 });
        let file =
            tempfile::Builder::new().prefix(DRAFT_PREFIX).permissions(mode).tempfile_in(folder).at(path)?;
        // A draft that is not locked is taken for one that a kill has left.
        let _ = file.as_file().try_lock();
        Ok(Self { path: path.into(), old, file, is_synced: false })
    }

    /// A draft that has `bytes` on disk already, so that publishing it is quick.
    pub fn holding(path: &Path, bytes: &[u8]) -> Result<Self> {
        let mut draft = Self::of(path)?;
        draft.write(bytes)?;
        draft.sync()?;
        Ok(draft)
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.is_synced = false;
        self.file.write_all(bytes).at(&self.path)
    }

    /// Those that the file will have, once it is [`holding`](Self::holding) its content.
    pub fn permissions(&self) -> Result<u32> {
        Ok(super::Stamp::of(&self.file.as_file().metadata().at(&self.path)?).permissions())
    }

    /// Does all the slow part of publishing.
    fn sync(&mut self) -> Result<()> {
        let file = self.file.as_file();
        if let Some(old) = &self.old {
            // Only root may give a file away; for anyone else the owner is already right or cannot be.
            let _ = fchown(file, Some(old.uid()), Some(old.gid()));
            file.set_permissions(old.permissions()).at(&self.path)?;
        }
        file.sync_data().at(&self.path)?;
        self.is_synced = true;
        Ok(())
    }

    pub fn publish(mut self) -> Result<()> {
        if !self.is_synced {
            self.sync()?;
        }
        let _ = self.file.as_file().unlock();
        self.file.persist(&self.path).map(drop).at(&self.path)
    }
}

/// Removes the drafts that killed processes have left in a folder.
pub fn remove_stale_drafts(folder: &Path) {
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let name = entry.file_name();
        let random = name.as_encoded_bytes().strip_prefix(DRAFT_PREFIX.as_bytes()).unwrap_or_default();
        if random.len() == RANDOM_LETTERS
            && random.iter().all(u8::is_ascii_alphanumeric)
            && super::open(&entry.path()).is_ok_and(|(file, _)| file.try_lock().is_ok())
        {
            let _ = fs::remove_file(entry.path());
        }
    }
}
