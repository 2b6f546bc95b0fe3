//! Replaces a file in one step, keeping its mode and owner.

use std::fs::{self, Metadata, Permissions};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use tempfile::NamedTempFile;

use crate::error::{Context, Result, fail};

/// A file's next content. Dropping it leaves the file as it was.
pub struct Draft<'a> {
    path: &'a Path,
    old: Option<Metadata>,
    file: NamedTempFile,
}

impl<'a> Draft<'a> {
    /// Missing folders are made.
    pub fn of(path: &'a Path) -> Result<Self> {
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
            tempfile::Builder::new().prefix(".selkie-").permissions(mode).tempfile_in(folder).at(path)?;
        Ok(Self { path, old, file })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).at(self.path)
    }

    pub fn publish(self) -> Result<()> {
        let Self { path, old, file } = self;
        if let Some(old) = old {
            // Only root may give a file away; for anyone else the owner is already right or cannot be.
            let _ = fchown(file.as_file(), Some(old.uid()), Some(old.gid()));
            file.as_file().set_permissions(old.permissions()).at(path)?;
        }
        file.as_file().sync_data().at(path)?;
        file.persist(path).map(drop).at(path)
    }
}
