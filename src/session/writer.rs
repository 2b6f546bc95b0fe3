//! Writes a session's log off Lua's thread, in order.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use super::log::{self, Log};
use super::record::{Header, Record};
use crate::error::{Context, Result};
use crate::executor::{DiskPool, locked};

pub struct Writer {
    shared: Arc<Shared>,
    pool: Rc<DiskPool>,
    has_header: Cell<bool>,
    /// All the bytes that have been added.
    added: Cell<usize>,
}

struct Shared {
    log: Mutex<Log>,
    /// Lines that a failed write leaves here go out with the next one.
    unwritten: Mutex<Vec<u8>>,
    written: AtomicUsize,
}

/// What is done after the lines have been written.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Then {
    pub sync: bool,
    pub close: bool,
}

impl Writer {
    pub fn new(log: Log, pool: Rc<DiskPool>) -> Self {
        let has_header = Cell::new(!log.is_empty());
        let shared = Shared { log: log.into(), unwritten: Mutex::default(), written: AtomicUsize::new(0) };
        Self { shared: shared.into(), pool, has_header, added: Cell::new(0) }
    }

    pub fn has_header(&self) -> bool {
        self.has_header.get()
    }

    /// The records reach the file with the next [`write`](Self::write).
    pub fn add(&self, header: &Header, records: &[Record]) -> Result<()> {
        let lines = log::lines((!self.has_header.get()).then_some(header), records)?;
        self.has_header.set(true);
        self.added.set(self.added.get() + lines.len());
        locked(&self.shared.unwritten).extend(lines);
        Ok(())
    }

    /// Starts to write all that has been added. That goes on whether or not the future is awaited.
    pub fn write(&self, then: Then) -> impl Future<Output = Result<()>> + use<> {
        let is_done =
            self.shared.written.load(Ordering::Acquire) == self.added.get() && then == Then::default();
        let shared = self.shared.clone();
        let job = (!is_done).then(|| self.pool.spawn(move || shared.write(then)));
        async {
            match job {
                Some(job) => job.await.context("cannot save the session")?,
                None => Ok(()),
            }
        }
    }
}

impl Drop for Writer {
    /// This blocks, so that the session can be opened again at once. It has work to do only after a cancelled turn.
    fn drop(&mut self) {
        let _ = self.shared.write(Then::default());
        locked(&self.shared.unwritten).clear();
        locked(&self.shared.log).release();
    }
}

impl Shared {
    fn write(&self, then: Then) -> Result<()> {
        let mut log = locked(&self.log);
        let lines = std::mem::take(&mut *locked(&self.unwritten));
        if !lines.is_empty() {
            if let Err(error) = log.append(&lines) {
                locked(&self.unwritten).splice(..0, lines);
                return Err(error);
            }
            self.written.fetch_add(lines.len(), Ordering::Release);
        }
        if then.sync {
            log.sync()?;
        }
        if then.close {
            log.close();
        }
        Ok(())
    }
}
