//! Small JSON values by key, in a sled database that many processes share.

mod worker;

use std::cell::RefCell;
use std::path::PathBuf;
use std::sync::mpsc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Context, Result};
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
        self.run(true, move |db| db.insert(key, value).map(drop)).await
    }

    pub async fn delete(&self, key: String) -> Result<()> {
        self.run(true, move |db| db.remove(key).map(drop)).await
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
            match self.run(true, move |db| db.compare_and_swap(key, old, new)).await? {
                Ok(()) => return Ok(value),
                Err(conflict) => old = conflict.current,
            }
        }
    }

    /// The entries whose keys start with `prefix`, in order, with the prefix taken off.
    pub async fn list<T: DeserializeOwned>(&self, prefix: String) -> Result<Vec<(String, T)>> {
        let length = prefix.len();
        let entries: Vec<_> = self.run(false, move |db| db.scan_prefix(prefix).collect()).await?;
        let entry = |(key, value): (sled::IVec, sled::IVec)| {
            Ok((String::from_utf8_lossy(&key[length..]).into_owned(), decode(&value)?))
        };
        entries.into_iter().map(entry).collect()
    }

    pub async fn clear(&self, prefix: String) -> Result<()> {
        self.run(true, move |db| db.scan_prefix(prefix).keys().try_for_each(|key| db.remove(key?).map(drop)))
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
        self.run(false, move |db| db.get(key)).await
    }

    async fn run<T: Send + 'static>(
        &self,
        writes: bool,
        work: impl FnOnce(&sled::Db) -> sled::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (job, outcome) = Job::new(writes, work);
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
