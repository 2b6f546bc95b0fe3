//! How a child enters the sandbox.

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};

use super::super::layout::Use;
use super::super::observer::Observer;
use super::enclosure::{Enclosure, Walls};
use super::landlock;
use super::notifications::Server;
use super::seccomp::{self, Filter, Reported};
use crate::error::Result;
use crate::process::program::{ChildSetup, Launch};

const NONE: i32 = -1;

struct Setup {
    enclosure: Arc<Enclosure>,
    walls: Arc<Walls>,
    observer: Arc<Observer>,
    /// What the weaker sandbox refuses outright.
    refusing: Option<Filter>,
    reporting: Filter,
    /// The child leaves here the descriptor on which its calls are reported.
    listener: AtomicI32,
}

pub fn add_to_launch(
    launch: &mut Launch,
    enclosure: &Arc<Enclosure>,
    walls: &Arc<Walls>,
    observer: &Arc<Observer>,
) -> Result<()> {
    let is_weaker = enclosure.namespaces.is_none();
    let is_within_reach =
        |path: &std::path::Path| path.parent().is_some_and(|folder| observer.layout.is_writable(folder));
    let needs_stand_ins =
        observer.layout.uses.iter().any(|(path, how)| {
            matches!(how, Use::Secret | Use::Copy(_)) || how.hides() && is_within_reach(path)
        });
    let reported = Reported { reads: observer.is_job || is_weaker && needs_stand_ins, metadata: is_weaker };
    launch.setup = Some(Box::new(Setup {
        enclosure: enclosure.clone(),
        walls: walls.clone(),
        observer: observer.clone(),
        refusing: is_weaker.then(|| Filter::for_weaker_command(observer.may_write)).transpose()?,
        reporting: Filter::reporting(reported)?,
        listener: NONE.into(),
    }));
    Ok(())
}

impl ChildSetup for Setup {
    fn restrict_thread(&self) -> Result<()> {
        seccomp::restrict_thread(self.enclosure.namespaces.is_none())
    }

    fn has_namespaces(&self) -> bool {
        self.walls.files.is_some()
    }

    fn join(&self) -> io::Result<()> {
        match (&self.enclosure.namespaces, &self.walls.files) {
            (Some(namespaces), Some(files)) => namespaces.join_with(files),
            _ => Ok(()),
        }
    }

    fn enter(&self) -> io::Result<()> {
        seccomp::drop_privileges(self.has_namespaces())?;
        landlock::restrict_self(&self.walls.landlock)?;
        match self.reporting.install_with_listener() {
            Ok(listener) => self.listener.store(listener, Ordering::Release),
            // Only one filter can report, and a sandbox around Selkie may have taken that. Mounts hold without it.
            Err(_) if self.has_namespaces() || !self.observer.may_write => {}
            Err(error) => return Err(error),
        }
        self.refusing.iter().try_for_each(Filter::install)
    }

    fn started(&self) {
        let listener = self.listener.swap(NONE, Ordering::Acquire);
        if listener == NONE {
            return self.observer.lose_sight();
        }
        let server = Server {
            // SAFETY: the child opened it while it shared our descriptors, and nothing else knows of it.
            listener: unsafe { OwnedFd::from_raw_fd(listener) }.into(),
            observer: self.observer.clone(),
            enclosure: Arc::downgrade(&self.enclosure),
            is_weaker: !self.has_namespaces(),
        };
        let _ = self.observer.reports.set(Arc::downgrade(&server.listener));
        // A new thread would inherit this one's filter. If none can start, the listener closes and the calls fail.
        tokio::spawn(async {
            std::thread::Builder::new().name("selkie-observer".into()).spawn(|| server.run())
        });
    }
}
