//! Builds a layout as a new root folder, which holds nothing but what the layout names.
//!
//! A running job can put a link wherever it writes, so no path is followed through one.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, Timespec, Timestamps};
use rustix::io::Errno;
use rustix::mount::{self, FsMountFlags, FsOpenFlags, MountAttrFlags, MoveMountFlags, OpenTreeFlags};

use super::super::layout::{Layout, Use};
use super::check;
use crate::files::Stamp;

const READ_ONLY: u64 = 0x1;
const NO_DEVICES: u64 = 0x4;
/// What programs expect in `/dev`, beside the devices.
const LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];

/// The empty files that stand in for secrets. Their times of access say which have been read.
pub struct StandIns {
    folder: OwnedFd,
    /// Each is named by its place in this list.
    secrets: Vec<PathBuf>,
    copies: usize,
}

struct Builder {
    root: OwnedFd,
    stand_ins: StandIns,
    /// Folders of our own, which stay writable until all is mounted in them.
    unsealed: Vec<OwnedFd>,
}

/// Makes the layout this process's root. `scratch` is a folder to build in, and `proc` holds the session's `/proc`.
pub fn enter(layout: &Layout, scratch: &Path, proc: &Path) -> io::Result<StandIns> {
    let work = new_file_system("tmpfs", &[])?;
    attach(&work, &open_real(scratch)?)?;
    let root = new_file_system("tmpfs", &[("mode", "755")])?;
    attach(&root, &child_of(&work, "root".as_ref(), FileType::Directory)?)?;
    let stand_ins = StandIns { folder: work, secrets: Vec::new(), copies: 0 };
    let mut builder = Builder { unsealed: vec![root.try_clone()?], root, stand_ins };

    builder.bind(&open_real(proc)?, "/proc".as_ref(), READ_ONLY)?;
    let terminals = new_file_system("devpts", &[("ptmxmode", "666"), ("mode", "620")])?;
    attach(&terminals, &builder.mount_point("/dev/pts".as_ref(), FileType::Directory)?)?;
    LINKS.iter().try_for_each(|(path, target)| builder.link(path.as_ref(), target.as_ref()))?;
    for (path, how) in &layout.uses {
        match builder.add(path, how) {
            // It has gone or become a link since the layout was made, or it is not ours to reach or to create.
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::EXIST | Errno::ACCESS | Errno::ROFS) => {}
            added => added.map_err(|error| io::Error::other(format!("{}: {error}", path.display())))?,
        }
    }
    builder.unsealed.iter().try_for_each(|folder| set_attributes(folder, READ_ONLY, 0))?;

    rustix::process::fchdir(&builder.root)?;
    rustix::process::pivot_root(".", ".")?;
    mount::unmount(".", mount::UnmountFlags::DETACH)?;
    rustix::process::chdir("/")?;
    Ok(builder.stand_ins)
}

impl Builder {
    fn add(&mut self, path: &Path, how: &Use) -> Result<(), Errno> {
        match how {
            Use::Read | Use::Device => self.bind(&open_real(path)?, path, READ_ONLY),
            Use::Write | Use::Pinned => self.bind(&open_real(path)?, path, 0),
            Use::Private(source) | Use::Overlay(source) => self.bind(&open_real(source)?, path, 0),
            Use::Link(target) => self.link(path, target),
            Use::Closed => self.bind(&open_real("/dev/null".as_ref())?, path, READ_ONLY | NO_DEVICES),
            Use::Secret => {
                let name = self.stand_ins.secrets.len().to_string();
                self.stand_ins.secrets.push(path.into());
                let file = self.stand_ins.create(&name, 0o444, b"")?;
                self.stand_ins.mark_unread(&name)?;
                // A read-only mount would keep no time of access. A write reaches only the stand-in.
                self.bind(&file, path, 0)
            }
            Use::Copy(bytes) => {
                self.stand_ins.copies += 1;
                let permissions = Stamp::at(path).map_or(0o444, |file| file.permissions());
                let file =
                    self.stand_ins.create(&format!("copy{}", self.stand_ins.copies), permissions, bytes)?;
                self.bind(&file, path, READ_ONLY)
            }
            Use::Empty => {
                let empty = new_file_system("tmpfs", &[("mode", "755")])?;
                attach(&empty, &self.mount_point(path, FileType::Directory)?)?;
                self.unsealed.push(empty);
                Ok(())
            }
            Use::Absent => Ok(()),
        }
    }

    fn bind(&self, source: &OwnedFd, path: &Path, attributes: u64) -> Result<(), Errno> {
        let point = self.mount_point(path, FileType::from_raw_mode(fs::fstat(source)?.st_mode))?;
        let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
        let tree =
            mount::open_tree(source, "", flags | OpenTreeFlags::AT_EMPTY_PATH | OpenTreeFlags::AT_RECURSIVE)?;
        if attributes != 0 {
            set_attributes(&tree, attributes, libc::AT_RECURSIVE)?;
        }
        attach(&tree, &point)
    }

    fn link(&self, path: &Path, target: &Path) -> Result<(), Errno> {
        let folder = self.mount_point(path.parent().unwrap_or(path), FileType::Directory)?;
        fs::symlinkat(target, folder, path.file_name().unwrap_or_default())
    }

    /// Opens `path` in the new root, and first makes what is missing.
    fn mount_point(&self, path: &Path, kind: FileType) -> Result<OwnedFd, Errno> {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
            return rustix::io::fcntl_dupfd_cloexec(&self.root, 0);
        };
        match open_in(&self.root, path.strip_prefix("/").unwrap_or(path)) {
            Err(Errno::NOENT) => {
                child_of(&self.mount_point(parent, FileType::Directory)?, name.as_ref(), kind)
            }
            opened => opened,
        }
    }
}

impl StandIns {
    /// The secrets that have been read since this was last asked.
    pub fn read(&self) -> Vec<&Path> {
        let was_read = |(number, _): &(usize, &PathBuf)| {
            let name = number.to_string();
            fs::statat(&self.folder, &name, AtFlags::empty()).is_ok_and(|file| file.st_atime != 0)
                && self.mark_unread(&name).is_ok()
        };
        self.secrets.iter().enumerate().filter(was_read).map(|(_, path)| &**path).collect()
    }

    fn mark_unread(&self, name: &str) -> Result<(), Errno> {
        let unchanged = Timespec { tv_sec: 0, tv_nsec: fs::UTIME_OMIT };
        let times = Timestamps { last_access: Timespec::default(), last_modification: unchanged };
        fs::utimensat(&self.folder, name, &times, AtFlags::empty())
    }

    fn create(&self, name: &str, permissions: u32, bytes: &[u8]) -> Result<OwnedFd, Errno> {
        let flags = OFlags::CREATE | OFlags::WRONLY | OFlags::CLOEXEC;
        let mut file = File::from(fs::openat(&self.folder, name, flags, Mode::from_raw_mode(permissions))?);
        file.write_all(bytes).map_err(|_| Errno::NOMEM)?;
        Ok(file.into())
    }
}

fn open_real(path: &Path) -> Result<OwnedFd, Errno> {
    open_in(CWD, path)
}

fn open_in(folder: impl AsFd, path: &Path) -> Result<OwnedFd, Errno> {
    fs::openat2(folder, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

/// Makes a folder or an empty file, and opens it.
fn child_of(folder: &OwnedFd, name: &Path, kind: FileType) -> Result<OwnedFd, Errno> {
    match kind {
        FileType::Directory => fs::mkdirat(folder, name, Mode::from_raw_mode(0o755))?,
        _ => fs::mknodat(folder, name, FileType::RegularFile, Mode::from_raw_mode(0o444), 0)?,
    }
    open_in(folder, name)
}

fn new_file_system(kind: &str, options: &[(&str, &str)]) -> Result<OwnedFd, Errno> {
    let context = mount::fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    options.iter().try_for_each(|(name, value)| mount::fsconfig_set_string(&context, *name, *value))?;
    mount::fsconfig_create(&context)?;
    mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::MOUNT_ATTR_NOSUID)
}

fn attach(tree: &OwnedFd, point: &OwnedFd) -> Result<(), Errno> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    mount::move_mount(tree, "", point, "", flags)
}

fn set_attributes(tree: &OwnedFd, set: u64, flags: libc::c_int) -> Result<(), Errno> {
    let (attributes, flags) = ([set, 0, 0, 0], flags | libc::AT_EMPTY_PATH);
    let size = size_of_val(&attributes);
    // SAFETY: `attributes` has the layout of `struct mount_attr`, and its size is passed along.
    let result = unsafe {
        libc::syscall(libc::SYS_mount_setattr, tree.as_raw_fd(), c"".as_ptr(), flags, &attributes, size)
    };
    check(result).map(drop).map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::INVAL))
}
