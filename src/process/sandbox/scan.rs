//! Finds the secrets in a tree. Landlock knows inodes and not names, so they must be listed.
//!
//! Only a folder whose change time has moved is read again, and none is checked while the kernel reports no change.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use super::watch::Watch;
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

/// Watching costs about as much as checking this many folders, so it begins once that has been spent.
const CHECKS_BEFORE_WATCHING: usize = 10_000;

/// All the trees that commands may read.
#[derive(Default)]
pub struct Trees {
    pub roots: HashMap<PathBuf, Folder>,
    /// What the user's rules hide.
    pub blocked: Vec<Glob>,
    watch: Option<Watch>,
    /// A watch that could not begin, or was given up, is not tried again.
    tried_watching: bool,
    checks: usize,
}

#[derive(Default)]
pub struct Folder {
    stamp: Option<(u64, i128)>,
    secrets: Vec<OsString>,
    folders: BTreeMap<OsString, Folder>,
    /// Whether it is large and not written by hand. It is then searched again only when its top changes.
    bulk: bool,
}

/// One pass over a tree.
struct Scan<'a> {
    folders: &'a Folders,
    blocked: &'a [Glob],
    watch: &'a mut Option<Watch>,
    quiet: bool,
    visited: usize,
}

impl Trees {
    /// Catches up with the disk, and says whether anything changed. The first root is the repository, which may
    /// change at any time. The others are taken for bulk, unless skills have been `reloaded`.
    pub fn refresh(&mut self, roots: &[PathBuf], reloaded: bool, folders: &Folders) -> Result<bool> {
        if self.checks >= CHECKS_BEFORE_WATCHING && !self.tried_watching {
            // A folder gets its watch when it is read, so all are read again.
            self.roots.clear();
            (self.watch, self.tried_watching) = (Watch::new(), true);
        }
        let (quiet, mut changed) = (self.watch.as_ref().is_some_and(Watch::is_quiet) && !reloaded, false);
        for (index, root) in roots.iter().enumerate() {
            let is_known = self.roots.contains_key(root);
            let mut tree = self.roots.remove(root).unwrap_or_default();
            let mut scan =
                Scan { folders, blocked: &self.blocked, watch: &mut self.watch, quiet, visited: 0 };
            tree.bulk = index > 0 && !reloaded;
            changed |= tree.refresh(&mut root.clone(), &mut scan, false)?;
            self.checks = self.checks.saturating_add(if is_known { scan.visited } else { 0 });
            self.roots.insert(root.clone(), tree);
        }
        Ok(changed)
    }
}

impl Folder {
    fn refresh(&mut self, path: &mut PathBuf, scan: &mut Scan, in_bulk: bool) -> Result<bool> {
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
            if !in_bulk && stamp.is_some() {
                *scan.watch = scan.watch.take().and_then(|watch| watch.with(path));
            }
            self.read(path, scan);
        } else if self.bulk || scan.quiet {
            return Ok(false);
        }
        for (name, folder) in &mut self.folders {
            path.push(name);
            changed |= folder.refresh(path, scan, in_bulk || self.bulk)?;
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
            self.bulk |= BULK_MARKS.iter().any(|mark| name == *mark) && path != places.repository;
            let is_kernels = path.parent().is_none() && ["proc", "sys", "dev"].iter().any(|top| name == *top);
            if is_secret_entry(&child)
                || has_private && places.is_private(&child)
                || blocked.iter().any(|glob| glob.covers(&child, places))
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
