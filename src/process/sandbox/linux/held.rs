//! A system call that a command's filter holds up: its arguments, and the way to answer it.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::calls::Place;
use super::check;
use crate::folders::follow_with;

pub struct Held(libc::seccomp_notif);

pub enum Answer {
    Go,
    Fail(i32),
    /// Selkie has done it.
    Done,
    /// An open gets a file with this content.
    Open(Arc<[u8]>),
    /// Someone else answers it.
    Later,
}

impl Held {
    pub fn receive(listener: &OwnedFd) -> io::Result<Self> {
        // SAFETY: the kernel wants all zeroes, and fills them in.
        unsafe {
            let mut call: libc::seccomp_notif = std::mem::zeroed();
            check(libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call))
                .map(|_| Self(call))
        }
    }

    pub fn id(&self) -> u64 {
        self.0.id
    }

    /// Which system call it is.
    pub fn number(&self) -> libc::c_long {
        self.0.data.nr.into()
    }

    pub fn argument(&self, number: usize) -> u64 {
        self.0.data.args[number]
    }

    /// The socket address in its second and third arguments.
    pub fn address(&self) -> Option<Vec<u8>> {
        self.memory(1, (self.argument(2) as usize).min(size_of::<libc::sockaddr_storage>()))
    }

    /// The file that a socket address names, if it names one.
    pub fn socket_path(&self, address: &[u8]) -> Option<PathBuf> {
        let name = address.get(2..)?.split(|byte| *byte == 0).next().filter(|name| !name.is_empty())?;
        if family(address)? == libc::AF_UNIX {
            Some(self.resolve(&self.start(None)?, name, true))
        } else {
            None
        }
    }

    pub fn is_tcp(&self) -> bool {
        let mut protocol = [0; 32];
        rustix::fs::getxattr(self.descriptor(0), "system.sockprotoname", &mut protocol).is_err()
            || protocol.starts_with(b"TCP")
    }

    pub fn is_link(&self) -> bool {
        self.number() == libc::SYS_linkat
    }

    pub fn spares_link(&self) -> bool {
        let flags = match self.number() {
            libc::SYS_utimensat => self.argument(3),
            libc::SYS_fchownat => self.argument(4),
            _ => 0,
        };
        flags as i32 & libc::AT_SYMLINK_NOFOLLOW != 0
    }

    /// Up to `length` bytes from where an argument points.
    pub fn memory(&self, argument: usize, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0u8; length];
        let ours = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: length };
        let theirs = libc::iovec { iov_base: self.argument(argument) as *mut _, iov_len: length };
        // SAFETY: it writes only into `bytes`, within their length.
        let count = unsafe { libc::process_vm_readv(self.0.pid as i32, &ours, 1, &theirs, 1, 0) };
        bytes.truncate(usize::try_from(count).ok()?);
        Some(bytes)
    }

    pub fn text(&self, argument: usize) -> Option<Vec<u8>> {
        if self.argument(argument) == 0 {
            return Some(Vec::new());
        }
        let mut bytes = self.memory(argument, libc::PATH_MAX as usize)?;
        bytes.truncate(memchr::memchr(0, &bytes)?);
        Some(bytes)
    }

    /// The real path, as the caller sees its files.
    pub fn path(&self, place: Place) -> Option<PathBuf> {
        let text = place.text.map_or(Some(Vec::new()), |argument| self.text(argument))?;
        let start = if text.starts_with(b"/") { "/".into() } else { self.start(place.start)? };
        Some(self.resolve(&start, &text, place.follows))
    }

    fn start(&self, argument: Option<usize>) -> Option<PathBuf> {
        let argument = argument.filter(|argument| self.argument(*argument) as i32 != libc::AT_FDCWD);
        let target =
            argument.map_or_else(|| self.in_proc("cwd"), |argument| self.descriptor(argument)).read_link();
        // A pipe, a socket or a bad descriptor has no place among the files.
        Some(target.ok().filter(|target| target.is_absolute()).unwrap_or_else(|| "/proc".into()))
    }

    fn resolve(&self, start: &Path, text: &[u8], follows: bool) -> PathBuf {
        let path = Path::new(std::ffi::OsStr::from_bytes(text));
        let read_link = |link: &Path| match link.to_str() {
            Some("/proc/self" | "/proc/thread-self") => Some(self.in_proc("")),
            _ if link.starts_with("/proc") => link.read_link().ok(),
            _ => self.seen(link).read_link().ok(),
        };
        match (path.parent(), path.file_name()) {
            (Some(folder), Some(name)) if !follows => follow_with(start, folder, read_link).join(name),
            _ => follow_with(start, path, read_link),
        }
    }

    pub fn finds(&self, path: &Path) -> bool {
        self.seen(path).symlink_metadata().is_ok()
    }

    /// The way from here to what the caller has at `path`.
    fn seen(&self, path: &Path) -> PathBuf {
        self.in_proc("root").join(path.strip_prefix("/").unwrap_or(path))
    }

    pub fn descriptor(&self, argument: usize) -> PathBuf {
        self.in_proc(&format!("fd/{}", self.argument(argument) as i32))
    }

    pub fn in_proc(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.0.pid).into()
    }
}

/// An answer to a call that has been interrupted goes nowhere, which is right.
pub fn answer_call(listener: &OwnedFd, id: u64, answer: Answer) {
    let (error, flags) = match answer {
        Answer::Later => return,
        Answer::Go => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
        Answer::Done => (0, 0),
        Answer::Fail(error) => (-error, 0),
        Answer::Open(bytes) if hand_over(listener, id, &bytes).is_ok() => return,
        Answer::Open(_) => (-libc::EACCES, 0),
    };
    let response = libc::seccomp_notif_resp { id, val: 0, error, flags };
    // SAFETY: the call only reads the response.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &response) };
}

fn hand_over(listener: &OwnedFd, id: u64, bytes: &[u8]) -> io::Result<()> {
    let mut file = File::from(rustix::fs::memfd_create("stand-in", rustix::fs::MemfdFlags::CLOEXEC)?);
    file.write_all(bytes)?;
    file.rewind()?;
    let (flags, srcfd) = (libc::SECCOMP_ADDFD_FLAG_SEND as u32, file.as_raw_fd() as u32);
    let request =
        libc::seccomp_notif_addfd { id, flags, srcfd, newfd: 0, newfd_flags: libc::O_CLOEXEC as u32 };
    // SAFETY: the call only reads the request.
    check(unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &request) }).map(drop)
}

/// A `sockaddr_in` or `sockaddr_in6`. Connecting to no address in particular means loopback.
pub fn internet_address(bytes: &[u8]) -> Option<SocketAddr> {
    let field = |at: usize| <[u8; 2]>::try_from(bytes.get(at..at + 2)?).ok();
    let host = match family(bytes)? {
        libc::AF_INET => IpAddr::from(<[u8; 4]>::try_from(bytes.get(4..8)?).ok()?),
        libc::AF_INET6 => IpAddr::from(<[u8; 16]>::try_from(bytes.get(8..24)?).ok()?).to_canonical(),
        _ => return None,
    };
    let host = match host {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        host => host,
    };
    Some((host, u16::from_be_bytes(field(2)?)).into())
}

pub fn family(address: &[u8]) -> Option<i32> {
    Some(u16::from_ne_bytes(*address.first_chunk()?).into())
}
