//! A private temporary folder.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::environment::Variables;
use crate::error::{Context, Result};
use crate::files;

/// Dropping it removes it.
pub struct Temp(PathBuf);

impl Temp {
    pub fn new() -> Result<Self> {
        let made =
            tempfile::Builder::new().prefix("selkie-").permissions(Permissions::from_mode(0o700)).tempdir();
        let path = made.context("cannot make a temporary folder")?.keep();
        path.canonicalize().map(Self).at(&path)
    }

    /// A folder in it, which is made if need be.
    pub fn folder(&self, name: impl AsRef<Path>) -> Result<PathBuf> {
        let folder = self.0.join(name);
        files::create_private_folder(&folder).map(|()| folder)
    }

    /// Where commands keep their temporary files.
    pub fn tmp(&self) -> PathBuf {
        self.0.join("tmp")
    }

    /// For a sandbox that cannot mount it: a folder to write in, and the variables that send programs there.
    pub fn in_place(&self) -> Result<(PathBuf, Variables)> {
        let folder = self.folder("tmp")?;
        let places = [
            ("TMPDIR", ""),
            ("XDG_CACHE_HOME", ".cache"),
            ("GOCACHE", ".cache/go-build"),
            ("npm_config_cache", ".npm"),
        ];
        let env = places.map(|(name, place)| (name.into(), folder.join(place).components().as_path().into()));
        Ok((folder, env.into()))
    }

    pub fn remove(&self) {
        let _ = files::remove_tree(&self.0);
    }
}

impl Drop for Temp {
    fn drop(&mut self) {
        self.remove();
    }
}
