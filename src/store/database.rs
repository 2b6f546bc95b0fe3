//! One open sled database, and the care that sled 0.34 needs around kills and full disks.

use std::fs::{self, File, TryLockError};
use std::mem::ManuallyDrop;
use std::os::fd::BorrowedFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use sled::IVec;

use crate::error::{Context, Error, Result, fail};

/// sled's log, which it also locks.
const LOG: &str = "db";
/// The folder in which sled keeps each large page as a file, named by a number that only grows.
const BLOBS: &str = "blobs";
/// sled's log grows by this many bytes at a time.
const SEGMENT: u64 = 512 << 10;
/// sled's own threads can keep its files open for a moment after it has been closed.
const CLOSING_PATIENCE: Duration = Duration::from_secs(10);
/// The time for sled's threads to finish a write that is under way.
const SETTLING: Duration = Duration::from_millis(100);

pub struct Database {
    folder: PathBuf,
    db: ManuallyDrop<sled::Db>,
    /// After an error sled may hang on any further use, closing included.
    failure: Option<Error>,
    has_unsynced_writes: bool,
    latest_synced_blob: u64,
    /// By how many bytes the keys and values have grown since this was last taken.
    pub growth: i64,
}

impl Database {
    /// The caller must keep other processes out.
    pub fn open(folder: &Path) -> Result<Self> {
        wait_until_closed(folder)?;
        remove_unfinished_snapshots(folder)?;
        let config = sled::Config::new().path(folder).flush_every_ms(None).cache_capacity(32 << 20);
        let db = match catch_unwind(AssertUnwindSafe(|| config.open())) {
            Ok(Ok(db)) => db,
            Ok(Err(sled::Error::Io(error))) if error.raw_os_error().is_some() => {
                return Err(error).at(folder);
            }
            _ => fail!(
                "the store in {} is damaged. Move that folder away to start an empty one: sessions and their \
                 skills are kept, but plugins' values, checkpoints, schedules and kept answers are not",
                folder.display()
            ),
        };
        Ok(Self {
            folder: folder.into(),
            db: ManuallyDrop::new(db),
            failure: None,
            has_unsynced_writes: false,
            latest_synced_blob: blobs(folder).max().unwrap_or_default(),
            growth: 0,
        })
    }

    pub fn get(&mut self, key: &[u8]) -> Result<Option<IVec>> {
        self.attempt(|db| db.get(key))
    }

    /// `None` deletes.
    pub fn set(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        let size = |value: Option<&[u8]>| value.map_or(0, |value| key.len() + value.len());
        self.check_room(size(value) as u64)?;
        let old = self.attempt(|db| match value {
            Some(value) => db.insert(key, value),
            None => db.remove(key),
        })?;
        self.has_unsynced_writes = true;
        self.growth += size(value) as i64 - size(old.as_deref()) as i64;
        Ok(())
    }

    /// The entries whose keys start with `prefix`, in order.
    pub fn list(&mut self, prefix: &[u8]) -> Result<Vec<(IVec, IVec)>> {
        self.attempt(|db| db.scan_prefix(prefix).collect())
    }

    pub fn copy_into(&mut self, other: &mut Self) -> Result<()> {
        let mut entries = self.attempt(|db| Ok(db.iter()))?;
        while let Some((key, value)) = self.attempt(|_| entries.next().transpose())? {
            other.set(&key, Some(&value))?;
        }
        Ok(())
    }

    /// Returns when all writes are on disk. sled's own flush leaves out its blobs and the length of its log.
    pub fn sync(&mut self) -> Result<()> {
        if !self.has_unsynced_writes {
            return Ok(());
        }
        self.attempt(|db| db.flush())?;
        let new_blobs: Vec<_> = blobs(&self.folder).filter(|blob| *blob > self.latest_synced_blob).collect();
        for blob in &new_blobs {
            sync(&self.folder.join(BLOBS).join(blob.to_string()))?;
        }
        if let Some(latest) = new_blobs.into_iter().max() {
            sync(&self.folder.join(BLOBS))?;
            self.latest_synced_blob = latest;
        }
        sync(&self.folder.join(LOG))?;
        self.has_unsynced_writes = false;
        Ok(())
    }

    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    pub fn size_on_disk(&self) -> Result<u64> {
        self.db.size_on_disk().at(&self.folder)
    }

    /// A write that is refused here costs nothing, where one that fails inside sled costs the open database.
    pub fn check_room(&self, bytes: u64) -> Result<()> {
        let disk = rustix::fs::statvfs(&self.folder).at(&self.folder)?;
        let free_blocks = if rustix::process::geteuid().is_root() { disk.f_bfree } else { disk.f_bavail };
        // Some file systems report no size at all.
        if disk.f_blocks > 0 && free_blocks.saturating_mul(disk.f_frsize) < bytes + SEGMENT {
            return Err(std::io::Error::from_raw_os_error(libc::ENOSPC)).at(&self.folder);
        }
        Ok(())
    }

    fn attempt<T>(&mut self, work: impl FnOnce(&sled::Db) -> sled::Result<T>) -> Result<T> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        let outcome = catch_unwind(AssertUnwindSafe(|| work(&self.db).at(&self.folder)));
        let outcome = outcome.unwrap_or_else(|_| Err(Error::new("the store failed")));
        self.failure = outcome.as_ref().err().cloned();
        outcome
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        if self.has_failed() {
            // It is left as a kill would leave it, which the next open recovers from.
            std::thread::sleep(SETTLING);
            unlock_everywhere(&self.folder.join(LOG));
        } else {
            // SAFETY: this is the field's last use.
            let db = unsafe { ManuallyDrop::take(&mut self.db) };
            // sled panics if its last sync fails.
            let _ = catch_unwind(AssertUnwindSafe(|| drop(db)));
        }
    }
}

pub fn wait_until_closed(folder: &Path) -> Result<()> {
    let Ok(log) = File::open(folder.join(LOG)) else { return Ok(()) };
    let started = Instant::now();
    loop {
        match log.try_lock() {
            Err(TryLockError::WouldBlock) if started.elapsed() < CLOSING_PATIENCE => {
                std::thread::sleep(Duration::from_millis(1));
            }
            Err(TryLockError::WouldBlock) => {
                fail!("{}: another program has the store open", folder.display())
            }
            Err(TryLockError::Error(error)) => return Err(error).at(folder),
            Ok(()) => return log.unlock().at(folder),
        }
    }
}

/// A file or folder that has gone needs no syncing.
pub fn sync(path: &Path) -> Result<()> {
    match File::open(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
        file => file.and_then(|file| file.sync_data()).at(path),
    }
}

/// sled would take one for its latest snapshot and report corruption. The snapshot before it is still there.
fn remove_unfinished_snapshots(folder: &Path) -> Result<()> {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let path = entry.path();
        if path.extension().is_some_and(|ending| ending == "generating") {
            fs::remove_file(&path).at(&path)?;
        }
    }
    Ok(())
}

fn blobs(folder: &Path) -> impl Iterator<Item = u64> {
    numbered_entries(&folder.join(BLOBS))
}

/// Releases the lock that this process holds on a file through a descriptor that it cannot reach.
fn unlock_everywhere(path: &Path) {
    let Ok(file) = rustix::fs::stat(path) else { return };
    for number in numbered_entries::<i32>(Path::new("/dev/fd")) {
        // SAFETY: a number that has been closed meanwhile only makes these calls fail.
        let descriptor = unsafe { BorrowedFd::borrow_raw(number) };
        if rustix::fs::fstat(descriptor)
            .is_ok_and(|open| open.st_ino == file.st_ino && open.st_dev == file.st_dev)
        {
            let _ = rustix::fs::flock(descriptor, rustix::fs::FlockOperation::Unlock);
        }
    }
}

fn numbered_entries<N: std::str::FromStr>(folder: &Path) -> impl Iterator<Item = N> + use<N> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}
