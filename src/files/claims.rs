//! The files that this process is working on off Lua's thread, so that nothing else here uses them meanwhile.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::Notify;

#[derive(Default)]
pub struct Claims(Arc<Shared>);

#[derive(Default)]
struct Shared {
    paths: Mutex<HashSet<PathBuf>>,
    released: Notify,
}

/// Dropping it frees the file.
pub struct Claim {
    path: PathBuf,
    shared: Arc<Shared>,
}

impl Claims {
    /// A free file is claimed without letting other tasks run. Those who wait form no queue, so a task that has just
    /// read a file can write it before any of them reads it.
    pub async fn claim(&self, path: &Path) -> Claim {
        self.wait_until(|paths| paths.insert(path.into())).await;
        Claim { path: path.into(), shared: self.0.clone() }
    }

    pub async fn free(&self, path: &Path) {
        self.wait_until(|paths| !paths.contains(path)).await;
    }

    pub async fn all_free(&self) {
        self.wait_until(|paths| paths.is_empty()).await;
    }

    async fn wait_until(&self, holds: impl Fn(&mut HashSet<PathBuf>) -> bool) {
        loop {
            let released = self.0.released.notified();
            if holds(&mut self.0.paths()) {
                return;
            }
            released.await;
        }
    }
}

impl Shared {
    fn paths(&self) -> MutexGuard<'_, HashSet<PathBuf>> {
        self.paths.lock().expect("nothing panics under the lock")
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.shared.paths().remove(&self.path);
        self.shared.released.notify_waiters();
    }
}
