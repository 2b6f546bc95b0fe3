//! Finds the secrets in a tree. Landlock knows inodes and not names, so they must be listed.
//!
//! Only a folder whose change time has moved is read again.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use crate::error::{Result, fail};
use crate::files::Glob;
use crate::files::secret::is_secret_entry;
use crate::folders::Folders;

const MAX_FOLDERS: usize = 300_000;
/// A folder that changed this recently could change again within one tick of the file system's clock.
const TICK_NANOS: i128 = 20_000_000;
/// What marks a folder of dependencies or build products, by its name or by a file in it.
const BULK_NAMES: [&str; 2] = [".git", "node_modules"];
const BULK_MARKS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];

#[derive(Default)]
pub struct Folder {
    stamp: Option<(u64, i128)>,
    secrets: Vec<OsString>,
    folders: BTreeMap<OsString, Folder>,
    /// Whether it is large and not written by hand. It is then searched again only when its top changes.
    pub bulk: bool,
}

/// One pass over a tree.
pub struct Scan<'a> {
    pub folders: &'a Folders,
    /// What the user's rules hide.
    pub blocked: &'a [Glob],
    pub visited: usize,
}

impl Folder {
    /// Catches up with the disk, and says whether anything changed.
    pub fn refresh(&mut self, path: &mut PathBuf, scan: &mut Scan) -> Result<bool> {
        scan.visited += 1;
        if scan.visited > MAX_FOLDERS {
            fail!("the workspace has more than {MAX_FOLDERS} folders to search for secrets");
        }
        let stamp = path
            .symlink_metadata()
            .ok()
            .map(|m| (m.ino(), m.ctime() as i128 * 1_000_000_000 + m.ctime_nsec() as i128));
        let mut changed = stamp.is_none() || stamp != self.stamp;
        if changed {
            let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as i128;
            self.stamp = stamp.filter(|(_, time)| (now - time).abs() > TICK_NANOS);
            self.read(path, scan);
        } else if self.bulk {
            return Ok(false);
        }
        for (name, folder) in &mut self.folders {
            path.push(name);
            changed |= folder.refresh(path, scan)?;
            path.pop();
        }
        Ok(changed)
    }

    pub fn secrets(&self, path: &Path, found: &mut Vec<PathBuf>) {
        found.extend(self.secrets.iter().map(|name| path.join(name)));
        self.folders.iter().for_each(|(name, folder)| folder.secrets(&path.join(name), found));
    }

    /// The folders named `.git` in it.
    pub fn repositories(&self, path: &Path, found: &mut Vec<PathBuf>) {
        for (name, folder) in &self.folders {
            if name == ".git" {
                found.push(path.join(name))
            } else {
                folder.repositories(&path.join(name), found)
            }
        }
    }

    fn read(&mut self, path: &Path, Scan { folders: places, blocked, .. }: &Scan) {
        let mut known = std::mem::take(&mut self.folders);
        self.secrets.clear();
        let has_private = path == places.home || places.data.parent() == Some(path);
        for entry in path.read_dir().into_iter().flatten().flatten() {
            let (name, child) = (entry.file_name(), entry.path());
            self.bulk |= BULK_MARKS.iter().any(|mark| name == *mark);
            let is_kernels = path.parent().is_none() && ["proc", "sys", "dev"].iter().any(|top| name == *top);
            if is_secret_entry(&child)
                || has_private && places.is_private(&child)
                || blocked.iter().any(|glob| glob.matches(&child, &places.workspace))
                || is_kernels
            {
                self.secrets.push(name);
            } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                let bulk = BULK_NAMES.iter().any(|bulk| name == *bulk);
                let folder = known.remove(&name).unwrap_or(Folder { bulk, ..Folder::default() });
                self.folders.insert(name, folder);
            }
        }
    }
}
