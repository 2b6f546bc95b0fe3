//! The namespaces of a process and of each of its sessions. Descriptors keep them alive.

use std::cell::RefCell;
use std::ffi::CString;
use std::fs::File;
use std::io::{self, PipeWriter};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::ptr::null;

use rustix::fs::{Mode, OFlags, open};
use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_change};
use rustix::thread::move_into_link_name_space;

use super::check;
use crate::process::child::{self, Child, Memory, Steps, in_child};
use crate::process::which;

/// What all sessions of a process share: the right to make namespaces, and the package caches.
pub struct Shared {
    /// Root needs none.
    user: Option<OwnedFd>,
    mounts: OwnedFd,
}

/// A session's own processes, network and shared memory.
pub struct Own {
    user: Option<OwnedFd>,
    network: OwnedFd,
    others: [OwnedFd; 2],
    /// Has the session's `/proc` mounted. Each command's files are built from it.
    mounts: OwnedFd,
    /// The first process. All others end with it, and it ends when its input does, which even `kill -9` causes.
    init: Option<(Child, PipeWriter)>,
}

impl Shared {
    /// `prepare` runs inside, where it may mount.
    pub fn new<T>(prepare: impl FnOnce() -> T) -> io::Result<(Self, T)> {
        let (user, group) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
        in_child(|| {
            let mut own_user = None;
            if unshare(libc::CLONE_NEWNS).is_err() {
                unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWNS)?;
                std::fs::write("/proc/self/setgroups", "deny")?;
                std::fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
                std::fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
                own_user = Some(current("user")?);
            }
            mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?;
            Ok((Self { user: own_user, mounts: current("mnt")? }, prepare()))
        })
    }
}

impl Own {
    /// Its `/proc` is mounted on `proc`.
    pub fn new(shared: &Shared, proc: &Path) -> io::Result<Self> {
        let program =
            which("cat", None, proc).or_else(|| which("cat", std::env::var_os("PATH").as_deref(), proc));
        let c_path = |path: PathBuf| CString::new(path.into_os_string().into_vec());
        let (program, proc) = (c_path(program.ok_or(io::ErrorKind::NotFound)?)?, c_path(proc.into())?);
        let ((input, lifeline), nowhere) = (io::pipe()?, File::options().write(true).open("/dev/null")?);
        let streams = [input.into(), nowhere.try_clone()?.into(), nowhere.into()];

        let made = RefCell::new(None);
        let create = || {
            join(shared.user.iter().chain([&shared.mounts]))?;
            unshare(libc::CLONE_NEWNS | libc::CLONE_NEWNET | libc::CLONE_NEWIPC | libc::CLONE_NEWPID)?;
            raise_loopback()?;
            made.replace(Some((current("net")?, current("ipc")?, current("mnt")?)));
            Ok(())
        };
        let run = || {
            let flags = MountFlags::RDONLY | MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
            mount(c"proc", &*proc, c"proc", flags, None)?;
            rustix::process::chdir(c"/")?;
            // A number from inside, as in a server's pid file, should name no process when it is used outside.
            if let Ok(last) =
                open(c"/proc/sys/kernel/ns_last_pid", OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())
            {
                let _ = rustix::io::write(last, b"4000000");
            }
            // SAFETY: these are a C string and two lists that end in null. With SIGCHLD ignored, orphans are reaped.
            unsafe {
                libc::signal(libc::SIGCHLD, libc::SIG_IGN);
                libc::execve(program.as_ptr(), [c"cat".as_ptr(), null()].as_ptr(), [null()].as_ptr());
            }
            Err(io::Error::last_os_error())
        };
        let steps = Steps { join: Some(&create), ..Steps::only(&run) };
        // SAFETY: `run` makes only system calls.
        let init = unsafe { Child::start(&streams, Memory::Borrowed(child::STACK), steps) }?;
        let (network, memory, mounts) = made.take().expect("the child has made them");
        let processes = File::open(format!("/proc/{}/ns/pid", init.pid))?.into();
        let user = shared.user.as_ref().map(OwnedFd::try_clone).transpose()?;
        Ok(Self { user, network, others: [memory, processes], mounts, init: Some((init, lifeline)) })
    }

    /// The folder in which the kernel lists its sockets.
    pub fn network_tables(&self) -> PathBuf {
        format!("/proc/{}/net", self.init.as_ref().expect("only dropping takes it").0.pid).into()
    }

    /// Puts the calling process, and for the namespace of processes its children, inside. It makes only system calls.
    pub fn join_with(&self, files: &OwnedFd) -> io::Result<()> {
        join(self.user.iter().chain([&self.network, files]).chain(&self.others))
    }

    /// Runs `work` in the session's network.
    pub fn with_network<T>(&self, work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        in_child(|| join(self.user.iter().chain([&self.network])).and_then(|()| work()))
    }

    /// Runs `work` in a new copy of the session's mounts, and returns that too.
    pub fn with_new_mounts<T>(&self, work: impl FnOnce() -> io::Result<T>) -> io::Result<(OwnedFd, T)> {
        in_child(|| {
            join(self.user.iter().chain([&self.mounts]))?;
            unshare(libc::CLONE_NEWNS)?;
            mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
            Ok((current("mnt")?, work()?))
        })
    }

    /// Ends every process in it but the first.
    pub fn end_processes(&self) -> io::Result<()> {
        in_child(|| {
            join(self.user.iter().chain(&self.others))?;
            in_child(|| {
                // Only a process whose parent is outside its namespace sees none.
                if rustix::process::getppid().is_none() {
                    // SAFETY: it only sends a signal, which cannot leave the namespace.
                    unsafe { libc::kill(-1, libc::SIGKILL) };
                }
                Ok(())
            })
        })
    }
}

impl Drop for Own {
    fn drop(&mut self) {
        if let Some((init, lifeline)) = self.init.take() {
            drop(lifeline);
            // It ends only when all its processes have been reaped.
            let _ = std::thread::Builder::new().name("selkie-reaper".into()).spawn(|| init.reap());
        }
    }
}

fn unshare(flags: libc::c_int) -> io::Result<()> {
    // SAFETY: it takes only flags.
    check(unsafe { libc::unshare(flags) }).map(drop)
}

fn current(kind: &str) -> io::Result<OwnedFd> {
    Ok(File::open(format!("/proc/self/ns/{kind}"))?.into())
}

fn join<'a>(namespaces: impl IntoIterator<Item = &'a OwnedFd>) -> io::Result<()> {
    Ok(namespaces.into_iter().try_for_each(|namespace| move_into_link_name_space(namespace.as_fd(), None))?)
}

fn raise_loopback() -> io::Result<()> {
    let socket = std::net::UdpSocket::bind("0.0.0.0:0")?;
    // SAFETY: all zeroes is a valid request, and the call only reads it.
    unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
        request.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_LOOPBACK | libc::IFF_RUNNING) as _;
        check(libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)).map(drop)
    }
}
