//! The thread that holds the database. sled admits one process at a time, so it is opened for a burst
//! of jobs under a file lock and closed again. A write is acknowledged only once it is on disk.

use std::fs::File;
use std::path::Path;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use crate::error::{Context, Error, Result, fail};
use crate::files;

const VERSION: &[u8] = b"1";
/// How long the database stays open for a next job.
const LINGER: Duration = Duration::from_millis(5);
/// How long other processes wait for their turn, unless opening alone took a good part of that.
const MAX_HOLD: Duration = Duration::from_millis(100);
/// sled's own threads can keep its lock for a moment after another process has closed it.
const REOPEN_PATIENCE: Duration = Duration::from_secs(10);

type Acknowledge = Box<dyn FnOnce(Result<()>)>;

type Work = Box<dyn FnOnce(Result<&sled::Db>) -> Acknowledge + Send>;

pub struct Job {
    writes: bool,
    work: Work,
}

impl Job {
    pub fn new<T: Send + 'static>(
        writes: bool,
        work: impl FnOnce(&sled::Db) -> sled::Result<T> + Send + 'static,
    ) -> (Self, oneshot::Receiver<Result<T>>) {
        let (sender, outcome) = oneshot::channel();
        let work = Box::new(move |db: Result<&sled::Db>| -> Acknowledge {
            let done = db.and_then(|db| work(db).context("the store failed"));
            Box::new(move |flushed| drop(sender.send(flushed.and(done))))
        });
        (Self { writes, work }, outcome)
    }
}

pub fn serve(folder: &Path, queue: &Receiver<Job>) {
    while let Ok(first) = queue.recv() {
        let open = Open::new(folder);
        let db = || open.as_ref().map(|open| &open.db).map_err(Error::clone);
        let until = open.as_ref().map_or_else(|_| Instant::now(), |open| open.until);
        let mut next = Some(first);
        while let Some(first) = next {
            let batch: Vec<Job> = std::iter::once(first).chain(queue.try_iter()).collect();
            let writes = batch.iter().any(|job| job.writes);
            let done: Vec<_> = batch.into_iter().map(|job| (job.work)(db())).collect();
            let flushed = if writes { db().and_then(|db| db.flush().map(drop).at(folder)) } else { Ok(()) };
            done.into_iter().for_each(|acknowledge| acknowledge(flushed.clone()));
            next = (Instant::now() < until).then(|| queue.recv_timeout(LINGER).ok()).flatten();
        }
    }
}

struct Open {
    db: sled::Db,
    until: Instant,
    _lock: File,
}

impl Open {
    fn new(folder: &Path) -> Result<Self> {
        let lock = |extension| {
            let path = folder.with_extension(extension);
            files::open_private(&path).and_then(|file| file.lock().at(&path).map(|()| file))
        };
        // Only the holder of the turnstile waits for the lock, so its last holder cannot take it straight back.
        let turnstile = lock("next")?;
        let lock = lock("lock")?;
        drop(turnstile);

        let started = Instant::now();
        let config = sled::Config::new().path(folder).flush_every_ms(None).cache_capacity(32 << 20);
        let db = loop {
            match std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| config.open())) {
                Ok(Ok(db)) => break db,
                Ok(Err(error))
                    if error.to_string().contains("acquire lock") && started.elapsed() < REOPEN_PATIENCE =>
                {
                    std::thread::sleep(Duration::from_millis(1));
                }
                Ok(Err(sled::Error::Io(error))) if error.raw_os_error().is_some() => {
                    return Err(error).at(folder);
                }
                _ => fail!(
                    "the store in {} is damaged. Move that folder away to start an empty one: sessions and their \
                     skills are kept, but plugins' values, checkpoints, schedules and kept answers are not",
                    folder.display()
                ),
            }
        };
        match db.get("version").at(folder)? {
            Some(version) if version != VERSION => {
                fail!("{}: a newer Selkie wrote this store", folder.display())
            }
            Some(_) => {}
            None => drop(db.insert("version", VERSION).at(folder)?),
        }
        Ok(Self { db, until: Instant::now() + MAX_HOLD.max(started.elapsed() * 4), _lock: lock })
    }
}
