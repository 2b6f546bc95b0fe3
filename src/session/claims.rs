//! The logs that are being opened, copied or deleted off Lua's thread, so that other tasks wait for that.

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
    pub async fn claim(&self, path: &Path) -> Claim {
        loop {
            let released = self.0.released.notified();
            if self.0.paths().insert(path.into()) {
                return Claim { path: path.into(), shared: self.0.clone() };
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
