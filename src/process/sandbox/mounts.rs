//! The mount namespace of a command with write access.
//!
//! Landlock cannot take back, deeper down, what it has allowed for the workspace. Mounts can.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString};
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::ptr::null;

use walkdir::WalkDir;

use super::policy::{GIT_SETTINGS, Policy};
use super::seccomp::check;
use crate::error::{Context, Result};
use crate::files::secret::is_secret_entry;
use crate::folders::Folders;

const READ_ONLY: u64 = 0x1;
const NO_DEVICES: u64 = 0x4;

/// Everything is worked out beforehand, because the child may not allocate.
#[derive(Default)]
pub struct Mounts {
    user_map: String,
    group_map: String,
    writable: Vec<CString>,
    /// Folders that lead to something protected. A mount point cannot be renamed out of the way.
    pinned: Vec<CString>,
    read_only: Vec<CString>,
    /// With whether it is a folder.
    hidden: Vec<(CString, bool)>,
    /// Files that would give git other hooks and settings. What does not exist cannot be made read-only, so
    /// these are removed afterwards.
    unwanted: Vec<PathBuf>,
}

impl Drop for Mounts {
    fn drop(&mut self) {
        self.unwanted.iter().for_each(|path| drop(std::fs::remove_file(path)));
    }
}

impl Mounts {
    /// `gits` are the workspace's `.git` folders.
    pub fn new(folders: &Folders, policy: &Policy, gits: &[PathBuf], hidden: &[PathBuf]) -> Result<Self> {
        let workspace = &folders.workspace;
        gits.iter().try_for_each(|git| std::fs::create_dir_all(git.join("hooks")).at(git))?;
        let in_gits = gits.iter().flat_map(|git| GIT_SETTINGS.map(|name| git.join(name)));
        let link = Some(workspace.join(".git")).filter(|git| git.is_file());
        let hidden: Vec<_> =
            hidden.iter().filter(|path| path.starts_with(workspace) && path.exists()).collect();
        // What is hidden by its place, or its folder's name, would be in the open after a rename.
        let placed = hidden
            .iter()
            .copied()
            .filter(|path| *path != workspace && (path.is_dir() || !is_secret_entry(path)));
        let all: BTreeSet<_> =
            policy.protected.iter().chain(placed).cloned().chain(in_gits).chain(link).collect();
        let (protected, absent): (Vec<_>, Vec<_>) = all.into_iter().partition(|path| path.exists());
        let parents =
            protected.iter().flat_map(|path| path.ancestors().skip(1).take_while(|p| *p != workspace));
        let pinned: BTreeSet<_> = parents.collect();

        let mut mounts = Self::writing(&[workspace, &policy.temp]);
        mounts.pinned = pinned.into_iter().map(c_path).collect();
        mounts.read_only = protected.iter().map(|path| c_path(path)).collect();
        mounts.unwanted = absent
            .into_iter()
            .filter(|path| path.ends_with("commondir") || path.ends_with("config.worktree"))
            .collect();
        for path in hidden {
            if path.is_dir() && (folders.is_private(path) || policy.hidden.contains(path)) {
                mounts.hidden.push((c_path(path), true));
                continue;
            }
            // A secret folder's files are hidden one by one: git would commit an empty one as their deletion.
            let files = WalkDir::new(path).into_iter().flatten().filter(|entry| entry.file_type().is_file());
            mounts.hidden.extend(files.map(|file| (c_path(file.path()), false)));
        }
        Ok(mounts)
    }

    /// Whether this system lets the user make such a namespace.
    pub fn probe(temp: &Path) -> Result<()> {
        let (mounts, mut command) = (Self::writing(&[temp]), std::process::Command::new("/bin/sh"));
        // SAFETY: `enter` makes only system calls.
        unsafe { command.args(["-c", ""]).env_clear().pre_exec(move || mounts.enter()) };
        command.status().map(drop).context("write access needs user namespaces, which this system refuses")
    }

    fn writing(folders: &[&Path]) -> Self {
        let (user, group) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
        let mut mounts = Self::default();
        (mounts.user_map, mounts.group_map) = (format!("{user} {user} 1"), format!("{group} {group} 1"));
        mounts.writable = folders.iter().map(|folder| c_path(folder)).collect();
        mounts
    }

    pub fn enter(&self) -> io::Result<()> {
        let mut cwd = [0; libc::PATH_MAX as usize];
        // SAFETY: getcwd writes a C string within the buffer's length, and unshare takes only flags.
        let privileged = unsafe {
            check(if libc::getcwd(cwd.as_mut_ptr(), cwd.len()).is_null() { -1 } else { 0 })?;
            let privileged = libc::unshare(libc::CLONE_NEWNS) == 0;
            check(if privileged { 0 } else { libc::unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWNS) })?;
            privileged
        };
        if !privileged {
            write(c"/proc/self/setgroups", "deny")?;
            write(c"/proc/self/uid_map", &self.user_map)?;
            write(c"/proc/self/gid_map", &self.group_map)?;
        }
        mount(c"none", c"/", c"", libc::MS_REC | libc::MS_PRIVATE)?;
        // Read-only everywhere else also stops chmod and its like, which Landlock does not see.
        set_attributes(c"/", libc::AT_RECURSIVE, READ_ONLY, 0)?;
        for folder in &self.writable {
            bind(folder, folder)?;
            set_attributes(folder, 0, 0, READ_ONLY)?;
        }
        self.pinned.iter().try_for_each(|folder| bind(folder, folder))?;
        for path in &self.read_only {
            bind(path, path)?;
            set_attributes(path, libc::AT_RECURSIVE, READ_ONLY, 0)?;
        }
        for (path, is_folder) in &self.hidden {
            if *is_folder { mount(c"none", path, c"tmpfs", 0) } else { bind(c"/dev/null", path) }?;
            set_attributes(path, 0, READ_ONLY | NO_DEVICES, 0)?;
        }
        // SAFETY: `cwd` is the C string from above. The old current folder lies under the new mounts.
        check(unsafe { libc::chdir(cwd.as_ptr()) })
    }
}

fn c_path(path: &Path) -> CString {
    CString::new(path.as_os_str().as_encoded_bytes()).expect("paths from the file system hold no NUL")
}

fn write(path: &CStr, text: &str) -> io::Result<()> {
    let file = rustix::fs::open(path, rustix::fs::OFlags::WRONLY, rustix::fs::Mode::empty())?;
    Ok(rustix::io::write(file, text.as_bytes()).map(drop)?)
}

fn bind(source: &CStr, target: &CStr) -> io::Result<()> {
    mount(source, target, c"", libc::MS_BIND | libc::MS_REC)
}

fn mount(source: &CStr, target: &CStr, kind: &CStr, flags: libc::c_ulong) -> io::Result<()> {
    // SAFETY: all pointers are C strings or null.
    check(unsafe { libc::mount(source.as_ptr(), target.as_ptr(), kind.as_ptr(), flags, null()) })
}

fn set_attributes(path: &CStr, flags: libc::c_int, set: u64, clear: u64) -> io::Result<()> {
    let attributes = [set, clear, 0, 0];
    let size = size_of_val(&attributes);
    // SAFETY: `attributes` has the layout of `struct mount_attr`, and its size is passed along.
    check(unsafe {
        libc::syscall(libc::SYS_mount_setattr, libc::AT_FDCWD, path.as_ptr(), flags, &attributes, size)
    })
}
