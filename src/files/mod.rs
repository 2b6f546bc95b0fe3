//! Reading, writing and searching files.

pub mod page;
pub mod search;
pub mod secret;
pub mod undo;

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use crate::error::{Context, Result, fail};

/// Opens a regular file. A pipe or a device is refused, since reading it might never end.
pub fn open(path: &Path) -> std::io::Result<(File, fs::Metadata)> {
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    let metadata = file.metadata()?;
    match metadata.file_type() {
        kind if kind.is_file() => Ok((file, metadata)),
        kind if kind.is_dir() => Err(std::io::Error::other("is a folder, not a file")),
        _ => Err(std::io::Error::other("is not a regular file")),
    }
}

/// Reads everything, but refuses more than `limit` bytes.
pub fn read_all(source: impl Read, limit: u64) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit { Err(too_large(limit)) } else { Ok(bytes) }
}

pub fn read(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let (mut file, metadata) = open(path).at(path)?;
    if metadata.len() > limit {
        return Err(too_large(limit)).at(path);
    }
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).at(path)?;
    Ok(bytes)
}

pub fn too_large(limit: u64) -> std::io::Error {
    std::io::Error::other(format!("is larger than the limit of {}", indicatif::BinaryBytes(limit)))
}

/// The file's bytes, or `None` if there is no such file.
pub fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        bytes => bytes.map(Some).at(path),
    }
}

/// Replaces a file in one step, keeping its mode and owner. Missing folders are made.
pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let old = fs::metadata(path).ok();
    match &old {
        Some(old) if !old.is_file() => fail!("{}: is not a regular file", path.display()),
        Some(old) if old.permissions().readonly() => fail!("{}: is read-only", path.display()),
        _ => {}
    }
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder).at(folder)?;
    let mode = Permissions::from_mode(if old.is_some() { 0o600 } else { 0o666 });
    let mut draft =
        tempfile::Builder::new().prefix(".selkie-").permissions(mode).tempfile_in(folder).at(path)?;
    draft.write_all(bytes).at(path)?;
    if let Some(old) = old {
        // Only root may give a file away; for anyone else the owner is already right or cannot be.
        let _ = std::os::unix::fs::fchown(draft.as_file(), Some(old.uid()), Some(old.gid()));
        draft.as_file().set_permissions(old.permissions()).at(path)?;
    }
    draft.as_file().sync_data().at(path)?;
    draft.persist(path).map(drop).at(path)
}

pub fn create_private_folder(folder: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder).at(folder)
}

/// Opens or creates a file that only this user can read, for reading and appending.
pub fn open_private(path: &Path) -> Result<File> {
    let open = || File::options().read(true).append(true).create(true).mode(0o600).open(path);
    match open() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            create_private_folder(path.parent().unwrap_or(path))?;
            open().at(path)
        }
        file => file.at(path),
    }
}

/// A unified diff of two texts.
pub fn diff(old: &str, new: &str) -> String {
    let mut config = similar::TextDiff::configure();
    config.timeout(std::time::Duration::from_millis(500));
    config.diff_lines(old, new).unified_diff().context_radius(2).missing_newline_hint(false).to_string()
}
