//! The system calls that the observer is told of, and where their paths are among their arguments.

use libc::*;

use super::super::observer::Change;

/// Calls that the libc crate has no name for everywhere. Their numbers are the same on all architectures.
const FCHMODAT2: c_long = 452;
const SETXATTRAT: c_long = 463;
const REMOVEXATTRAT: c_long = 466;
const FILE_SETATTR: c_long = 469;

/// A path in a call's arguments.
#[derive(Clone, Copy)]
pub struct Place {
    /// The argument with the descriptor that it starts from, if that is not the current folder.
    pub start: Option<usize>,
    /// The argument with its text. Without one it is the descriptor's own path.
    pub text: Option<usize>,
    /// Whether a link at its end is followed.
    pub follows: bool,
}

#[derive(Clone, Copy)]
pub enum Call {
    /// With the argument that holds the flags.
    Open(Place, usize),
    /// The third argument points to the flags.
    OpenHow(Place),
    Change(Place, Change),
    /// It changes a file's owner, times or attributes, none of which a snapshot holds.
    Metadata(Place),
    /// It changes a file's permissions.
    Permissions(Place),
    /// A rename or a hard link, from the first to the second.
    Move(Place, Place),
    Bind,
    Connect,
    Listen,
}

const fn path(text: usize) -> Place {
    Place { start: None, text: Some(text), follows: false }
}

const fn at(start: usize) -> Place {
    Place { start: Some(start), text: Some(start + 1), follows: false }
}

const fn followed(place: Place) -> Place {
    Place { follows: true, ..place }
}

const DESCRIPTOR: Place = Place { start: Some(0), text: None, follows: false };

const CALLS: &[(c_long, Call)] = &[
    (SYS_openat, Call::Open(followed(at(0)), 2)),
    (SYS_openat2, Call::OpenHow(followed(at(0)))),
    (SYS_truncate, Call::Change(followed(path(0)), Change::Alter)),
    (SYS_mkdirat, Call::Change(at(0), Change::Create)),
    (SYS_mknodat, Call::Change(at(0), Change::Create)),
    (SYS_symlinkat, Call::Change(at(1), Change::MoveTo)),
    (SYS_unlinkat, Call::Change(at(0), Change::Alter)),
    (SYS_linkat, Call::Move(followed(at(0)), at(2))),
    (SYS_renameat2, Call::Move(at(0), at(2))),
    #[cfg(not(any(target_arch = "riscv64", target_arch = "loongarch64")))]
    (SYS_renameat, Call::Move(at(0), at(2))),
    (SYS_fchmod, Call::Permissions(DESCRIPTOR)),
    (SYS_fchmodat, Call::Permissions(followed(at(0)))),
    (FCHMODAT2, Call::Permissions(followed(at(0)))),
    (SYS_fchown, Call::Metadata(DESCRIPTOR)),
    (SYS_fchownat, Call::Metadata(followed(at(0)))),
    (SYS_utimensat, Call::Metadata(followed(at(0)))),
    (SYS_setxattr, Call::Metadata(followed(path(0)))),
    (SYS_lsetxattr, Call::Metadata(path(0))),
    (SYS_fsetxattr, Call::Metadata(DESCRIPTOR)),
    (SETXATTRAT, Call::Metadata(followed(at(0)))),
    (SYS_removexattr, Call::Metadata(followed(path(0)))),
    (SYS_lremovexattr, Call::Metadata(path(0))),
    (SYS_fremovexattr, Call::Metadata(DESCRIPTOR)),
    (REMOVEXATTRAT, Call::Metadata(followed(at(0)))),
    (FILE_SETATTR, Call::Metadata(followed(at(0)))),
    (SYS_bind, Call::Bind),
    (SYS_connect, Call::Connect),
    (SYS_listen, Call::Listen),
];

#[cfg(target_arch = "x86_64")]
const OLD_CALLS: &[(c_long, Call)] = &[
    (SYS_open, Call::Open(followed(path(0)), 1)),
    (SYS_creat, Call::Change(followed(path(0)), Change::Open)),
    (SYS_mkdir, Call::Change(path(0), Change::Create)),
    (SYS_mknod, Call::Change(path(0), Change::Create)),
    (SYS_symlink, Call::Change(path(1), Change::MoveTo)),
    (SYS_unlink, Call::Change(path(0), Change::Alter)),
    (SYS_rmdir, Call::Change(path(0), Change::Alter)),
    (SYS_link, Call::Move(path(0), path(1))),
    (SYS_rename, Call::Move(path(0), path(1))),
    (SYS_chmod, Call::Permissions(followed(path(0)))),
    (SYS_chown, Call::Metadata(followed(path(0)))),
    (SYS_lchown, Call::Metadata(path(0))),
    (SYS_utime, Call::Metadata(followed(path(0)))),
    (SYS_utimes, Call::Metadata(followed(path(0)))),
    (SYS_futimesat, Call::Metadata(followed(at(0)))),
];
#[cfg(not(target_arch = "x86_64"))]
const OLD_CALLS: &[(c_long, Call)] = &[];

/// The flags with which opening a file can change it.
pub const WRITING_FLAGS: [c_int; 4] = [O_WRONLY, O_RDWR, O_CREAT, O_TRUNC];

pub fn all() -> impl Iterator<Item = (c_long, Call)> {
    CALLS.iter().chain(OLD_CALLS).copied()
}
