//! Finds the secrets and the git work trees in a tree. A sandbox knows files and not names, so they must be listed.

use std::collections::{BTreeMap, HashMap};
use std::fs::FileType;
use std::path::{Path, PathBuf};

use super::Settings;
use super::layout::Use;
use crate::error::{Result, fail};
use crate::files::{Stamp, Watch, is_output, secret};
use crate::folders::Folders;

const MAX_FOLDERS: usize = 300_000;

#[derive(Clone, Copy, PartialEq)]
enum Found {
    SecretFile,
    SecretFolder,
    /// A link with a secret's name.
    SecretLink,
    /// A socket or a pipe, behind which one of the user's programs may listen.
    Special,
    /// An entry named `.git`.
    Git,
}

#[derive(Default)]
pub struct Scan {
    root: PathBuf,
    found: BTreeMap<PathBuf, Found>,
    watch: Watch,
    /// How many rules there were when the whole tree was last read. It is `None` if that failed.
    rules_seen: Option<usize>,
    /// Whether a file that had to be opened is a secret, for as long as it has this stamp.
    verdicts: HashMap<PathBuf, (Stamp, bool)>,
    /// The secrets in each folder of a build's output. Those are large, and are searched again when their top changes.
    outputs: HashMap<PathBuf, (Option<Stamp>, Vec<PathBuf>)>,
}

/// One pass over a part of the tree.
struct Walk<'a> {
    scan: &'a mut Scan,
    folders: &'a Folders,
    settings: &'a Settings,
    entries: usize,
    visited_folders: usize,
    must_restart: bool,
    /// Whether the home folder or Selkie's data lies in the tree.
    holds_private: bool,
}

impl Scan {
    pub fn new(root: PathBuf) -> Self {
        Self { root, ..Self::default() }
    }

    /// For a tree that is not followed afterwards.
    pub fn once(root: PathBuf, folders: &Folders, settings: &Settings) -> Result<Self> {
        let mut scan = Self { watch: Watch::GivenUp, ..Self::new(root) };
        scan.refresh(folders, settings).map(|()| scan)
    }

    /// Catches up with the disk.
    pub fn refresh(&mut self, folders: &Folders, settings: &Settings) -> Result<()> {
        let is_current = self.rules_seen.take() == Some(settings.blocked.len());
        let changed =
            self.watch.changed().filter(|_| is_current).unwrap_or_else(|| [self.root.clone()].into());
        let holds_private = folders.home.starts_with(&self.root) || folders.data.starts_with(&self.root);
        let mut walk = Walk {
            holds_private,
            scan: self,
            folders,
            settings,
            entries: 0,
            visited_folders: 0,
            must_restart: false,
        };
        let mut last: Option<PathBuf> = None;
        for path in changed {
            let path = walk.scan.to_search(path);
            if !last.as_ref().is_some_and(|last| path.starts_with(last)) {
                walk.search(&path)?;
                last = Some(path);
            }
        }
        self.rules_seen = Some(settings.blocked.len());
        Ok(())
    }

    /// What commands get in place of each secret.
    pub fn hidden(&self, folders: &Folders) -> Vec<(PathBuf, Use)> {
        let hide = |(path, found): (&PathBuf, &Found)| match found {
            Found::SecretFile => Some((path.clone(), Use::Secret)),
            Found::SecretFolder => Some((path.clone(), Use::Empty)),
            // A folder that it leads to may be one that others need.
            Found::SecretLink if path.is_file() => Some((folders.resolve(path), Use::Secret)),
            Found::Special => Some((path.clone(), Use::Closed)),
            Found::SecretLink | Found::Git => None,
        };
        self.found.iter().filter_map(hide).collect()
    }

    pub fn work_trees(&self) -> impl Iterator<Item = &Path> {
        self.found.iter().filter(|(_, found)| **found == Found::Git).filter_map(|(git, _)| git.parent())
    }

    /// What has to be searched again when `path` has changed.
    fn to_search(&self, path: PathBuf) -> PathBuf {
        let is_whole =
            |folder: &&Path| self.outputs.contains_key(*folder) || self.found.contains_key(*folder);
        path.ancestors().filter(is_whole).last().map_or_else(|| path.clone(), Path::to_owned)
    }
}

impl Walk<'_> {
    fn search(&mut self, path: &Path) -> Result<()> {
        loop {
            let below = self.scan.found.range(path.to_owned()..).map(|(known, _)| known);
            for known in below.take_while(|known| known.starts_with(path)).cloned().collect::<Vec<_>>() {
                self.scan.found.remove(&known);
            }
            if let Ok(metadata) = path.symlink_metadata() {
                self.visit(path.into(), metadata.file_type())?;
            }
            if !std::mem::take(&mut self.must_restart) {
                return Ok(());
            }
        }
    }

    fn visit(&mut self, path: PathBuf, kind: FileType) -> Result<()> {
        self.entries += 1;
        let is_root = path.as_os_str() == self.scan.root.as_os_str();
        self.must_restart |= self.scan.watch.begins_at(self.entries);
        if self.must_restart {
            return Ok(());
        }
        let found = if path.as_os_str().as_encoded_bytes().ends_with(b"/.git") {
            Found::Git
        } else if !is_root && self.is_secret(&path, kind) {
            match kind {
                kind if kind.is_dir() => Found::SecretFolder,
                kind if kind.is_symlink() => Found::SecretLink,
                _ => Found::SecretFile,
            }
        } else if kind.is_dir() {
            return self.visit_folder(path);
        } else if kind.is_file() || kind.is_symlink() {
            return Ok(());
        } else {
            Found::Special
        };
        self.scan.found.insert(path, found);
        Ok(())
    }

    fn visit_folder(&mut self, path: PathBuf) -> Result<()> {
        self.visited_folders += 1;
        if self.visited_folders > MAX_FOLDERS {
            fail!("the workspace has more than {MAX_FOLDERS} folders to search for secrets");
        } else if ["/proc", "/sys", "/dev"].iter().any(|kernels| path == Path::new(kernels)) {
            return Ok(());
        }
        self.scan.watch.add(&path);
        let stamp = || Stamp::at(&path).and_then(Stamp::if_settled);
        let mut secrets =
            self.scan.outputs.remove(&path).filter(|(then, _)| then.is_some() && *then == stamp());
        if secrets.is_none() {
            let entries = path.read_dir().into_iter().flatten().flatten();
            let entries: Vec<_> =
                entries.filter_map(|entry| Some((entry.file_name(), entry.file_type().ok()?))).collect();
            let is_top = self.folders.workspace.starts_with(&path) || path == self.scan.root;
            if is_top || !is_output(&path, entries.iter().map(|(name, _)| name.as_os_str())) {
                return entries.into_iter().try_for_each(|(name, kind)| self.visit(path.join(name), kind));
            }
            secrets = Some((stamp(), self.secrets_in_output(&path)));
        }
        if let Some(secrets) = secrets {
            self.scan.found.extend(secrets.1.iter().map(|secret| (secret.clone(), Found::SecretFile)));
            self.scan.outputs.insert(path, secrets);
        }
        Ok(())
    }

    /// A build may copy a `.env`. The keys in packages are public test data, and hiding them would stop an install.
    fn secrets_in_output(&self, folder: &Path) -> Vec<PathBuf> {
        let files =
            walkdir::WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.file_type().is_file());
        let is_secret =
            |file: &walkdir::DirEntry| secret::is_env_name(file.file_name()) || self.is_blocked(file.path());
        files.filter(is_secret).map(walkdir::DirEntry::into_path).collect()
    }

    fn is_blocked(&self, path: &Path) -> bool {
        self.settings.blocked.iter().any(|glob| glob.covers(path, self.folders))
    }

    fn is_secret(&mut self, path: &Path, kind: FileType) -> bool {
        if self.holds_private && self.folders.is_private(path) || self.is_blocked(path) {
            return true;
        } else if !kind.is_file() {
            return secret::is_secret_by_name(path);
        } else if !secret::depends_on_content(path) {
            return false;
        }
        // A watch says which files to open again.
        let is_watched = matches!(self.scan.watch, Watch::Active(_));
        let stamp = if is_watched { None } else { Stamp::at(path).and_then(Stamp::if_settled) };
        let Some(stamp) = stamp else { return secret::is_secret_entry(path) };
        match self.scan.verdicts.get(path) {
            Some((then, verdict)) if *then == stamp => *verdict,
            _ => {
                let verdict = secret::is_secret_entry(path);
                self.scan.verdicts.insert(path.into(), (stamp, verdict));
                verdict
            }
        }
    }
}
