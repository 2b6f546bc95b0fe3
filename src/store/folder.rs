//! The store's folder: taking turns with other processes, making the database, and giving space back.
//!
//! sled frees little by itself, so a database that has outgrown its data is copied into a new one. The copy is
//! made beside it and then renamed into place, so that a kill at any moment leaves one of them whole.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::database::{self, Database};
use crate::error::{Context, Result, fail};
use crate::files;

const VERSION_KEY: &[u8] = b"version";
const VERSION: &[u8] = b"1";
const SIZES_KEY: &[u8] = b"sizes";
/// Bytes of waste that are not worth a copy.
const SLACK: u64 = 1 << 20;

/// The store, while this process has its turn.
pub struct Held {
    pub database: Database,
    pub opening_time: Duration,
    folder: PathBuf,
    lock: File,
}

/// In bytes. The data's size is an estimate between two copies, since a kill loses its latest changes.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Sizes {
    data: u64,
    data_after_copy: u64,
    disk_after_copy: u64,
}

impl Held {
    /// Waits for this process's turn.
    pub fn take(folder: &Path) -> Result<Self> {
        // Only the holder of the first lock waits for the second, so its last holder cannot take it straight back.
        let place_in_line = lock(&folder.with_extension("next"))?;
        let lock = lock(&folder.with_extension("lock"))?;
        drop(place_in_line);

        recover(folder)?;
        if !folder.exists() {
            build(folder, |new| new.set(VERSION_KEY, Some(VERSION)))?;
            put_in_place(folder)?;
        }
        let started = Instant::now();
        let mut database = Database::open(folder)?;
        if database.get(VERSION_KEY)?.is_some_and(|version| version != VERSION) {
            fail!("{}: a newer Selkie wrote this store", folder.display());
        }
        Ok(Self { database, opening_time: started.elapsed(), folder: folder.into(), lock })
    }

    /// Ends the turn, after copying the database if that is due.
    pub fn release(self) -> Result<()> {
        let Self { lock: _lock, folder, mut database, .. } = self;
        let stored = database.get(SIZES_KEY)?;
        let mut sizes: Sizes = stored.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
        if database.growth != 0 {
            sizes.data = sizes.data.saturating_add_signed(database.growth);
            sizes.save(&mut database)?;
        }
        if !sizes.is_wasteful(database.size_on_disk()?) {
            return Ok(());
        }
        database.check_room(sizes.data.saturating_mul(2))?;
        build(&folder, |new| {
            database.copy_into(new)?;
            new.sync()?;
            let data = new.growth as u64;
            Sizes { data, data_after_copy: data, disk_after_copy: new.size_on_disk()? }.save(new)
        })?;
        drop(database);
        database::wait_until_closed(&folder)?;
        put_in_place(&folder)
    }
}

impl Sizes {
    /// The disk has doubled or the data has halved, so copying takes time in proportion to what is written.
    fn is_wasteful(self, disk: u64) -> bool {
        disk > self.disk_after_copy * 2 + SLACK || disk > SLACK && self.data < self.data_after_copy / 2
    }

    fn save(self, database: &mut Database) -> Result<()> {
        database.set(SIZES_KEY, Some(serde_json::json!(self).to_string().as_bytes()))
    }
}

fn lock(path: &Path) -> Result<File> {
    let file = files::open_private(path)?;
    file.lock().at(path)?;
    Ok(file)
}

/// Makes the next database beside `folder`.
fn build(folder: &Path, fill: impl FnOnce(&mut Database) -> Result<()>) -> Result<()> {
    let new = folder.with_extension("new");
    let attempt = || {
        let mut database = Database::open(&new)?;
        fill(&mut database)?;
        database.sync()?;
        drop(database);
        database::wait_until_closed(&new)?;
        walkdir::WalkDir::new(&new).into_iter().try_for_each(|entry| database::sync(entry.at(&new)?.path()))
    };
    attempt().or_else(|error| remove(&new).and(Err(error)))
}

fn put_in_place(folder: &Path) -> Result<()> {
    let old = folder.with_extension("old");
    if folder.exists() {
        fs::rename(folder, &old).at(folder)?;
    }
    fs::rename(folder.with_extension("new"), folder).at(folder)?;
    database::sync(folder.parent().unwrap_or(folder))?;
    remove(&old)
}

/// Finishes or takes back a replacement that was cut short.
fn recover(folder: &Path) -> Result<()> {
    let (new, old) = (folder.with_extension("new"), folder.with_extension("old"));
    // The old database is moved aside only when the new one is complete.
    if !folder.exists() && old.exists() && new.exists() {
        return put_in_place(folder);
    }
    remove(&new)?;
    remove(&old)
}

fn remove(folder: &Path) -> Result<()> {
    if folder.exists() { fs::remove_dir_all(folder).at(folder) } else { Ok(()) }
}
