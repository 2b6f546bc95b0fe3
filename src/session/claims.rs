//! The logs that are being opened, copied or deleted off Lua's thread, so that other tasks wait for that.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use tokio::sync::Notify;

use crate::executor::{locked, wait_until};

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
        wait_until(&self.0.released, || locked(&self.0.paths).insert(path.into())).await;
        Claim { path: path.into(), shared: self.0.clone() }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        locked(&self.shared.paths).remove(&self.path);
        self.shared.released.notify_waiters();
    }
}
