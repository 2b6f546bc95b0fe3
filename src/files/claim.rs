//! A folder that one process holds at a time, and that the next one takes over.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::error::{Context, Result};
use crate::text::digest;

pub struct Claim {
    pub folder: PathBuf,
    lock: File,
}

impl Claim {
    /// The first of a repository's folders in `parent` that no process holds. If there is none, only `may_create`
    /// gives one.
    pub fn first_free(parent: &Path, repository: &Path, may_create: bool) -> Result<Option<Self>> {
        let name = digest(repository.as_os_str().as_encoded_bytes());
        for number in 0.. {
            let folder = parent.join(format!("{name}-{number}"));
            if !folder.exists() && !may_create {
                break;
            }
            if let Some(claim) = Self::if_free(folder)? {
                let _ = claim.lock.set_modified(SystemTime::now());
                return Ok(Some(claim));
            }
        }
        Ok(None)
    }

    /// This does not count as a use.
    pub fn if_free(folder: PathBuf) -> Result<Option<Self>> {
        let lock = super::open_private(&folder.join("lock"))?;
        match lock.try_lock() {
            Ok(()) => Ok(Some(Self { folder, lock })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(error) => Err(error).at(&folder),
        }
    }

    pub fn last_used(&self) -> SystemTime {
        self.lock.metadata().and_then(|lock| lock.modified()).unwrap_or_else(|_| SystemTime::now())
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        // A child that is being started shares the handle for a moment, and would keep the lock.
        let _ = self.lock.unlock();
    }
}
