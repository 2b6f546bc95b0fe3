//! Serves the system calls that a command's filter holds up, and gives each the observer's answer.

use std::os::fd::{AsRawFd, OwnedFd};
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
use super::held::{Answer, Held, answer_call, family, internet_address};
use super::ports;
use crate::executor::locked;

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
            answer_call(&self.listener, held.id(), answer.unwrap_or_else(|| self.unreadable()));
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
        let (_, call) = calls::all().find(|(number, _)| *number == held.number())?;
        let change = |place, change| Some(self.change(held, &held.path(place)?, change));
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
            Call::Move(from, to) => Some(self.move_entry(held, &held.path(from)?, &held.path(to)?)),
            Call::Bind => match held.socket_path(&held.address()?) {
                Some(path) => Some(self.change(held, &path, Change::Create)),
                None => Some(Answer::Go),
            },
            Call::Connect => self.connect(held),
            Call::Listen => self.listen(held),
        }
    }

    fn change(&self, held: &Held, path: &Path, change: Change) -> Answer {
        if self.observer.allows(path, change, |path| held.finds(path)) {
            Answer::Go
        } else {
            Answer::Fail(libc::EROFS)
        }
    }

    /// A rename or a hard link.
    fn move_entry(&self, held: &Held, from: &Path, to: &Path) -> Answer {
        if self.notes_branches(from, to) {
            return Answer::Done;
        }
        match self.change(held, from, Change::MoveFrom) {
            Answer::Go => {
                self.observer.carry_over(from, to);
                self.change(held, to, Change::MoveTo)
            }
            // Programs then copy, which is judged in its turn.
            _ if held.is_link() => Answer::Fail(libc::EXDEV),
            refusal => refusal,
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
        let (listener, id) = (self.listener.clone(), held.id());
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
