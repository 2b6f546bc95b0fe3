//! Small JSON values by key, in a sled database that many processes share.

mod database;
mod folder;
mod worker;

use std::cell::RefCell;
use std::path::PathBuf;
use std::sync::mpsc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Context, Result};
use database::Database;
use worker::Job;

pub struct Store {
    folder: PathBuf,
    worker: RefCell<Option<(mpsc::Sender<Job>, std::thread::JoinHandle<()>)>>,
}

/// A key within a space, such as one plugin's. No space can name another's keys.
pub fn key(space: &str, key: &str) -> String {
    format!("{}:{space}:{key}", space.len())
}

impl Store {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, worker: RefCell::default() }
    }

    pub async fn get<T: DeserializeOwned>(&self, key: String) -> Result<Option<T>> {
        self.read(key).await?.as_deref().map(decode).transpose()
    }

    pub async fn set(&self, key: String, value: &impl Serialize) -> Result<()> {
        let value = encode(value)?;
        self.run(move |db| db.set(key.as_bytes(), Some(&value))).await
    }

    pub async fn delete(&self, key: String) -> Result<()> {
        self.run(move |db| db.set(key.as_bytes(), None)).await
    }

    /// Replaces a value atomically. No lock is held while `change` runs, so it may run again.
    pub async fn update<T: Serialize + DeserializeOwned>(
        &self,
        key: String,
        mut change: impl AsyncFnMut(Option<T>) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let mut old = self.read(key.clone()).await?;
        loop {
            let value = change(old.as_deref().map(decode).transpose()?).await?;
            let (key, new) = (key.clone(), value.as_ref().map(encode).transpose()?);
            let expected = old.clone();
            let swap = move |db: &mut Database| {
                let found = db.get(key.as_bytes())?;
                if found == expected && found.as_deref() != new.as_deref() {
                    db.set(key.as_bytes(), new.as_deref())?;
                }
                Ok(found)
            };
            let found = self.run(swap).await?;
            if found == old {
                return Ok(value);
            }
            old = found;
        }
    }

    /// The entries whose keys start with `prefix`, in order, with the prefix taken off.
    pub async fn list<T: DeserializeOwned>(&self, prefix: String) -> Result<Vec<(String, T)>> {
        let length = prefix.len();
        let entries = self.run(move |db| db.list(prefix.as_bytes())).await?;
        let entry = |(key, value): (sled::IVec, sled::IVec)| {
            Ok((String::from_utf8_lossy(&key[length..]).into_owned(), decode(&value)?))
        };
        entries.into_iter().map(entry).collect()
    }

    pub async fn clear(&self, prefix: String) -> Result<()> {
        self.run(move |db| db.list(prefix.as_bytes())?.iter().try_for_each(|(key, _)| db.set(key, None)))
            .await
    }

    /// Waits until the database has been closed in good order.
    pub fn close(&self) {
        if let Some((jobs, thread)) = self.worker.take() {
            drop(jobs);
            let _ = thread.join();
        }
    }

    async fn read(&self, key: String) -> Result<Option<sled::IVec>> {
        // Making the database takes far longer than finding that there is none. A copy that a kill cut short has a lock.
        if !self.folder.exists()
            && !self.folder.with_extension("lock").exists()
            && self.worker.borrow().is_none()
        {
            return Ok(None);
        }
        self.run(move |db| db.get(key.as_bytes())).await
    }

    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Database) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (job, outcome) = worker::job(work);
        let start = || {
            let ((jobs, queue), folder) = (mpsc::channel(), self.folder.clone());
            (jobs, std::thread::spawn(move || worker::serve(&folder, &queue)))
        };
        self.worker.borrow_mut().get_or_insert_with(start).0.send(job).context("the store has stopped")?;
        outcome.await.context("the store has stopped")?
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.close();
    }
}

fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value).context("cannot store the value")
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).context("a stored value is damaged")
}
