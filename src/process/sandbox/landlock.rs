//! The Linux sandbox: Landlock for files, seccomp for the rest, and for write access a mount namespace.

use std::cell::OnceCell;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use landlock::{
    ABI, Access as _, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, Scope,
};

use super::mounts::Mounts;
use super::policy::Policy;
use super::{Access, Entrance, scan, seccomp};
use crate::error::{Context, Error, Result};
use crate::files::Glob;
use crate::folders::Folders;

/// The first version that stops truncation. It came with Linux 6.2.
const NEEDED: ABI = ABI::V3;
const WANTED: ABI = ABI::V6;

#[derive(Default)]
pub struct Cache {
    trees: scan::Trees,
    /// The walls for read access, while the policy and the trees stay as they are.
    reading: Option<(Rc<Policy>, Walls)>,
    namespaces: OnceCell<Result<()>>,
}

#[derive(Clone)]
pub struct Walls {
    ruleset: Arc<OwnedFd>,
    filter: Arc<seccomp::Filter>,
    mounts: Option<Arc<Mounts>>,
}

impl Cache {
    pub fn hide(&mut self, paths: &[Glob]) {
        self.trees.blocked.extend_from_slice(paths);
        self.trees.roots.clear();
    }

    pub fn walls(
        &mut self,
        policy: &Rc<Policy>,
        access: Access,
        folders: &Folders,
        shown: &[PathBuf],
    ) -> Result<Walls> {
        let cached = self.reading.take().filter(|(known, _)| known == policy);
        let changed = self.trees.refresh(&policy.trees, cached.is_none(), folders)?;
        self.reading = cached.filter(|_| !changed);
        let usual = access == Access::Read && shown.is_empty();
        if let Some((_, walls)) = self.reading.as_ref().filter(|_| usual) {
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
        let walls = Walls { ruleset, filter: seccomp::Filter::for_commands(access)?.into(), mounts };
        if usual {
            self.reading = Some((policy.clone(), walls.clone()));
        }
        Ok(walls)
    }
}

impl Walls {
    pub fn launcher(&self) -> Vec<String> {
        Vec::new()
    }

    pub fn entrance(&self) -> Option<Entrance> {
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
        let inside: Vec<_> =
            hidden.iter().filter(|path| path.starts_with(root) && *path != root).map(|p| &**p).collect();
        // Listing is granted for a whole tree or not at all, and the home folder's names are private too.
        if root.is_dir() && !inside.is_empty() && !inside.contains(&&*folders.home) {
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
    fn allow_reading(&mut self, path: &Path, hidden: &[&Path]) -> Result<()> {
        if hidden.is_empty() {
            return self.allow(path, AccessFs::from_read(WANTED));
        }
        if hidden.contains(&path) {
            return Ok(());
        }
        for entry in path.read_dir().into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| !kind.is_symlink()) {
                let child = entry.path();
                let inside: Vec<_> = hidden.iter().copied().filter(|path| path.starts_with(&child)).collect();
                self.allow_reading(&child, &inside)?;
            }
        }
        Ok(())
    }
}
