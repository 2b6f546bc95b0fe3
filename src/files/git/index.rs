//! Git's index and objects, which are only read.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gix_hash::{Kind, ObjectId};
use gix_index::entry::{Flags, Mode, Stage, stat};
use gix_object::{FindExt, FindHeader};

use super::{GitFolders, setting};
use crate::error::{Context, Result, fail};
use crate::files::Stamp;

/// The bytes of touched files that are read to see whether they have changed.
const MAX_COMPARED: u64 = 4 << 20;

/// The files that git tracks. Paths are relative to the work tree.
pub struct Index(gix_index::File);

pub struct Objects(gix_odb::Handle);

impl Index {
    pub fn read(git: &GitFolders) -> Result<Self> {
        let (path, skips_checksum) = (git.own.join("index"), true);
        if path.symlink_metadata().is_ok_and(|file| !file.is_file()) {
            fail!("{}: is not a regular file", path.display());
        }
        gix_index::File::at_or_default(&path, hash_kind(git), skips_checksum, Default::default())
            .map(Self)
            .at(&path)
    }

    /// The version of a file that is staged or committed.
    pub fn version(&self, path: &Path) -> Option<ObjectId> {
        self.0.entry_by_path(path.as_os_str().as_bytes().into()).map(|entry| entry.id)
    }

    /// The same, if the file has not been touched since git last read it.
    pub fn unchanged(&self, path: &Path, now: &Stamp) -> Option<ObjectId> {
        let entry =
            self.0.entry_by_path_and_stage(path.as_os_str().as_bytes().into(), Stage::Unconflicted)?;
        let nanos = |time: stat::Time| i64::from(time.secs) * 1_000_000_000 + i64::from(time.nsecs);
        let (then, written) = (entry.stat, self.0.timestamp());
        let is_same = (nanos(then.mtime), nanos(then.ctime)) == (now.modified, now.changed)
            && (then.ino, u64::from(then.size)) == (now.inode as u32, now.size);
        // A file from the clock tick in which the index was written could have changed again unseen.
        let is_older =
            now.changed < written.unix_seconds() * 1_000_000_000 + i64::from(written.nanoseconds());
        if is_same && is_older { Some(entry.id) } else { None }
    }

    /// The tracked files of a work tree that have been changed or removed, unless too many have been touched to tell
    /// quickly. Git's filters are not run, so a file that they would convert counts as changed once it is touched.
    pub fn changed(&self, work_tree: &Path) -> Option<Vec<PathBuf>> {
        let (mut changed, mut left_to_read) = (Vec::new(), MAX_COMPARED);
        for entry in self.0.entries() {
            let is_file = entry.mode == Mode::FILE || entry.mode == Mode::FILE_EXECUTABLE;
            if !is_file || entry.flags.intersects(Flags::SKIP_WORKTREE | Flags::ASSUME_VALID) {
                continue;
            }
            let name = Path::new(std::ffi::OsStr::from_bytes(entry.path(&self.0)));
            let path = work_tree.join(name);
            let is_same = match Stamp::at(&path) {
                None => false,
                Some(now) if self.unchanged(name, &now).is_some() => true,
                Some(now) => {
                    left_to_read = left_to_read.checked_sub(now.size)?;
                    let content = crate::files::read_real(&path, now.size).unwrap_or_default();
                    gix_object::compute_hash(entry.id.kind(), gix_object::Kind::Blob, &content).ok()
                        == Some(entry.id)
                }
            };
            if !is_same {
                changed.push(path);
            }
        }
        changed.dedup();
        Some(changed)
    }

    /// Forgets the files that git has stored with other line endings, or as a pointer, and those that it lacks.
    pub fn keep_exact(&mut self, objects: &Objects) {
        self.0.remove_entries(|_, _, entry| objects.size(entry.id) != Some(entry.stat.size.into()));
    }

    /// The tracked files below a folder.
    pub fn below(&self, folder: &Path) -> impl Iterator<Item = &Path> {
        let prefix = [folder.as_os_str().as_bytes(), b"/"].concat();
        let entries = if folder.as_os_str().is_empty() {
            self.0.entries()
        } else {
            self.0.prefixed_entries(prefix.as_slice().into()).unwrap_or_default()
        };
        entries.iter().map(|entry| Path::new(std::ffi::OsStr::from_bytes(entry.path(&self.0))))
    }
}

impl Objects {
    pub fn open(git: &GitFolders) -> Result<Self> {
        let folder = git.common.join("objects");
        gix_odb::at(&folder, hash_kind(git)).map(Self).at(&folder)
    }

    pub fn size(&self, id: ObjectId) -> Option<u64> {
        Some(self.0.try_header(&id).ok()??.size)
    }

    pub fn read(&self, id: ObjectId) -> Result<Vec<u8>> {
        Ok(self.0.find_blob(&id, &mut Vec::new()).context("git's objects")?.data.to_vec())
    }
}

fn hash_kind(git: &GitFolders) -> Kind {
    match setting(&git.common, "objectformat").as_deref() {
        Some("sha256") => Kind::Sha256,
        _ => Kind::Sha1,
    }
}
