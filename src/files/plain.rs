//! The plain operations on a file. They block.

use std::fs::{self, DirBuilder, File};
use std::io::{ErrorKind, Read};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use rustix::fs::{CWD, Mode, OFlags, openat};

use super::draft::Draft;
use crate::error::{Context, Result};

/// The largest file that is held in memory whole.
pub const MAX_READ: u64 = 1 << 30;

const READING: OFlags = OFlags::RDONLY.union(OFlags::NONBLOCK).union(OFlags::CLOEXEC);

/// Opens a regular file. A pipe or a device is refused, since reading it might never end.
pub fn open(path: &Path) -> std::io::Result<(File, fs::Metadata)> {
    open_in(CWD, path)
}

/// Like [`open`], with a relative path starting in `folder`.
pub fn open_in(folder: BorrowedFd, path: &Path) -> std::io::Result<(File, fs::Metadata)> {
    only_regular(openat(folder, path, READING, Mode::empty())?)
}

/// Like [`open`], for a path whose links have been followed and judged. A job could have put a new link there since.
pub fn open_real(path: &Path) -> std::io::Result<(File, fs::Metadata)> {
    only_regular(open_without_links(path, READING)?)
}

pub(super) fn open_without_links(path: &Path, flags: OFlags) -> rustix::io::Result<OwnedFd> {
    #[cfg(target_os = "linux")]
    match rustix::fs::openat2(CWD, path, flags, Mode::empty(), rustix::fs::ResolveFlags::NO_SYMLINKS) {
        // A system without this call has no sandbox either, and so no job that runs unasked.
        Err(rustix::io::Errno::NOSYS) => {}
        opened => return opened,
    }
    #[cfg(target_os = "macos")]
    let flags = flags | OFlags::from_bits_retain(libc::O_NOFOLLOW_ANY as _);
    openat(CWD, path, flags, Mode::empty())
}

fn only_regular(file: OwnedFd) -> std::io::Result<(File, fs::Metadata)> {
    let file = File::from(file);
    let metadata = file.metadata()?;
    match metadata.file_type() {
        kind if kind.is_file() => Ok((file, metadata)),
        kind if kind.is_dir() => Err(std::io::Error::other("is a folder, not a file")),
        _ => Err(std::io::Error::other("is not a regular file")),
    }
}

/// Whether any process has the file open for writing. Where that cannot be told, it may have.
pub fn is_open_for_writing(path: &Path) -> bool {
    if !path.symlink_metadata().is_ok_and(|file| file.is_file()) {
        return false;
    }
    #[cfg(target_os = "linux")]
    if let Ok((file, _)) = open(path) {
        const F_SETSIG: libc::c_int = 10;
        let descriptor = std::os::fd::AsRawFd::as_raw_fd(&file);
        // The kernel gives a lease only on a file that nobody writes. If someone opens it meanwhile we get a signal,
        // so that is made one that is ignored by default.
        // SAFETY: these take only numbers, and closing the file ends the lease.
        return unsafe {
            libc::fcntl(descriptor, F_SETSIG, libc::SIGURG) < 0
                || libc::fcntl(descriptor, libc::F_SETLEASE, libc::F_RDLCK) < 0
                || libc::fcntl(descriptor, libc::F_SETLEASE, libc::F_UNLCK) < 0
        };
    }
    true
}

/// Reads everything, but refuses more than `limit` bytes.
pub fn read_all(source: impl Read, limit: u64) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit { Err(too_large(limit)) } else { Ok(bytes) }
}

pub fn read(path: &Path, limit: u64) -> Result<Vec<u8>> {
    read_opened(open(path).at(path)?, path, limit)
}

/// See [`open_real`].
pub fn read_real(path: &Path, limit: u64) -> Result<Vec<u8>> {
    read_opened(open_real(path).at(path)?, path, limit)
}

fn read_opened((mut file, metadata): (File, fs::Metadata), path: &Path, limit: u64) -> Result<Vec<u8>> {
    if metadata.len() > limit {
        return Err(too_large(limit)).at(path);
    }
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).at(path)?;
    Ok(bytes)
}

pub fn too_large(limit: u64) -> std::io::Error {
    let size =
        if limit.is_multiple_of(1 << 20) { format!("{} MiB", limit >> 20) } else { format!("{limit} bytes") };
    std::io::Error::other(format!("is larger than the limit of {size}"))
}

/// The file's bytes, or `None` if there is no such file.
pub fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        bytes => bytes.map(Some).at(path),
    }
}

pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let current = std::env::current_dir().unwrap_or_default();
    let folder =
        crate::folders::follow_with(&current, path.parent().unwrap_or(path), |link| link.read_link().ok());
    Draft::holding(&folder.join(path.file_name().unwrap_or_default()), bytes)?.publish()
}

pub fn create_private_folder(folder: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder).at(folder)
}

/// Also removes the folders in it that are read-only, as those of Go's packages are.
pub fn remove_tree(folder: &Path) -> Result<()> {
    fn open_up(folder: &Path) {
        let _ = fs::set_permissions(folder, std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let entries = folder.read_dir().into_iter().flatten().flatten();
        entries
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
            .for_each(|entry| open_up(&entry.path()));
    }
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            open_up(folder);
            fs::remove_dir_all(folder).at(folder)
        }
        removed => removed.at(folder),
    }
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
