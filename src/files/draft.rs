//! Replaces a file in one step, keeping its mode and owner.

use std::fs::{self, Metadata, Permissions};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::error::{Context, Result, fail};

/// What the names of drafts begin with.
pub const DRAFT_PREFIX: &str = ".selkie-";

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
        self.file.persist(&self.path).map(drop).at(&self.path)
    }
}
