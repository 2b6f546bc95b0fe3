//! The thread that holds the database. sled admits one process at a time, so it is opened for a burst
//! of jobs and closed again. A write is acknowledged only once it is on disk.

use std::path::Path;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::database::Database;
use super::folder::Held;
use crate::error::Result;

/// How long the database stays open for a next job.
const LINGER: Duration = Duration::from_millis(5);
/// How long other processes wait for their turn, unless opening alone took a good part of that.
const MAX_HOLD: Duration = Duration::from_millis(100);

/// Reports a job's outcome, given that of the sync after it.
type Acknowledge = Box<dyn FnOnce(Result<()>)>;

pub type Job = Box<dyn FnOnce(Result<&mut Database>) -> Acknowledge + Send>;

pub fn job<T: Send + 'static>(
    work: impl FnOnce(&mut Database) -> Result<T> + Send + 'static,
) -> (Job, oneshot::Receiver<Result<T>>) {
    let (sender, outcome) = oneshot::channel();
    let job: Job = Box::new(move |database| {
        let done = database.and_then(work);
        Box::new(move |synced| drop(sender.send(synced.and(done))))
    });
    (job, outcome)
}

pub fn serve(folder: &Path, queue: &Receiver<Job>) {
    while let Ok(first) = queue.recv() {
        match Held::take(folder) {
            Ok(mut held) => {
                let hold = MAX_HOLD.max(held.opening_time * 4);
                run_burst(&mut held.database, first, queue, Instant::now() + hold);
                // All jobs are done. Space that cannot be given back now is given back after a later burst.
                let _ = held.release();
            }
            Err(error) => {
                for job in [first].into_iter().chain(queue.try_iter()) {
                    job(Err(error.clone()))(Ok(()));
                }
            }
        }
    }
}

/// Jobs that are waiting together share one sync.
fn run_burst(database: &mut Database, mut next: Job, queue: &Receiver<Job>, until: Instant) {
    loop {
        let batch: Vec<Job> = [next].into_iter().chain(queue.try_iter()).collect();
        let done: Vec<_> = batch.into_iter().map(|job| job(Ok(database))).collect();
        let synced = database.sync();
        for acknowledge in done {
            acknowledge(synced.clone());
        }
        if database.has_failed() || Instant::now() > until {
            return;
        }
        match queue.recv_timeout(LINGER) {
            Ok(job) => next = job,
            Err(_) => return,
        }
    }
}
