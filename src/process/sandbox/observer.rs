//! Judges what a running command is about to do with a path, and keeps a list of what was stopped.
//!
//! It tells the command's changes from the user's, and lets the model be told why something failed. A program can
//! change a path between this check and its use. So this is a wall only in the weaker sandbox, for want of a better.
#![cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux reports what a command does"))]

use std::collections::HashSet;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::Serialize;
use tokio::sync::mpsc::UnboundedSender;

use super::git;
use super::layout::{Layout, Use};
use super::own_caches::OwnCaches;
use crate::executor::locked;
use crate::files::{Glob, Stamp, secret};
use crate::folders::Folders;
use crate::snapshot::Writer;

/// The most stops of one kind that are kept.
const MAX_STOPS: usize = 3;
/// What Python and Cargo try to write, and do as well without.
const OPTIONAL: [&str; 4] = ["__pycache__", ".package-cache", ".package-cache-mutate", ".global-cache"];
/// What programs leave in `/dev/shm` to share a lock or memory.
const SHARED_MEMORY: [&str; 3] = ["/dev/shm/sem.", "/dev/shm/psm_", "/dev/shm/pym-"];

/// Something that the sandbox kept a command from.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Stop {
    pub kind: StopKind,
    /// The path, the address, or for a refusal its reason.
    pub what: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum StopKind {
    /// A write to the workspace by a command that may only read.
    ReadOnly,
    /// A write outside the workspace.
    Outside,
    /// A download into the user's package cache. Later commands have one of their own.
    Cache,
    /// A write to git's folder.
    Git,
    /// A write to git's settings or hooks.
    GitSettings,
    /// A write to what is protected in the workspace.
    Protected,
    /// A write to what one of the user's rules asks about.
    Guarded,
    /// A write to a file that is too large for a snapshot.
    Large,
    /// A read or a write of a secret.
    Secret,
    /// The command names a path that it cannot see.
    Hidden,
    /// A connection past the proxy.
    Direct,
    /// A connection by a command that has no network.
    Offline,
    /// A connection that the gate refused.
    Refused,
    /// A connection that was allowed, but that the proxy could not make.
    Unreachable,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    /// Writes a file, or creates it.
    Open,
    /// Creates an entry, and fails if there is one.
    Create,
    /// Changes or removes an entry, and fails if there is none.
    Alter,
    MoveFrom,
    /// Puts there something that exists already, or a link to it.
    MoveTo,
}

/// What a command does with a socket that someone has to act on.
pub enum SocketEvent {
    /// It listens on the socket with this inode.
    Listens(u64),
    /// It connects to a loopback port that is in use on the user's machine, and waits until the function is called.
    Connects(SocketAddr, Box<dyn FnOnce(bool) + Send>),
}

pub struct Observer {
    pub layout: Arc<Layout>,
    pub folders: Arc<Folders>,
    pub own_caches: Option<Arc<OwnCaches>>,
    pub writer: Option<Arc<Writer>>,
    pub guarded: Vec<Glob>,
    /// The proxy's port. Without one the command has no network.
    pub proxy: Option<u16>,
    pub sockets: UnboundedSender<SocketEvent>,
    pub may_write: bool,
    /// The programs that have connected to the proxy.
    pub proxy_clients: Mutex<HashSet<PathBuf>>,
    /// Whether it runs for long enough that secrets can appear meanwhile.
    pub is_job: bool,
    pub has_ended: AtomicBool,
    /// Where its calls are reported. That hangs up when its last process has ended.
    pub reports: OnceLock<Weak<OwnedFd>>,
    pub stops: Mutex<Vec<Stop>>,
    /// The files that it created and that could count as secrets.
    pub created: Mutex<HashSet<PathBuf>>,
}

impl Observer {
    pub fn has_ended(&self) -> bool {
        self.has_ended.load(Ordering::Acquire)
    }

    pub fn may_have_processes(&self) -> bool {
        let Some(reports) = self.reports.get() else { return true };
        reports.upgrade().is_some_and(|reports| {
            let mut state = [PollFd::new(&reports, PollFlags::empty())];
            poll(&mut state, Some(&Timespec::default())).is_err()
                || !state[0].revents().contains(PollFlags::HUP)
        })
    }

    pub fn has_one_client(&self) -> bool {
        locked(&self.proxy_clients).len() == 1
    }

    pub fn note(&self, kind: StopKind, what: impl ToString) {
        let (stop, mut stops) = (Stop { kind, what: what.to_string() }, locked(&self.stops));
        if !stops.contains(&stop) && stops.iter().filter(|other| other.kind == kind).count() < MAX_STOPS {
            stops.push(stop);
        }
    }

    pub fn note_path(&self, kind: StopKind, path: &Path) {
        self.note(kind, self.folders.short(path).display());
    }

    pub fn note_connection(&self, what: impl ToString) {
        self.note(if self.proxy.is_some() { StopKind::Direct } else { StopKind::Offline }, what);
    }

    /// For when what it writes cannot be told.
    pub fn lose_sight(&self) {
        self.writer.iter().for_each(|writer| writer.writes_anywhere());
    }

    /// Whether the change may be tried. `exists` looks at the files as the command sees them.
    pub fn allows(&self, path: &Path, change: Change, exists: impl Fn(&Path) -> bool) -> bool {
        let Some(kind) = self.objection(path, change) else {
            self.record(path, change, exists);
            return true;
        };
        let fails_anyway = match change {
            Change::Create => exists(path) || !path.parent().is_some_and(&exists),
            Change::Alter | Change::MoveFrom => !exists(path),
            Change::Open | Change::MoveTo => !path.parent().is_some_and(&exists),
        };
        let is_optional = path.iter().any(|name| OPTIONAL.iter().any(|optional| name == *optional));
        if !fails_anyway && !is_optional {
            let is_download = self.own_caches.as_ref().is_some_and(|caches| caches.take_over(path));
            self.note_path(if is_download { StopKind::Cache } else { kind }, path);
        }
        fails_anyway
    }

    /// A file that the command created stays its own under a new name.
    pub fn carry_over(&self, from: &Path, to: &Path) {
        let mut created = locked(&self.created);
        if created.contains(from) {
            created.insert(to.into());
        }
    }

    /// What a read of `path` gets in place of its content, if anything.
    pub fn stand_in(&self, path: &Path) -> Option<Use> {
        let how = match self.layout.at(path)? {
            (at, how) if how.hides() => {
                // Where mounts are not to be had, a hidden folder can be listed but its files cannot be opened.
                let is_folder = *how == Use::Empty && (at == path || path.is_dir());
                return if is_folder { None } else { Some(self.tell_of(path, how.clone())) };
            }
            (at, _) if at == path => return None,
            (_, how) => how,
        };
        let was_moved = || Stamp::at(path).is_some_and(|file| self.layout.is_secret_inode(file.inode));
        let in_repository = path.starts_with(&self.folders.repository) && !matches!(how, Use::Private(_));
        let has_appeared = in_repository
            && (self.is_new_secret(path) || was_moved() && !locked(&self.created).contains(path));
        if has_appeared { Some(self.tell_of(path, Use::Secret)) } else { None }
    }

    fn tell_of(&self, path: &Path, how: Use) -> Use {
        if how == Use::Secret {
            self.note_path(StopKind::Secret, path);
        }
        how
    }

    /// One that the layout does not know, because it has been made or moved since the command started.
    fn is_new_secret(&self, path: &Path) -> bool {
        path.file_name().is_some_and(secret::is_env_name)
            && path.starts_with(&self.folders.repository)
            && !self.layout.open_secrets.iter().any(|open| path.starts_with(open))
            && !locked(&self.created).contains(path)
            && path.is_file()
    }

    /// Moving a folder also moves what a rule covers in it.
    fn is_guarded(&self, path: &Path, is_moved: bool) -> bool {
        let is_covered = |path: &Path| self.guarded.iter().any(|glob| glob.covers(path, &self.folders));
        if self.guarded.is_empty()
            || !path.starts_with(&self.folders.repository)
            || path.iter().any(|name| name == ".git")
        {
            return false;
        }
        is_covered(path)
            || is_moved
                && walkdir::WalkDir::new(path).into_iter().flatten().any(|entry| is_covered(entry.path()))
    }

    fn objection(&self, path: &Path, change: Change) -> Option<StopKind> {
        let text = path.as_os_str().as_encoded_bytes();
        let is_kernels =
            path.starts_with("/proc") || path.starts_with("/dev") && !path.starts_with("/dev/shm");
        if is_kernels || SHARED_MEMORY.iter().any(|start| text.starts_with(start.as_bytes())) {
            return None;
        }
        let is_moved = matches!(change, Change::MoveFrom | Change::MoveTo);
        let in_workspace = path.starts_with(&self.folders.workspace);
        Some(match self.layout.at(path) {
            Some((at, Use::Pinned)) if at == path && is_moved => StopKind::Protected,
            Some((_, how)) if how.takes_writes() => {
                if change == Change::MoveTo && self.layout.below(path).any(|(_, how)| *how == Use::Absent) {
                    StopKind::Protected
                } else if self.is_guarded(path, is_moved) {
                    StopKind::Guarded
                } else if self.is_new_secret(path) {
                    StopKind::Secret
                } else {
                    return None;
                }
            }
            Some((_, Use::Secret)) => StopKind::Secret,
            _ if in_workspace && !self.may_write => StopKind::ReadOnly,
            _ if self.layout.too_large.iter().any(|large| large == path) => StopKind::Large,
            _ if path.iter().any(|name| name == ".git") => {
                if git::is_setting(path, &self.layout) {
                    StopKind::GitSettings
                } else {
                    StopKind::Git
                }
            }
            _ if in_workspace => StopKind::Protected,
            _ => StopKind::Outside,
        })
    }

    fn record(&self, path: &Path, change: Change, exists: impl Fn(&Path) -> bool) {
        if !path.starts_with(&self.folders.repository) {
            return;
        }
        if let Some(writer) = &self.writer {
            match change {
                Change::MoveFrom | Change::MoveTo => writer.moves(path),
                _ => writer.writes(path),
            }
        }
        let is_new = || {
            matches!(change, Change::Open | Change::Create)
                && secret::depends_on_content(path)
                && !exists(path)
        };
        if self.layout.open_secrets.iter().any(|own| own == path) || is_new() {
            locked(&self.created).insert(path.into());
        }
    }
}
