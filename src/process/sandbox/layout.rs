//! What a command sees at each path. Every kind of sandbox is built from this.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::files::Stamp;
use crate::folders::follow_with;

/// It holds for a path and all below it, down to the next path that has one.
#[derive(Debug, Clone, PartialEq)]
pub enum Use {
    Read,
    Write,
    /// Writable, but not to be moved or removed, because something below it is protected.
    Pinned,
    /// Writable, and really this other folder.
    Private(PathBuf),
    /// The same, but the other folder also shows what the user has here.
    Overlay(PathBuf),
    Device,
    /// A symbolic link to this target.
    Link(PathBuf),
    /// A folder whose entries are hidden.
    Empty,
    /// A file that reads as empty.
    Secret,
    /// A file that reads as this.
    Copy(Arc<[u8]>),
    /// It cannot be opened.
    Closed,
    /// Nothing is there, and nothing may be put there.
    Absent,
}

#[derive(Clone, Default, PartialEq)]
pub struct Layout {
    /// In this order a path comes right before what lies below it.
    pub uses: BTreeMap<PathBuf, Use>,
    /// What looks like a secret, and is left in the open on purpose.
    pub open_secrets: Vec<PathBuf>,
    /// The files that are read-only because no snapshot holds them.
    pub too_large: Vec<PathBuf>,
    /// Which files the paths in `uses` are. One that is replaced loses what was mounted on it, so the layout is then another.
    inodes: Vec<u64>,
}

impl Use {
    pub fn takes_writes(&self) -> bool {
        matches!(self, Self::Write | Self::Pinned | Self::Private(_) | Self::Overlay(_) | Self::Device)
    }

    /// Whether the real content is out of reach.
    pub fn hides(&self) -> bool {
        matches!(self, Self::Empty | Self::Secret | Self::Copy(_) | Self::Closed)
    }
}

impl Layout {
    pub fn set(&mut self, path: impl Into<PathBuf>, how: Use) {
        self.uses.insert(path.into(), how);
    }

    /// The use that holds for `path`, with the path that it is set on.
    pub fn at(&self, path: &Path) -> Option<(&Path, &Use)> {
        path.ancestors().find_map(|above| self.uses.get_key_value(above)).map(|(path, how)| (&**path, how))
    }

    pub fn below<'a>(&'a self, folder: &'a Path) -> impl Iterator<Item = (&'a PathBuf, &'a Use)> {
        let after = self.uses.range::<Path, _>((Bound::Excluded(folder), Bound::Unbounded));
        after.take_while(move |(path, _)| path.starts_with(folder))
    }

    /// Whether the command can change what the user has there. A private folder does not count.
    pub fn is_writable(&self, path: &Path) -> bool {
        matches!(self.at(path), Some((_, Use::Write | Use::Pinned)))
    }

    /// Whether the command finds there what the user does.
    pub fn shows(&self, path: &Path) -> bool {
        self.at(path).is_some_and(|(_, how)| !how.hides() && !matches!(how, Use::Private(_)))
    }

    /// Makes what `path` leads to readable, with the links on the way. Returns its real path, if it exists.
    pub fn show(&mut self, path: &Path) -> Option<PathBuf> {
        let real = self.follow(path)?;
        if !self.shows(&real) {
            self.set(&real, Use::Read);
        }
        Some(real)
    }

    /// Adds only the links on the way.
    pub fn follow(&mut self, path: &Path) -> Option<PathBuf> {
        if !path.exists() {
            return None;
        }
        Some(follow_with(Path::new("/"), path, |link| {
            let target = link.read_link().ok()?;
            if !self.shows(link) {
                self.set(link, Use::Link(target.clone()));
            }
            Some(target)
        }))
    }

    /// Keeps commands from changing or creating `path`.
    pub fn protect(&mut self, path: &Path) {
        if !self.is_writable(path) {
            return;
        }
        match Stamp::at(path) {
            None => self.set(path, Use::Absent),
            Some(_) => {
                self.set(path, Use::Read);
                self.pin_above(path);
            }
        }
    }

    /// Keeps commands from moving a folder above `path`, which would take it out from under its rule.
    pub fn pin_above(&mut self, path: &Path) {
        for folder in path.ancestors().skip(1) {
            if !self.uses.contains_key(folder) && self.is_writable(folder) {
                self.set(folder, Use::Pinned);
            }
        }
    }

    /// Removes what would give git other hooks and settings, in case a command has got it past the observer.
    pub fn remove_unwanted(&self) {
        for (path, _) in self.uses.iter().filter(|(_, how)| **how == Use::Absent) {
            if path.ends_with("commondir") || path.ends_with("config.worktree") {
                let _ = std::fs::remove_file(path);
            }
        }
    }

    /// Whether this is the file of a hidden secret, by whatever path it is reached now.
    pub fn is_secret_inode(&self, inode: u64) -> bool {
        self.uses
            .values()
            .zip(&self.inodes)
            .any(|(how, own)| *own == inode && matches!(how, Use::Secret | Use::Copy(_)))
    }

    pub fn finish(mut self) -> Arc<Self> {
        self.inodes = self.uses.keys().map(|path| Stamp::at(path).unwrap_or_default().inode).collect();
        self.into()
    }
}
