//! Replaces a file in one step, keeping its mode and owner.

use std::fs::{self, File, Metadata};
use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Mode, OFlags, openat, renameat, unlinkat};

use super::plain::open_without_links;
use crate::error::{Context, Result, fail};

/// What the names of drafts begin with.
pub const DRAFT_PREFIX: &str = ".selkie-draft-";
/// As many as the tempfile crate puts after that.
const RANDOM_LETTERS: usize = 6;

const FOLDER: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

/// A file's next content. Dropping it leaves the file as it was.
pub struct Draft {
    path: PathBuf,
    old: Option<Metadata>,
    /// The folders that were made for it, outermost first.
    pub new_folders: Vec<PathBuf>,
    /// Held open, so that a link which is put in its place cannot lead the file elsewhere.
    folder: OwnedFd,
    name: String,
    file: File,
    is_synced: bool,
}

impl Draft {
    /// The path's links must have been followed. Missing folders are made.
    pub fn of(path: &Path) -> Result<Self> {
        let old = fs::metadata(path).ok();
        match &old {
            Some(old) if !old.is_file() => fail!("{}: is not a regular file", path.display()),
            Some(old) if old.permissions().readonly() => fail!("{}: is read-only", path.display()),
            _ => {}
        }
        let folder = path.parent().unwrap_or(path);
        let mut new_folders: Vec<_> =
            folder.ancestors().take_while(|above| !above.exists()).map(PathBuf::from).collect();
        new_folders.reverse();
        fs::create_dir_all(folder).at(folder)?;
        let folder = open_without_links(folder, FOLDER).at(folder)?;
        let name: String = DRAFT_PREFIX
            .chars()
            .chain(std::iter::repeat_with(fastrand::alphanumeric).take(RANDOM_LETTERS))
            .collect();
        let mode = Mode::from_raw_mode(if old.is_some() { 0o600 } else { 0o666 });
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file = File::from(openat(&folder, &name, flags, mode).at(path)?);
        // A draft that is not locked is taken for one that a kill has left.
        let _ = file.try_lock();
        Ok(Self { path: path.into(), old, new_folders, folder, name, file, is_synced: false })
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
        Ok(super::Stamp::of(&self.file.metadata().at(&self.path)?).permissions())
    }

    /// The file that it will replace.
    pub fn target(&self) -> &Path {
        &self.path
    }

    /// Where its content is until then.
    pub fn location(&self) -> PathBuf {
        self.path.with_file_name(&self.name)
    }

    /// Does all the slow part of publishing.
    pub fn sync(&mut self) -> Result<()> {
        let file = &self.file;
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
        let _ = self.file.unlock();
        renameat(&self.folder, &self.name, &self.folder, self.path.file_name().unwrap_or_default())
            .at(&self.path)?;
        self.name.clear();
        Ok(())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if !self.name.is_empty() {
            let _ = unlinkat(&self.folder, &self.name, AtFlags::empty());
        }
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
