//! Package caches that read the user's and take writes. What is written is kept for the project's next sandbox.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::mount::{MountFlags, mount};

use super::super::layout::Use;
use super::super::toolchains::Cache;
use crate::files::{self, Claim};
use crate::text::digest;

/// A project's caches are removed when they have not been used for this long.
const MAX_IDLE: Duration = Duration::from_secs(30 * 24 * 3600);

/// Makes the caches ready in `store`. It has to run in a mount namespace.
pub fn mount_all(caches: &[Cache], store: &Path) -> Vec<(PathBuf, Use)> {
    let mut ready: Vec<(PathBuf, Use)> = Vec::new();
    for Cache { path, reads_users } in caches {
        let is_filled = *reads_users && path.is_dir();
        if !is_filled && ready.iter().any(|(above, _)| path.starts_with(above)) {
            continue;
        }
        let folder = store.join(&digest(path.as_os_str().as_encoded_bytes())[..12]);
        let written = folder.join("written");
        if files::create_private_folder(&written).is_err() {
            continue;
        }
        match is_filled.then(|| lay_over(path, &folder)) {
            Some(Ok(merged)) => ready.push((path.clone(), Use::Overlay(merged))),
            // An empty cache works too, but an empty toolchain does not.
            Some(Err(_)) if path.join("bin").exists() => {}
            _ => ready.push((path.clone(), Use::Private(written))),
        }
    }
    ready
}

/// Returns a folder that shows the user's cache with what was written on top.
fn lay_over(users: &Path, folder: &Path) -> io::Result<PathBuf> {
    std::env::set_current_dir(folder)?;
    // `volatile` spares a sync of the whole disk at the end, and leaves a mark that would refuse the next mount.
    let _ = std::fs::remove_dir_all("work/work/incompat");
    ["work", "merged"].into_iter().try_for_each(std::fs::create_dir_all)?;
    // A path could hold a comma or a colon, which the options cannot.
    let lower = File::open(users)?;
    let options = format!(
        "lowerdir=/proc/self/fd/{},upperdir=written,workdir=work,userxattr,volatile",
        lower.as_raw_fd()
    );
    mount(
        "overlay",
        "merged",
        "overlay",
        MountFlags::NOSUID | MountFlags::NODEV,
        Some(&*CString::new(options)?),
    )?;
    Ok(folder.join("merged"))
}

pub fn remove_idle(all: &Path) {
    for folder in all.read_dir().into_iter().flatten().flatten() {
        if let Ok(Some(claim)) = Claim::if_free(folder.path())
            && claim.last_used().elapsed().is_ok_and(|idle| idle > MAX_IDLE)
        {
            let _ = files::remove_tree(&claim.folder);
        }
    }
}
