//! The terms on which a command runs, and one run on those terms.

use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::Access;
use super::builder::Made;
use super::environment::{self, Variables};
use super::layout::{Layout, Use};
use super::observer::{Observer, SocketEvent, Stop, StopKind};
use super::own_caches::OwnCaches;
use super::platform::{self, Enclosure, Walls};
use crate::error::{Context, Result};
use crate::executor::locked;
use crate::files::mask::Mask;
use crate::files::{Glob, Stamp, secret};
use crate::folders::Folders;
use crate::process::program::Launch;
use crate::snapshot::Writer;

#[derive(Clone)]
pub struct Confinement {
    pub access: Access,
    pub(super) env: Variables,
    mask: Mask,
    /// With full access there is none.
    inside: Option<Inside>,
}

#[derive(Clone)]
pub(super) struct Inside {
    pub folders: Arc<Folders>,
    pub layout: Arc<Layout>,
    pub enclosure: Arc<Enclosure>,
    pub own_caches: Option<Arc<OwnCaches>>,
    pub walls: Arc<Walls>,
    /// Where the files that the command creates are noted. One that has seen a secret could have copied it.
    pub made: Option<Arc<Mutex<Made>>>,
}

/// One run of a command in the sandbox. All of its methods may block.
pub struct Running {
    pub observer: Arc<Observer>,
    /// Where the command finds its proxy, if it has a network.
    proxy: Mutex<Option<TcpListener>>,
    inside: Inside,
}

pub type SocketEvents = UnboundedReceiver<SocketEvent>;

/// What one run is for.
pub struct Purpose {
    /// Learns what the command writes.
    pub writer: Option<Arc<Writer>>,
    /// Paths that it may not change, although its layout would let it.
    pub guarded: Vec<Glob>,
    pub is_job: bool,
    pub has_network: bool,
}

impl Confinement {
    pub(super) fn full(env: Variables) -> Self {
        Self { access: Access::Full, env, mask: Mask::default(), inside: None }
    }

    pub(super) fn sandboxed(access: Access, env: Variables, mask: Mask, inside: Inside) -> Self {
        Self { access, env, mask, inside: Some(inside) }
    }

    /// Why this system has only the weaker sandbox, if it has.
    pub fn weakness(&self) -> Option<&str> {
        self.inside.as_ref()?.enclosure.weakness.as_deref()
    }

    /// Whether the user has something at `path` that the command does not find there.
    pub fn conceals(&self, path: &Path) -> bool {
        let Some(Inside { layout, .. }) = &self.inside else { return false };
        if path.starts_with("/proc") || path.starts_with("/dev") || layout.below(path).next().is_some() {
            return false;
        }
        match layout.at(path) {
            Some((at, _)) if at == path => false,
            Some((at, Use::Private(own))) => !path.strip_prefix(at).is_ok_and(|rest| own.join(rest).exists()),
            _ => !layout.shows(path),
        }
    }

    /// Takes out the variables whose names say that they hold a credential.
    pub fn without_credentials(mut self) -> Self {
        self.env.retain(|name, _| !secret::names_credential(&name.to_string_lossy()));
        self
    }

    /// For a command with full access.
    pub fn plain_launch(&self) -> Launch {
        Launch { env: self.env.clone(), ..Launch::default() }
    }

    /// Makes ready for one run. It may block.
    pub fn prepare(
        &self,
        Purpose { writer, guarded, is_job, has_network }: Purpose,
    ) -> Result<(Launch, Option<(Running, SocketEvents)>)> {
        let mut launch = Launch { mask: self.mask.clone(), ..self.plain_launch() };
        let Some(inside) = self.inside.clone() else {
            writer.iter().for_each(|writer| writer.writes_anywhere());
            return Ok((launch, None));
        };
        let listen = || inside.enclosure.listen((Ipv4Addr::LOCALHOST, 0).into());
        let proxy = has_network.then(listen).transpose().context("cannot start the proxy")?;
        let port = proxy.as_ref().and_then(|proxy| proxy.local_addr().ok()).map(|address| address.port());
        if let Some(port) = port {
            environment::add_proxy(&mut launch.env, port, platform::HAS_LOOPBACK);
        }
        let (sockets, events) = unbounded_channel();
        let observer = Arc::new(Observer {
            layout: inside.layout.clone(),
            folders: inside.folders.clone(),
            own_caches: inside.own_caches.clone(),
            writer,
            guarded,
            proxy: port,
            sockets,
            may_write: self.access > Access::Read,
            is_job,
            proxy_clients: Default::default(),
            has_ended: false.into(),
            reports: Default::default(),
            stops: Default::default(),
            created: Default::default(),
        });
        platform::add_to_launch(&mut launch, &inside.enclosure, &inside.walls, &observer)?;
        inside.enclosure.enter();
        Ok((launch, Some((Running { observer, proxy: proxy.into(), inside }, events))))
    }
}

impl Running {
    pub fn enclosure(&self) -> &Arc<Enclosure> {
        &self.inside.enclosure
    }

    pub fn take_proxy(&self) -> Option<TcpListener> {
        locked(&self.proxy).take()
    }

    /// What the sandbox has stopped so far.
    pub fn stops(&self) -> Vec<Stop> {
        for secret in self.inside.walls.secrets_read() {
            self.observer.note_path(StopKind::Secret, secret);
        }
        locked(&self.observer.stops).clone()
    }

    /// Call it when the command has ended.
    pub fn finish(&self) {
        if self.observer.has_ended.swap(true, Ordering::AcqRel) {
            return;
        }
        self.inside.enclosure.leave(self.observer.may_have_processes());
        self.inside.layout.remove_unwanted();
        if let Some(made) = &self.inside.made {
            let created = std::mem::take(&mut *locked(&self.observer.created));
            let secrets = created
                .into_iter()
                .filter(|path| secret::is_secret_entry(path) || !path.is_file() && !path.is_dir());
            locked(made).files.extend(secrets.filter_map(|path| Some((path.clone(), Stamp::at(&path)?))));
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.finish();
    }
}
