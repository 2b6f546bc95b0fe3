//! Serves the system calls that a command's filter holds up: reads their arguments, and gives the observer's answer.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};

use super::super::branches;
use super::super::layout::Use;
use super::super::observer::{Change, Observer, SocketEvent};
use super::calls::{self, Call, Place, WRITING_FLAGS};
use super::enclosure::Enclosure;
use super::{check, ports};
use crate::executor::locked;
use crate::folders::follow_with;

/// Has the kernel run us on the caller's core, which halves the wait. Older kernels do without.
const SYNC_WAKE_UP: libc::c_ulong = 1;
/// How soon it is noticed that a write is over.
const SEALING: Duration = Duration::from_millis(50);
const DNS: u16 = 53;

pub struct Server {
    pub listener: Arc<OwnedFd>,
    pub observer: Arc<Observer>,
    /// What a command leaves running must not keep its session's sandbox alive.
    pub enclosure: Weak<Enclosure>,
    pub is_weaker: bool,
}

/// One call that is being held up.
struct Held(libc::seccomp_notif);

enum Answer {
    Go,
    Fail(i32),
    /// Selkie has done it.
    Done,
    /// An open gets a file with this content.
    Open(Arc<[u8]>),
    /// Someone else answers it.
    Later,
}

impl Server {
    /// Returns when all of the command's processes have ended.
    pub fn run(self) {
        // SAFETY: the request takes only a number.
        unsafe { libc::ioctl(self.listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
        let mut sealed = Instant::now();
        loop {
            let writer = self.observer.writer.as_ref().filter(|writer| writer.is_writing());
            if let Some(writer) = writer.filter(|_| sealed.elapsed() >= SEALING) {
                writer.seal();
                sealed = Instant::now();
            }
            let (mut ready, patience) =
                ([PollFd::new(&self.listener, PollFlags::IN)], writer.and(SEALING.try_into().ok()));
            match rustix::io::retry_on_intr(|| poll(&mut ready, patience.as_ref())) {
                Ok(0) => continue,
                Ok(_) if ready[0].revents().contains(PollFlags::IN) => {}
                _ => return,
            }
            // The caller may have been interrupted meanwhile.
            let Ok(held) = Held::receive(&self.listener) else { continue };
            // No snapshot would follow what a process does after its command has ended.
            let answer =
                if self.observer.has_ended() { Some(Answer::Fail(libc::EPERM)) } else { self.judge(&held) };
            answer_call(&self.listener, held.0.id, answer.unwrap_or_else(|| self.unreadable()));
        }
    }

    /// The answer to a call whose arguments cannot be read.
    fn unreadable(&self) -> Answer {
        if self.is_weaker {
            return Answer::Fail(libc::EFAULT);
        }
        self.observer.lose_sight();
        Answer::Go
    }

    fn judge(&self, held: &Held) -> Option<Answer> {
        let (_, call) = calls::all().find(|(number, _)| *number == libc::c_long::from(held.0.data.nr))?;
        let change = |place, change| {
            let allowed = self.observer.allows(&held.path(place)?, change, |path| held.finds(path));
            Some(if allowed { Answer::Go } else { Answer::Fail(libc::EROFS) })
        };
        let open = |place, flags: i32| match WRITING_FLAGS.iter().any(|flag| flags & flag != 0) {
            true if flags & libc::O_EXCL != 0 => change(Place { follows: false, ..place }, Change::Create),
            true => change(place, Change::Open),
            false if flags & (libc::O_PATH | libc::O_DIRECTORY) != 0 => Some(Answer::Go),
            false => self.read(held, place),
        };
        match call {
            Call::Open(place, flags) => open(place, held.argument(flags) as i32),
            Call::OpenHow(place) => {
                open(place, u64::from_ne_bytes(held.memory(2, 8)?.try_into().ok()?) as i32)
            }
            Call::Change(place, kind) => change(place, kind),
            Call::Permissions(place) => change(place, Change::Alter),
            // Installers set the times of links that lead out of the workspace.
            Call::Metadata(place) => {
                change(Place { follows: place.follows && !held.spares_link(), ..place }, Change::Alter)
            }
            Call::Move(from, to) if self.notes_branches(&held.path(from)?, &held.path(to)?) => {
                Some(Answer::Done)
            }
            Call::Move(from, to) => match change(from, Change::MoveFrom)? {
                Answer::Go => {
                    self.observer.carry_over(&held.path(from)?, &held.path(to)?);
                    change(to, Change::MoveTo)
                }
                // Programs then copy, which is judged in its turn.
                _ if held.is_link() => Some(Answer::Fail(libc::EXDEV)),
                refusal => Some(refusal),
            },
            Call::Bind => match held.socket_path(&held.address()?) {
                Some(path) if !self.observer.allows(&path, Change::Create, |path| held.finds(path)) => {
                    Some(Answer::Fail(libc::EROFS))
                }
                _ => Some(Answer::Go),
            },
            Call::Connect => self.connect(held),
            Call::Listen => self.listen(held),
        }
    }

    fn notes_branches(&self, from: &Path, to: &Path) -> bool {
        let (layout, is_draft) =
            (&self.observer.layout, to.ends_with("config") && from == to.with_extension("lock"));
        is_draft
            && layout.is_writable(from)
            && layout.uses.get(to) == Some(&Use::Read)
            && branches::take_over(from, to)
    }

    fn read(&self, held: &Held, place: Place) -> Option<Answer> {
        // Mounts hide all else, and following each link takes time.
        if !self.is_weaker && memchr::memmem::find(&held.text(place.text?)?, b".env").is_none() {
            return Some(Answer::Go);
        }
        Some(match self.observer.stand_in(&held.path(place)?) {
            None => Answer::Go,
            Some(Use::Secret) => Answer::Open(Arc::default()),
            Some(Use::Copy(bytes)) => Answer::Open(bytes),
            Some(_) if self.is_weaker => Answer::Fail(libc::ENOENT),
            Some(_) => Answer::Go,
        })
    }

    fn connect(&self, held: &Held) -> Option<Answer> {
        let bytes = held.address()?;
        let Some(address) = internet_address(&bytes) else {
            return Some(if self.is_weaker { self.connect_locally(held, &bytes) } else { Answer::Go });
        };
        let without_network = if self.is_weaker { Answer::Fail(libc::ENETUNREACH) } else { Answer::Go };
        if address.port() == DNS {
            self.observer.note_connection("a name server");
            return Some(without_network);
        } else if !self.is_weaker && !held.is_tcp() {
            // Programs connect a datagram socket only to learn their own address.
            return Some(Answer::Go);
        } else if !address.ip().is_loopback() {
            self.observer.note_connection(address);
            return Some(without_network);
        } else if Some(address.port()) == self.observer.proxy {
            locked(&self.observer.proxy_clients).insert(held.in_proc("exe").read_link().unwrap_or_default());
            return Some(Answer::Go);
        } else if !ports::is_taken(address) {
            return Some(Answer::Go);
        }
        let (listener, id) = (self.listener.clone(), held.0.id);
        let answer = move |may| {
            answer_call(&listener, id, if may { Answer::Go } else { Answer::Fail(libc::ECONNREFUSED) })
        };
        let sent = self.observer.sockets.send(SocketEvent::Connects(address, Box::new(answer)));
        Some(if sent.is_ok() { Answer::Later } else { Answer::Fail(libc::ECONNREFUSED) })
    }

    /// Without mounts, the sockets of the user's programs are in plain sight.
    fn connect_locally(&self, held: &Held, address: &[u8]) -> Answer {
        let layout = &self.observer.layout;
        let is_own = |path: PathBuf| {
            matches!(layout.at(&path), Some((_, Use::Private(_))))
                || layout.open_secrets.contains(&path)
                || locked(&self.observer.created).contains(&path)
        };
        let is_kernel = family(address) == Some(libc::AF_NETLINK);
        if is_kernel || held.socket_path(address).is_some_and(is_own) {
            Answer::Go
        } else {
            Answer::Fail(libc::ENOENT)
        }
    }

    fn listen(&self, held: &Held) -> Option<Answer> {
        let inode = held.descriptor(0).metadata().ok()?.ino();
        locked(&self.enclosure.upgrade()?.listeners).insert(inode);
        let _ = self.observer.sockets.send(SocketEvent::Listens(inode));
        Some(Answer::Go)
    }
}

impl Held {
    fn receive(listener: &OwnedFd) -> io::Result<Self> {
        // SAFETY: the kernel wants all zeroes, and fills them in.
        unsafe {
            let mut call: libc::seccomp_notif = std::mem::zeroed();
            check(libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call))
                .map(|_| Self(call))
        }
    }

    fn argument(&self, number: usize) -> u64 {
        self.0.data.args[number]
    }

    /// The socket address in its second and third arguments.
    fn address(&self) -> Option<Vec<u8>> {
        self.memory(1, (self.argument(2) as usize).min(size_of::<libc::sockaddr_storage>()))
    }

    /// The file that a socket address names, if it names one.
    fn socket_path(&self, address: &[u8]) -> Option<PathBuf> {
        let name = address.get(2..)?.split(|byte| *byte == 0).next().filter(|name| !name.is_empty())?;
        if family(address)? == libc::AF_UNIX {
            Some(self.resolve(&self.start(None)?, name, true))
        } else {
            None
        }
    }

    fn is_tcp(&self) -> bool {
        let mut protocol = [0; 32];
        rustix::fs::getxattr(self.descriptor(0), "system.sockprotoname", &mut protocol).is_err()
            || protocol.starts_with(b"TCP")
    }

    fn is_link(&self) -> bool {
        matches!(libc::c_long::from(self.0.data.nr), libc::SYS_linkat)
    }

    fn spares_link(&self) -> bool {
        let flags = match self.0.data.nr.into() {
            libc::SYS_utimensat => self.argument(3),
            libc::SYS_fchownat => self.argument(4),
            _ => 0,
        };
        flags as i32 & libc::AT_SYMLINK_NOFOLLOW != 0
    }

    /// Up to `length` bytes from where an argument points.
    fn memory(&self, argument: usize, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0u8; length];
        let ours = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: length };
        let theirs = libc::iovec { iov_base: self.argument(argument) as *mut _, iov_len: length };
        // SAFETY: it writes only into `bytes`, within their length.
        let count = unsafe { libc::process_vm_readv(self.0.pid as i32, &ours, 1, &theirs, 1, 0) };
        bytes.truncate(usize::try_from(count).ok()?);
        Some(bytes)
    }

    fn text(&self, argument: usize) -> Option<Vec<u8>> {
        if self.argument(argument) == 0 {
            return Some(Vec::new());
        }
        let mut bytes = self.memory(argument, libc::PATH_MAX as usize)?;
        bytes.truncate(memchr::memchr(0, &bytes)?);
        Some(bytes)
    }

    /// The real path, as the caller sees its files.
    fn path(&self, place: Place) -> Option<PathBuf> {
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

    fn finds(&self, path: &Path) -> bool {
        self.seen(path).symlink_metadata().is_ok()
    }

    /// The way from here to what the caller has at `path`.
    fn seen(&self, path: &Path) -> PathBuf {
        self.in_proc("root").join(path.strip_prefix("/").unwrap_or(path))
    }

    fn descriptor(&self, argument: usize) -> PathBuf {
        self.in_proc(&format!("fd/{}", self.argument(argument) as i32))
    }

    fn in_proc(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.0.pid).into()
    }
}

/// An answer to a call that has been interrupted goes nowhere, which is right.
fn answer_call(listener: &OwnedFd, id: u64, answer: Answer) {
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
fn internet_address(bytes: &[u8]) -> Option<SocketAddr> {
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

fn family(address: &[u8]) -> Option<i32> {
    Some(u16::from_ne_bytes(*address.first_chunk()?).into())
}
