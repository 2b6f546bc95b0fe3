//! Landlock's rules. They also keep a command from looking into any process but its own, and so from Selkie's keys.

use std::collections::BTreeSet;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, Scope,
};

use super::super::layout::{Layout, Use};
use super::check;
use crate::error::{Context, Error, Result};

/// The first version that lets a file move to another folder. It came with Linux 5.19.
const NEEDED_WITH_MOUNTS: ABI = ABI::V2;
/// The first version that stops truncation. It came with Linux 6.2.
const NEEDED_ALONE: ABI = ABI::V3;
const WANTED: ABI = ABI::V6;

/// For a command whose mounts do the rest. Call it in their namespace.
pub fn beside_mounts() -> Result<OwnedFd> {
    let handled =
        AccessFs::from_all(NEEDED_WITH_MOUNTS) & (AccessFs::Refer | AccessFs::MakeChar | AccessFs::MakeBlock);
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(handled);
    let mut rules = Rules(ruleset.and_then(Ruleset::create).map_err(|_| unavailable("5.19"))?);
    rules.allow("/".as_ref(), AccessFs::Refer.into())?;
    rules.finish()
}

/// For the weaker sandbox. It cannot take back, deeper down, what it has allowed for a writable folder.
pub fn alone(layout: &Layout) -> Result<OwnedFd> {
    let create = || {
        Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(AccessFs::from_all(NEEDED_ALONE))?
            .set_compatibility(CompatLevel::BestEffort)
            .handle_access(AccessFs::from_all(WANTED))?
            .scope(Scope::from_all(WANTED))?
            .create()
    };
    let mut rules = Rules(create().map_err(|_| unavailable("6.2"))?);
    let writing = AccessFs::from_all(WANTED) & !(AccessFs::MakeChar | AccessFs::MakeBlock);
    for (path, how) in &layout.uses {
        if how.takes_writes() {
            rules.allow(path, writing)?;
        } else if *how == Use::Read && !path.parent().is_some_and(|folder| layout.shows(folder)) {
            let inside: Vec<_> = layout.below(path).filter(|(_, how)| how.hides()).collect();
            // Listing is granted for a whole tree or not at all.
            if !inside.is_empty() {
                rules.allow(path, AccessFs::ReadDir.into())?;
            }
            rules.allow_reading(path, &inside.into_iter().map(|(path, _)| &**path).collect())?;
        } else if *how == Use::Read && !path.is_dir() {
            rules.allow(path, AccessFs::from_read(WANTED))?;
        }
    }
    if layout.uses.values().any(|how| *how == Use::Write) {
        rules.allow("/dev/shm".as_ref(), writing & !AccessFs::ReadDir)?;
    }
    rules.finish()
}

/// It makes only a system call.
pub fn restrict_self(ruleset: &OwnedFd) -> std::io::Result<()> {
    // SAFETY: the call takes only an open descriptor and flags.
    check(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) }).map(drop)
}

fn unavailable(version: &str) -> Error {
    Error::new(format!("Landlock is off, or Linux is older than {version}"))
}

struct Rules(RulesetCreated);

impl Rules {
    fn allow(&mut self, path: &Path, rights: BitFlags<AccessFs>) -> Result<()> {
        // A command could have put the link there.
        let Some(file) = PathFd::new(path).ok().filter(|_| !path.is_symlink()) else { return Ok(()) };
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
        path.read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .try_for_each(|entry| self.allow_reading(&entry.path(), hidden))
    }

    fn finish(self) -> Result<OwnedFd> {
        Option::from(self.0).ok_or_else(|| unavailable("5.19"))
    }
}
