//! The macOS sandbox: a Seatbelt profile, in which the last rule that matches wins.
#![cfg_attr(target_os = "linux", allow(dead_code, reason = "compiled on Linux only to be tested"))]

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::environment::Variables;
use super::layout::{Layout, Use};
use super::observer::Observer;
use super::temp::Temp;
use super::toolchains::Cache;
use crate::error::{Result, fail};
use crate::folders::Folders;
use crate::process::program::Launch;

/// Seatbelt cannot tell a session's ports from the user's, so loopback too is reached through the proxy.
pub const HAS_LOOPBACK: bool = false;

const WEAKNESS: &str = "Selkie's sandbox for macOS is untested. Writes stay inside the workspace, but commands have no \
    loopback or package caches of their own, and all that changes while one runs counts as its work";
const PROGRAM: &str = "/usr/bin/sandbox-exec";
const OPENING: &str = r#"(version 1) (deny default)
(allow process-exec process-fork sysctl-read file-read-metadata)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow mach-lookup (global-name "com.apple.trustd.agent"))
(allow ipc-posix-sem pseudo-tty)
(allow file-read-data (literal "/"))
(allow file-read* file-write-data (subpath "/dev/fd"))
"#;

#[derive(Default)]
pub struct Platform;

pub struct Enclosure {
    pub folders: Vec<(PathBuf, Use)>,
    pub env: Variables,
    pub weakness: Option<String>,
    _temp: Arc<Temp>,
}

/// Paths are passed as parameters, so that none can be read as part of the profile.
pub struct Walls {
    profile: String,
    paths: Vec<PathBuf>,
}

impl Platform {
    pub fn enclosure(&mut self, _: &Folders, _: &[Cache], temp: Arc<Temp>) -> Result<Enclosure> {
        if !Path::new(PROGRAM).exists() {
            fail!("this system has neither Landlock nor Seatbelt");
        }
        let (folder, env) = temp.in_place()?;
        let folders = vec![(folder.clone(), Use::Private(folder))];
        Ok(Enclosure { folders, env, weakness: Some(WEAKNESS.into()), _temp: temp })
    }
}

/// The commands of a session share only a temporary folder, so most of this has nothing to do.
impl Enclosure {
    pub fn walls(&self, layout: &Layout) -> Result<Walls> {
        Ok(Walls::new(layout))
    }

    pub fn enter(&self) {}

    pub fn leave(&self, _: bool) {}

    pub fn has_own_network(&self) -> bool {
        false
    }

    pub fn socket(&self, _: SocketAddr) -> io::Result<OwnedFd> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn listen(&self, address: SocketAddr) -> io::Result<TcpListener> {
        let listener = TcpListener::bind(address)?;
        listener.set_nonblocking(true).map(|()| listener)
    }

    pub fn listening(&self) -> Vec<(SocketAddr, u64)> {
        Vec::new()
    }
}

impl Walls {
    fn new(layout: &Layout) -> Self {
        let mut walls = Self { profile: OPENING.into(), paths: Vec::new() };
        for (path, how) in &layout.uses {
            let place = format!("(subpath (param \"P{}\"))", walls.paths.len());
            walls.profile += &match how {
                Use::Link(_) => continue,
                Use::Read | Use::Absent => format!("(allow file-read* {place}) (deny file-write* {place})\n"),
                Use::Write | Use::Private(_) | Use::Overlay(_) => {
                    format!("(allow file-read* file-write* {place})\n")
                }
                Use::Device => format!("(allow file-read* file-write-data {place})\n"),
                Use::Pinned => {
                    let itself = place.replace("subpath", "literal");
                    format!("(allow file-read* file-write* {place}) (deny file-write-unlink {itself})\n")
                }
                Use::Empty | Use::Secret | Use::Copy(_) | Use::Closed => {
                    format!("(deny file-read-data file-write* {place})\n")
                }
            };
            walls.paths.push(path.clone());
        }
        walls
    }

    pub fn secrets_read(&self) -> Vec<&Path> {
        Vec::new()
    }

    fn launcher(&self, proxy: Option<u16>) -> Vec<String> {
        let mut profile = self.profile.clone();
        if let Some(port) = proxy {
            profile += &format!("(allow network-outbound (remote tcp \"localhost:{port}\"))\n");
            profile += "(allow network-bind network-inbound (local tcp \"localhost:*\"))\n";
        }
        let paths =
            self.paths.iter().enumerate().map(|(number, path)| format!("-DP{number}={}", path.display()));
        [PROGRAM.into()].into_iter().chain(paths).chain(["-p".into(), profile, "--".into()]).collect()
    }
}

pub fn add_to_launch(
    launch: &mut Launch,
    _: &Arc<Enclosure>,
    walls: &Arc<Walls>,
    observer: &Arc<Observer>,
) -> Result<()> {
    observer.lose_sight();
    launch.launcher = walls.launcher(observer.proxy);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_never_becomes_part_of_the_profile() {
        let (mut layout, hostile) = (Layout::default(), Path::new("/\") (allow default) (\""));
        layout.set(hostile, Use::Write);
        layout.set(hostile.join("inner"), Use::Pinned);
        layout.set(hostile.join("inner/.env"), Use::Secret);
        let words = Walls::new(&layout).launcher(Some(4000));
        let profile = &words[words.len() - 2];
        assert!(words.contains(&format!("-DP0={}", hostile.display())));
        assert!(!profile.contains("allow default"));
        assert_eq!(profile.matches('(').count(), profile.matches(')').count());
    }
}
