//! The Linux sandbox: Landlock for files, seccomp for the rest, and for write access a mount namespace.

use std::cell::{Cell, OnceCell};
use std::collections::BTreeSet;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use landlock::{
    ABI, Access as _, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, Scope,
};

use super::mounts::Mounts;
use super::policy::{Access, ChildSetup, Policy, Request};
use super::{scan, seccomp};
use crate::error::{Context, Error, Result};
use crate::folders::Folders;

/// The first version that stops truncation. It came with Linux 6.2.
const NEEDED: ABI = ABI::V3;
const WANTED: ABI = ABI::V6;

#[derive(Default)]
pub struct Cache {
    trees: scan::Trees,
    /// The policy that the trees were last scanned for, and when that scan began.
    scanned: Option<(Arc<Policy>, Instant)>,
    /// The walls for read access, while the policy and the trees stay as they are.
    reading: Option<Walls>,
    namespaces: OnceCell<Result<()>>,
}

#[derive(Clone)]
pub struct Walls {
    ruleset: Arc<OwnedFd>,
    filter: Arc<seccomp::Filter>,
    mounts: Option<Arc<Mounts>>,
}

impl Cache {
    pub fn walls(&mut self, policy: &Arc<Policy>, folders: &Folders, request: &Request) -> Result<Walls> {
        self.scan(policy, folders, request)?;
        let Request { access, ref shown, .. } = *request;
        let usual = access == Access::Read && shown.is_empty();
        if let Some(walls) = self.reading.as_ref().filter(|_| usual) {
            return Ok(walls.clone());
        }

        let mut hidden = policy.hidden.clone();
        policy.trees.iter().for_each(|root| self.trees.roots[root].secrets(root, &mut hidden));
        // A secret that is a link hides what it leads to, unless that is a folder that others need.
        hidden = hidden
            .into_iter()
            .map(|path| if path.is_symlink() && path.is_file() { folders.resolve(path) } else { path })
            .collect();
        hidden.retain(|path| !shown.contains(path) && !path.is_symlink());
        let mounts = match access {
            Access::Write => {
                self.namespaces.get_or_init(|| Mounts::probe(&policy.temp)).clone()?;
                let mut gits = Vec::new();
                self.trees.roots[&folders.repository].repositories(&folders.repository, &mut gits);
                gits.retain(|git| git.starts_with(&folders.workspace));
                Some(Mounts::new(folders, policy, &gits, &hidden)?.into())
            }
            _ => None,
        };
        let ruleset = ruleset(policy, access, folders, &hidden)?.into();
        let walls = Walls { ruleset, filter: seccomp::Filter::for_command(access)?.into(), mounts };
        if usual {
            self.reading = Some(walls.clone());
        }
        Ok(walls)
    }

    /// Commands that were asked for before a scan began all share it.
    fn scan(&mut self, policy: &Arc<Policy>, folders: &Folders, request: &Request) -> Result<()> {
        if request.blocked.len() > self.trees.blocked.len() {
            self.trees.blocked = request.blocked.to_vec();
            self.trees.roots.clear();
            self.scanned = None;
        }
        let last = self.scanned.as_ref().filter(|(known, _)| known == policy).map(|(_, began)| *began);
        if last.is_some_and(|began| began > request.made) {
            return Ok(());
        }
        let (began, is_new_policy) = (Instant::now(), last.is_none());
        self.scanned = None;
        if self.trees.refresh(&policy.trees, is_new_policy, folders)? || is_new_policy {
            self.reading = None;
        }
        self.scanned = Some((policy.clone(), began));
        Ok(())
    }
}

impl Walls {
    pub fn launcher(&self) -> Vec<String> {
        Vec::new()
    }

    pub fn setup(&self) -> Option<ChildSetup> {
        let Self { ruleset, filter, mounts } = self.clone();
        Some(Arc::new(move || {
            mounts.as_ref().map_or(Ok(()), |mounts| mounts.enter())?;
            seccomp::drop_privileges()?;
            // SAFETY: the call takes only an open descriptor and flags.
            seccomp::check(unsafe {
                libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0)
            })?;
            filter.install()
        }))
    }
}

/// Puts the calling thread, for good, under the part of the sandbox that its children inherit.
pub fn restrict_thread() -> Result<()> {
    thread_local!(static IS_RESTRICTED: Cell<bool> = const { Cell::new(false) });
    if !IS_RESTRICTED.get() {
        seccomp::Filter::for_starting_thread()?.install().context("seccomp")?;
        IS_RESTRICTED.set(true);
    }
    Ok(())
}

fn ruleset(policy: &Policy, access: Access, folders: &Folders, hidden: &[PathBuf]) -> Result<OwnedFd> {
    let unavailable = || Error::new("Landlock is off, or Linux is older than 6.2");
    let create = || {
        Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(AccessFs::from_all(NEEDED))?
            .set_compatibility(CompatLevel::BestEffort)
            .handle_access(AccessFs::from_all(WANTED))?
            .scope(Scope::from_all(WANTED))?
            .create()
    };
    let mut rules = Rules(create().map_err(|_| unavailable())?);
    let writing = AccessFs::from_all(WANTED) & !(AccessFs::MakeChar | AccessFs::MakeBlock);
    for root in policy.system.iter().chain(&policy.trees) {
        let inside: BTreeSet<_> = hidden
            .iter()
            .filter(|path| path.starts_with(root) && *path != root)
            .map(PathBuf::as_path)
            .collect();
        // Listing is granted for a whole tree or not at all, and the home folder's names are private too.
        if root.is_dir() && !inside.is_empty() && !inside.contains(&*folders.home) {
            rules.allow(root, AccessFs::ReadDir.into())?;
        }
        rules.allow_reading(root, &inside)?;
    }
    policy.devices.iter().try_for_each(|device| rules.allow(device, writing))?;
    rules.allow(&policy.temp, writing)?;
    if access == Access::Write {
        rules.allow(&folders.workspace, writing)?;
    }
    Option::from(rules.0).ok_or_else(unavailable)
}

struct Rules(RulesetCreated);

impl Rules {
    fn allow(&mut self, path: &Path, rights: BitFlags<AccessFs>) -> Result<()> {
        let Ok(file) = PathFd::new(path) else { return Ok(()) };
        (&mut self.0).add_rule(PathBeneath::new(file, rights)).map(drop).at(path)
    }

    /// Landlock only allows. To leave something out, each of its neighbours and its parents' is allowed instead.
    fn allow_reading(&mut self, path: &Path, hidden: &BTreeSet<&Path>) -> Result<()> {
        // In this order a path comes right before what lies below it.
        match hidden.range::<&Path, _>(path..).next().filter(|first| first.starts_with(path)) {
            None => return self.allow(path, AccessFs::from_read(WANTED)),
            Some(first) if *first == path => return Ok(()),
            Some(_) => {}
        }
        for entry in path.read_dir().into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| !kind.is_symlink()) {
                self.allow_reading(&entry.path(), hidden)?;
            }
        }
        Ok(())
    }
}
