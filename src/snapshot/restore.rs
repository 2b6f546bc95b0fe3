//! Puts files back as they were, or forward again, and spares what has changed since.
//!
//! It replaces only states that the journal holds, so nothing is lost, and running it twice does no harm.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown, symlink};
use std::path::{Path, PathBuf};

use super::content::{Content, state_at};
use super::journal::{Author, Noted};
use super::net::{Net, is_behind_link, net};
use super::report::{Outcome, Report};
use super::state::{Change, State};
use crate::error::{Context, Result};
use crate::files::{self, DRAFT_PREFIX, Stamp};

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Back,
    Forward,
}

pub struct Restorer<'a> {
    pub content: &'a Content,
    /// The folder for the versions that the report names.
    pub asides: PathBuf,
    pub report: Report,
}

impl Restorer<'_> {
    /// Returns what it changed.
    pub fn restore(&mut self, changes: &[Noted], direction: Direction) -> Result<Vec<Change>> {
        let (own, mut steps) = (net(changes, Author::Session), Vec::new());
        for (path, net) in &own {
            steps.extend(self.plan(path, net, direction)?);
        }
        let folders: BTreeSet<_> = own.keys().filter_map(|path| path.parent()).collect();
        folders.into_iter().for_each(files::remove_stale_drafts);
        // Deeper paths are cleared first and filled last.
        let mut done = Vec::new();
        for step in steps.into_iter().rev() {
            if self.clear(&step)? {
                done.push(step);
            }
        }
        for step in done.iter().rev() {
            self.fill(step)?;
        }
        for step in &done {
            if let State::Folder(permissions) = step.after {
                set_permissions(&step.path, permissions)?;
            }
        }
        if direction == Direction::Back {
            self.name_others(net(changes, Author::Other), &own);
        }
        Ok(done)
    }

    fn plan(&mut self, path: &Path, net: &Net, direction: Direction) -> Result<Option<Change>> {
        let wanted = if direction == Direction::Back { net.before } else { net.after };
        let now = present(path, net)?;
        let is_sessions = net.passed.contains(&now);
        if direction == Direction::Back && now != net.original && (!is_sessions || wanted != net.original) {
            let earlier = self.copy_aside(path, net.original);
            self.report.add(path, Outcome::ChangedSince { earlier });
        } else if !is_sessions && now != wanted {
            self.report.add(path, Outcome::ChangedSince { earlier: None });
        }
        if now == wanted || !is_sessions {
            return Ok(None);
        }
        let is_lost = wanted.content().is_some_and(|id| !self.content.path_of(id).exists());
        if !wanted.is_kept() || is_lost {
            self.report.add(path, Outcome::NotKept(wanted));
            return Ok(None);
        }
        for interim in net.interim.iter().filter(|_| direction == Direction::Back) {
            if let Some(copy) = self.copy_aside(path, *interim) {
                self.report.add(path, Outcome::Interim(copy));
            }
        }
        if let State::Folder(permissions) = now {
            // Its entries may have to change too.
            let _ = set_permissions(path, permissions | 0o700);
        }
        Ok(Some(Change { path: path.into(), before: now, after: wanted }))
    }

    /// Removes what is in the way, and says whether the step can go on.
    fn clear(&mut self, Change { path, before, after }: &Change) -> Result<bool> {
        match (before, after) {
            (State::Absent, _)
            | (State::Folder(_), State::Folder(_))
            | (State::File(..) | State::Link(_), State::File(..) | State::Link(_)) => {}
            (State::Folder(_), _) => match fs::remove_dir(path) {
                Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => {
                    self.report.add(path, Outcome::NotEmpty);
                    return Ok(false);
                }
                removed => removed.at(path)?,
            },
            (State::Output, _) => files::remove_tree(path)?,
            (State::Large(..) | State::Unreadable, _) => self.move_aside(path)?,
            (State::File(..) | State::Link(_), _) => fs::remove_file(path).at(path)?,
        }
        Ok(true)
    }

    fn fill(&mut self, Change { path, after, .. }: &Change) -> Result<()> {
        let folder = path.parent().unwrap_or(path);
        if *after == State::Absent {
            self.report.add(path, Outcome::Removed);
            return Ok(());
        } else if is_behind_link(path) || folder.ancestors().any(Path::is_file) {
            let earlier = self.copy_aside(path, *after);
            self.report.add(path, Outcome::ChangedSince { earlier });
            return Ok(());
        }
        fs::create_dir_all(folder).at(folder)?;
        let owner = path.symlink_metadata().or_else(|_| folder.metadata()).at(folder)?;
        self.put(path, *after)?;
        // Only root may give a file away; for anyone else the owner is already right or cannot be.
        let _ = lchown(path, Some(owner.uid()), Some(owner.gid()));
        self.report.add(path, Outcome::Restored);
        Ok(())
    }

    /// Replaces a file or a link in one step.
    fn put(&self, path: &Path, state: State) -> Result<()> {
        let (folder, mut drafts) = (path.parent().unwrap_or(path), tempfile::Builder::new());
        drafts.prefix(DRAFT_PREFIX);
        match state {
            State::File(id, permissions) => {
                let mut draft = drafts.tempfile_in(folder).at(path)?;
                draft.write_all(&self.content.read(id).at(path)?).at(path)?;
                set_permissions(draft.path(), permissions)?;
                draft.persist(path).map(drop).at(path)
            }
            State::Link(id) => {
                let target = self.content.read(id).at(path)?;
                let draft = drafts.make_in(folder, |draft| symlink(OsStr::from_bytes(&target), draft));
                draft.at(path)?.persist(path).at(path)
            }
            _ => fs::create_dir_all(path).at(path),
        }
    }

    /// Writes out a version that stays out of the workspace. Failing at that does not stop the rest.
    fn copy_aside(&self, path: &Path, state: State) -> Option<PathBuf> {
        let aside = self.aside(&state.content()?.0.to_hex_with_len(12).to_string(), path).ok()?;
        self.put(&aside, state).ok().map(|()| aside)
    }

    /// The journal does not hold this one, so it is moved and not removed.
    fn move_aside(&mut self, path: &Path) -> Result<()> {
        let aside = self.aside(&format!("{:012x}", fastrand::u64(..1 << 48)), path)?;
        if let Some(stamp) = Stamp::at(path) {
            let _ = set_permissions(path, stamp.permissions() | if path.is_dir() { 0o700 } else { 0o600 });
        }
        let copy = |_| fs::copy(path, &aside).and_then(|_| fs::remove_file(path));
        fs::rename(path, &aside).or_else(copy).at(path)?;
        self.report.add(path, Outcome::MovedAside(aside));
        Ok(())
    }

    fn aside(&self, tag: &str, path: &Path) -> Result<PathBuf> {
        let folder = self.asides.join(tag);
        files::create_private_folder(&folder)?;
        Ok(folder.join(path.file_name().unwrap_or_default()))
    }

    fn name_others(&mut self, others: BTreeMap<PathBuf, Net>, own: &BTreeMap<PathBuf, Net>) {
        for (path, net) in others.iter().filter(|(path, _)| !own.contains_key(*path)) {
            if let Some(earlier) = self.copy_aside(path, net.original) {
                self.report.add(path, Outcome::SomeoneElses(earlier));
            }
        }
    }
}

/// What is at `path`, in the terms in which the journal knows it.
pub fn present(path: &Path, net: &Net) -> Result<State> {
    let Some(stamp) = Stamp::at(path).filter(|_| !is_behind_link(path)) else { return Ok(State::Absent) };
    if net.passed.contains(&State::large(&stamp)) {
        return Ok(State::large(&stamp));
    }
    Ok(match state_at(path)? {
        State::Folder(_) if net.passed.contains(&State::Output) => State::Output,
        State::Folder(_) if path.read_dir().is_err() => State::Unreadable,
        state => state,
    })
}

fn set_permissions(path: &Path, permissions: u32) -> Result<()> {
    fs::set_permissions(path, Permissions::from_mode(permissions)).at(path)
}
