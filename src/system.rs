//! What the agent and Lua both stand on: the executor, events, and the ways to the machine.

use std::rc::Rc;
use std::sync::Arc;

use crate::error::Result;
use crate::event::{Events, Listener};
use crate::executor::{DiskPool, Executor};
use crate::files::Files;
use crate::folders::Folders;
use crate::http::Http;
use crate::model::Limiters;
use crate::process::Processes;
use crate::process::sandbox::Sandbox;
use crate::snapshot::Snapshots;
use crate::store::Store;

pub struct System {
    pub folders: Arc<Folders>,
    pub executor: Rc<Executor>,
    pub events: Rc<Events>,
    pub store: Rc<Store>,
    pub http: Rc<Http>,
    pub limiters: Rc<Limiters>,
    pub sandbox: Rc<Sandbox>,
    pub snapshots: Rc<Snapshots>,
    pub processes: Processes,
    pub files: Files,
    /// Writes session logs, so that they never queue behind large files.
    pub logs: Rc<DiskPool>,
}

impl System {
    pub fn new(folders: Folders, listeners: Vec<Listener>, limiters: Rc<Limiters>) -> Result<Self> {
        let (folders, executor) = (Arc::new(folders), Rc::new(Executor::new()?));
        Ok(Self {
            events: Events::new(executor.clone(), listeners).into(),
            store: Store::new(folders.data.join("store")).into(),
            http: Rc::default(),
            sandbox: Sandbox::new(folders.clone()).into(),
            snapshots: Snapshots::new(folders.clone()).into(),
            processes: Processes::default(),
            files: Files::new(folders.data.join("locks"))?,
            logs: DiskPool::new()?.into(),
            limiters,
            folders,
            executor,
        })
    }

    /// Ends processes, and waits for the writes that are under way.
    pub async fn close(&self) {
        self.processes.stop_all().await;
        self.sandbox.close().await;
        self.files.finish().await;
        self.snapshots.close().await;
    }
}
