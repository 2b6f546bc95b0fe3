//! What the commands of one session share, and the walls around each.

use std::collections::HashSet;
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rustix::net::{self, AddressFamily, SocketFlags, SocketType};

use super::super::environment::Variables;
use super::super::layout::{Layout, Use};
use super::super::temp::Temp;
use super::super::toolchains::Cache;
use super::mounts::{self, StandIns};
use super::namespaces::{Own, Shared};
use super::{caches, landlock, ports};
use crate::error::{Context, Result};
use crate::executor::locked;
use crate::files::Claim;
use crate::folders::Folders;

const BACKLOG: i32 = 1024;

/// Whether this system gives namespaces is found out at the first command.
#[derive(Default)]
pub enum Platform {
    #[default]
    Untried,
    Namespaces {
        shared: Shared,
        caches: Vec<(PathBuf, Use)>,
        _store: Option<Claim>,
    },
    /// With the reason.
    Weaker(String),
}

pub struct Enclosure {
    /// Its own folders, for each command's layout.
    pub folders: Vec<(PathBuf, Use)>,
    /// The variables that point programs at those.
    pub env: Variables,
    /// Why it is the weaker sandbox, if it is.
    pub weakness: Option<String>,
    pub(super) namespaces: Option<Own>,
    /// The inodes of the sockets that its commands have listened on.
    pub(super) listeners: Mutex<HashSet<u64>>,
    running: Mutex<Commands>,
    temp: Arc<Temp>,
}

#[derive(Default)]
struct Commands {
    count: usize,
    /// Whether one that has ended may have left a process behind.
    has_strays: bool,
}

pub struct Walls {
    pub(super) landlock: OwnedFd,
    /// The mount namespace.
    pub(super) files: Option<OwnedFd>,
    stand_ins: Option<StandIns>,
}

impl Platform {
    pub fn enclosure(&mut self, folders: &Folders, caches: &[Cache], temp: Arc<Temp>) -> Result<Enclosure> {
        let is_first = matches!(self, Self::Untried);
        if is_first {
            *self = Self::with_namespaces(folders, caches).unwrap_or_else(Self::weaker);
        }
        match self {
            Self::Namespaces { shared, caches, .. } => match Own::new(shared, &temp.folder("proc")?) {
                Ok(own) => Enclosure::with_namespaces(own, caches, temp),
                Err(error) if is_first => {
                    *self = Self::weaker(error);
                    self.enclosure(folders, &[], temp)
                }
                Err(error) => Err(error).context("cannot make the session's namespaces"),
            },
            Self::Weaker(reason) => Enclosure::weaker(reason, temp),
            Self::Untried => unreachable!("it has just been tried"),
        }
    }

    fn with_namespaces(folders: &Folders, caches: &[Cache]) -> io::Result<Self> {
        let all = folders.data.join("packages");
        let (shared, (store, caches)) = Shared::new(|| {
            // Without a folder to keep them in, the caches are only read.
            let store = Claim::first_free(&all, &folders.repository, true).ok().flatten();
            let ready = store.as_ref().map(|store| caches::mount_all(caches, &store.folder));
            (store, ready.unwrap_or_default())
        })?;
        std::thread::spawn(move || caches::remove_idle(&all));
        Ok(Self::Namespaces { shared, caches, _store: store })
    }

    fn weaker(error: io::Error) -> Self {
        Self::Weaker(format!(
            "this system refuses user namespaces ({}). Writes stay inside the workspace, but a program that is \
             written to attack the sandbox could read the workspace's secrets, change .git or reach the network",
            error.kind()
        ))
    }
}

impl Enclosure {
    fn with_namespaces(own: Own, caches: &[(PathBuf, Use)], temp: Arc<Temp>) -> Result<Self> {
        let mut folders = caches.to_vec();
        for (path, name) in [("/tmp", "tmp"), ("/var/tmp", "var"), ("/dev/shm", "shm")] {
            folders.push((path.into(), Use::Private(temp.folder(name)?)));
        }
        Ok(Self::new(folders, [("TMPDIR".into(), "/tmp".into())].into(), None, Some(own), temp))
    }

    fn weaker(reason: &str, temp: Arc<Temp>) -> Result<Self> {
        let (folder, env) = temp.in_place()?;
        let folders = vec![(folder.clone(), Use::Private(folder)), ("/proc".into(), Use::Read)];
        Ok(Self::new(folders, env, Some(reason.into()), None, temp))
    }

    fn new(
        folders: Vec<(PathBuf, Use)>,
        env: Variables,
        weakness: Option<String>,
        namespaces: Option<Own>,
        temp: Arc<Temp>,
    ) -> Self {
        Self {
            folders,
            env,
            weakness,
            namespaces,
            listeners: Mutex::default(),
            running: Mutex::default(),
            temp,
        }
    }

    pub fn walls(&self, layout: &Layout) -> Result<Walls> {
        let Some(own) = &self.namespaces else {
            return Ok(Walls { landlock: landlock::alone(layout)?, files: None, stand_ins: None });
        };
        let (scratch, proc) = (self.temp.folder("root")?, self.temp.folder("proc")?);
        let build = || Ok((mounts::enter(layout, &scratch, &proc)?, landlock::beside_mounts()));
        let (files, (stand_ins, landlock)) =
            own.with_new_mounts(build).context("cannot set up the sandbox")?;
        Ok(Walls { landlock: landlock?, files: Some(files), stand_ins: Some(stand_ins) })
    }

    /// Call it before a command starts, and [`leave`](Self::leave) when it has ended.
    pub fn enter(&self) {
        locked(&self.running).count += 1;
    }

    /// The last to leave ends what commands have left running in sessions of their own.
    pub fn leave(&self, has_strays: bool) {
        let mut running = locked(&self.running);
        running.count -= 1;
        running.has_strays |= has_strays;
        if let (0, true, Some(own)) = (running.count, running.has_strays, &self.namespaces) {
            running.has_strays = own.end_processes().is_err();
        }
    }

    /// Whether its loopback is another than the user's.
    pub fn has_own_network(&self) -> bool {
        self.namespaces.is_some()
    }

    /// A TCP socket in its network, which does not block.
    pub fn socket(&self, address: SocketAddr) -> io::Result<OwnedFd> {
        let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let make = || Ok(net::socket_with(family, SocketType::STREAM, flags, None)?);
        self.namespaces.as_ref().map_or_else(make, |own| own.with_network(make))
    }

    pub fn listen(&self, address: SocketAddr) -> io::Result<TcpListener> {
        let socket = self.socket(address)?;
        net::sockopt::set_socket_reuseaddr(&socket, true)?;
        net::bind(&socket, &address)?;
        net::listen(&socket, BACKLOG)?;
        Ok(socket.into())
    }

    /// Where its commands listen now, each with the socket's inode.
    pub fn listening(&self) -> Vec<(SocketAddr, u64)> {
        let tables = self.namespaces.as_ref().map_or_else(|| "/proc/self/net".into(), Own::network_tables);
        let mut all = ports::listening(&tables);
        all.retain(|(_, inode)| locked(&self.listeners).contains(inode));
        all
    }
}

impl Walls {
    /// The secrets whose stand-ins have been read since this was last asked.
    pub fn secrets_read(&self) -> Vec<&Path> {
        self.stand_ins.as_ref().map(StandIns::read).unwrap_or_default()
    }
}
