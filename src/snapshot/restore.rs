//! Puts files back as they were, or forward again, and spares what has changed since.
//!
//! It replaces only states that the journal holds, so nothing is lost, and running it twice does no harm.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Permissions};
use std::io::{ErrorKind, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use super::asides::{Asides, move_to};
use super::content::{Content, state_at};
use super::journal::{Author, Noted};
use super::net::{Net, is_behind_link, net};
use super::report::{Outcome, Report};
use super::state::{Change, State};
use crate::error::{Context, Result};
use crate::files::{self, Stamp};

/// How many files of someone else's are named. A checkout by the user can change thousands while a job runs.
const MAX_OTHERS: usize = 5;

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Back,
    Forward,
}

pub struct Restorer<'a> {
    pub content: &'a Content,
    pub asides: Asides,
    pub report: Report,
}

impl Restorer<'_> {
    /// Returns what it changed. A path that fails is reported, and the rest go on.
    pub fn restore(&mut self, changes: &[Noted], direction: Direction) -> Result<Vec<Change>> {
        let (own, mut steps) = (net(changes, Author::Session), Vec::new());
        for (path, net) in &own {
            steps.extend(self.plan(path, net, direction)?);
        }
        self.drop_impossible(&mut steps);
        let folders: BTreeSet<_> = own
            .keys()
            .filter_map(|path| path.parent())
            .filter(|folder| !is_behind_link(&folder.join(".")))
            .collect();
        folders.iter().for_each(|folder| files::remove_stale_drafts(folder));
        let mut permissions = open_up(folders);

        // Deeper paths are cleared first and filled last.
        steps.reverse();
        steps.retain(|step| self.attempt(step, Self::clear));
        steps.reverse();
        steps.retain(|step| self.attempt(step, Self::fill));
        for Change { path, after, .. } in &steps {
            match after {
                State::Folder(wanted) => permissions.insert(path.clone(), *wanted),
                _ => permissions.remove(path),
            };
        }
        permissions.iter().rev().for_each(|(folder, wanted)| _ = set_permissions(folder, *wanted));

        if direction == Direction::Back {
            self.name_others(net(changes, Author::Other), &own);
        }
        Ok(steps)
    }

    fn plan(&mut self, path: &Path, net: &Net, direction: Direction) -> Result<Option<Change>> {
        let is_back = direction == Direction::Back;
        let (now, wanted) = (present(path, net)?, if is_back { net.before } else { net.after });
        if now == net.original && is_back || now == wanted && !is_back || wanted == State::Unseen {
            return Ok(None);
        }
        if !net.passed.contains(&now) {
            let earlier = if is_back { self.copy_aside(path, net.original) } else { None };
            self.report.add(path, Outcome::ChangedSince { earlier });
            return Ok(None);
        }
        if is_back && wanted != net.original {
            self.report.add(path, Outcome::EditedBetween { earlier: self.copy_aside(path, net.original) });
        }
        for interim in net.interim.iter().filter(|_| is_back) {
            if let Some(copy) = self.copy_aside(path, *interim) {
                self.report.add(path, Outcome::Interim(copy));
            }
        }
        Ok(if now == wanted { None } else { Some(Change { path: path.into(), before: now, after: wanted }) })
    }

    /// What no snapshot holds can come back only from where a move or an earlier rewind has put it.
    fn drop_impossible(&mut self, steps: &mut Vec<Change>) {
        let moved: Vec<_> = steps
            .iter()
            .filter(|step| step.after == State::Absent)
            .map(|step| step.before)
            .filter(|state| !state.is_kept())
            .collect();
        steps.retain(|Change { path, after, .. }| {
            let is_possible = match after.content() {
                Some(id) => self.content.path_of(id).exists(),
                None if *after == State::Unreadable => false,
                None => after.is_kept() || moved.contains(after) || self.asides.parked(*after).is_some(),
            };
            if !is_possible {
                self.report.add(path, Outcome::NotKept(*after));
            }
            is_possible
        });
    }

    fn attempt(&mut self, step: &Change, part: fn(&mut Self, &Change) -> Result<bool>) -> bool {
        part(self, step).unwrap_or_else(|error| {
            self.report.add(&step.path, Outcome::Failed(error));
            false
        })
    }

    /// Removes what is in the way, and says whether the step can go on.
    fn clear(&mut self, Change { path, before, after }: &Change) -> Result<bool> {
        match (before, after) {
            (State::Absent | State::Unseen, _)
            | (State::Folder(_), State::Folder(_))
            | (State::File(..) | State::Link(_), State::File(..) | State::Link(_)) => {}
            (State::File(..) | State::Link(_), _) => fs::remove_file(path).at(path)?,
            (State::Folder(_), _) => match fs::remove_dir(path) {
                Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => {
                    self.report.add(path, Outcome::NotEmpty { earlier: self.copy_aside(path, *after) });
                    return Ok(false);
                }
                removed => removed.at(path)?,
            },
            (State::Output(_) | State::Large(..) | State::Unreadable, _) => {
                if *before == State::Unreadable {
                    let _ = set_permissions(path, 0o700);
                }
                self.report.add(path, Outcome::MovedAside(self.asides.park(path, *before)?));
            }
        }
        Ok(true)
    }

    fn fill(&mut self, Change { path, after, .. }: &Change) -> Result<bool> {
        let folder = path.parent().unwrap_or(path);
        if *after == State::Absent {
            self.report.add(path, Outcome::Removed);
            return Ok(true);
        } else if is_behind_link(path) || folder.ancestors().any(Path::is_file) {
            self.report.add(path, Outcome::ChangedSince { earlier: self.copy_aside(path, *after) });
            return Ok(false);
        }
        fs::create_dir_all(folder).at(folder)?;
        let owner = path.symlink_metadata().or_else(|_| folder.metadata()).at(folder)?;
        let parked = if after.is_kept() { None } else { self.asides.parked(*after) };
        match parked {
            Some(parked) => move_to(&parked, path)?,
            None => self.content.write_out(path, *after)?,
        }
        if matches!(after, State::File(..)) {
            backdate_if_compiled(path);
        }
        // Only root may give a file away; for anyone else the owner is already right or cannot be.
        let _ = lchown(path, Some(owner.uid()), Some(owner.gid()));
        self.report.add(path, Outcome::Restored);
        Ok(true)
    }

    fn copy_aside(&self, path: &Path, state: State) -> Option<PathBuf> {
        self.asides.copy(path, state, self.content)
    }

    fn name_others(&mut self, others: BTreeMap<PathBuf, Net>, own: &BTreeMap<PathBuf, Net>) {
        let others: Vec<_> = others
            .iter()
            .filter(|(path, net)| !own.contains_key(*path) && net.original.content().is_some())
            .collect();
        for (path, net) in others.iter().take(MAX_OTHERS) {
            if let Some(earlier) = self.copy_aside(path, net.original) {
                self.report.add(path, Outcome::SomeoneElses(earlier));
            }
        }
        self.report.unnamed_others = others.len().saturating_sub(MAX_OTHERS);
    }
}

/// What is at `path`, in the terms in which the journal knows it.
pub fn present(path: &Path, net: &Net) -> Result<State> {
    let Some(stamp) = Stamp::at(path).filter(|_| !is_behind_link(path)) else { return Ok(State::Absent) };
    if let Some(unkept) =
        [State::large(&stamp), State::output(path)].into_iter().find(|state| net.passed.contains(state))
    {
        return Ok(unkept);
    }
    Ok(match state_at(path)? {
        State::Folder(_) if path.read_dir().is_err() => State::Unreadable,
        state => state,
    })
}

/// With the present time, an old object file or program would look newer than its source, and `make` would not build it.
fn backdate_if_compiled(path: &Path) {
    /// ELF, a static library, Mach-O, and a Java class or universal binary.
    const SIGNATURES: [[u8; 4]; 4] = [*b"\x7fELF", *b"!<ar", *b"\xcf\xfa\xed\xfe", *b"\xca\xfe\xba\xbe"];
    /// The year 2001. Archives cannot hold times before 1980.
    const LONG_AGO: Duration = Duration::from_secs(1_000_000_000);
    let mut start = [0; 4];
    if let Ok((mut file, _)) = files::open_real(path)
        && file.read_exact(&mut start).is_ok()
        && SIGNATURES.contains(&start)
    {
        let _ = file.set_modified(UNIX_EPOCH + LONG_AGO);
    }
}

/// Makes read-only folders writable, and returns what their permissions were.
fn open_up(folders: BTreeSet<&Path>) -> BTreeMap<PathBuf, u32> {
    let mut before = BTreeMap::new();
    for folder in folders.into_iter().filter(|folder| folder.is_dir() && !folder.is_symlink()) {
        let permissions = Stamp::at(folder).unwrap_or_default().permissions();
        if permissions & 0o700 != 0o700 && set_permissions(folder, permissions | 0o700).is_ok() {
            before.insert(folder.into(), permissions);
        }
    }
    before
}

fn set_permissions(path: &Path, permissions: u32) -> Result<()> {
    fs::set_permissions(path, Permissions::from_mode(permissions)).at(path)
}
