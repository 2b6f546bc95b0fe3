//! The folder of session logs: opening, forking, listing and deleting.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::rc::{Rc, Weak};
use std::time::SystemTime;

use jiff::Timestamp;
use serde::Serialize;

use super::claims::Claims;
use super::live::Session;
use super::log::{self, Contents, Log};
use super::names::{file_name, name_of, random_name};
use super::record::{Header, Record};
use super::state::State;
use super::writer::Writer;
use crate::error::{Context, Result, fail};
use crate::executor::{DiskPool, unblock};
use crate::snapshot::{self, Journal};

/// How many sessions keep their logs open and locked between turns. Any more lock theirs only to write.
const MAX_HELD: usize = 64;

pub struct SessionFolder {
    data: PathBuf,
    /// It stands in for the data folder, if sessions are not to be kept.
    temporary: RefCell<Option<tempfile::TempDir>>,
    pool: Rc<DiskPool>,
    open: RefCell<HashMap<String, Weak<Session>>>,
    /// The logs that are being opened or deleted.
    busy: Claims,
}

#[derive(Serialize)]
pub struct Listing {
    pub name: String,
    pub title: String,
    pub workspace: PathBuf,
    pub updated: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    pub scripted: bool,
}

impl SessionFolder {
    pub fn new(data: PathBuf, pool: Rc<DiskPool>) -> Self {
        Self { data, temporary: RefCell::default(), pool, open: RefCell::default(), busy: Claims::default() }
    }

    /// Goes on with the session of that name, or starts one from `header`. Also returns any damage found.
    pub async fn open(&self, name: Option<String>, header: Header) -> Result<(Rc<Session>, Vec<String>)> {
        let Some(name) = name else {
            let name = random_name();
            let session = self.add(&name, Log::new(self.path(&name)?), State::replay(header, Vec::new()))?;
            return Ok((session, Vec::new()));
        };
        let path = self.path(&name)?;
        let claim = self.busy.claim(&path).await;
        if let Some(session) = self.in_memory(&name) {
            return Ok((session, Vec::new()));
        }
        let (log, state, damage, _claim) = unblock(move || {
            let (log, Contents { header: stored, records, damage, .. }) = Log::open(path)?;
            Ok((log, State::replay(stored.unwrap_or(header), records), damage, claim))
        })
        .await?;
        Ok((self.add(&name, log, state)?, damage))
    }

    /// A stored session's records. It may be in use.
    pub async fn read(&self, name: &str) -> Result<Contents> {
        if let Some(session) = self.in_memory(name) {
            session.save().await?;
        }
        let path = self.existing(name)?;
        unblock(move || log::read(File::open(&path).at(&path)?, &path)).await
    }

    /// A stored session as it is now, only to look at. It may be in use.
    pub async fn view(&self, name: &str) -> Result<Session> {
        let Contents { header, records, .. } = self.read(name).await?;
        let state = State::replay(header.unwrap_or_default(), records);
        let writer = Writer::new(Log::new(self.path(name)?), self.pool.clone());
        Ok(Session::new(name.into(), self.journal(name)?, writer, state, false))
    }

    /// Copies a session, which may be in use, to a new one.
    pub async fn fork(&self, from: &str, name: Option<String>) -> Result<Rc<Session>> {
        let (header, mut records) = match self.in_memory(from) {
            Some(parent) if parent.is_blank() => (parent.state().header.clone(), Vec::new()),
            _ => self.read(from).await.map(|log| (log.header.unwrap_or_default(), log.records))?,
        };
        records.push(Record::Fork { from: from.into() });

        let name = name.unwrap_or_else(random_name);
        let path = self.path(&name)?;
        let claim = self.busy.claim(&path).await;
        if path.exists() {
            fail!("a session named {name:?} exists already");
        }
        let (journal, parents) = (self.journal(&name)?, self.journal(from)?);
        let (log, state, _claim) = unblock(move || {
            journal.copy_from(&parents)?;
            let mut log = Log::new(path);
            log.append(&log::lines(Some(&header), &records)?)?;
            Ok((log, State::replay(header, records), claim))
        })
        .await?;
        self.add(&name, log, state)
    }

    pub async fn delete(&self, name: &str) -> Result<()> {
        let claim = self.busy.claim(&self.path(name)?).await;
        let (path, journal) = (self.existing(name)?, self.journal(name)?);
        if self.in_memory(name).is_some() {
            fail!("session {name:?} is open");
        }
        unblock(move || {
            let (_claim, _lock) = (claim, log::lock(&path)?);
            fs::remove_file(&path).at(&path)?;
            journal.delete()
        })
        .await
    }

    /// Up to `limit` of those that are `wanted`, the latest first.
    pub async fn list(
        &self,
        limit: usize,
        wanted: impl Fn(&Listing) -> bool + Send + 'static,
    ) -> Result<Vec<Listing>> {
        let folder = self.root().join("sessions");
        unblock(move || {
            let entries = fs::read_dir(folder).into_iter().flatten().flatten();
            let mut logs: Vec<_> = entries
                .filter_map(|entry| Some((entry.metadata().ok()?.modified().ok()?, entry.path())))
                .collect();
            logs.sort_unstable();
            let listings = logs.into_iter().rev().filter_map(|(modified, path)| listing(&path, modified));
            Ok(listings.filter(wanted).take(limit).collect())
        })
        .await
    }

    pub fn existing(&self, name: &str) -> Result<PathBuf> {
        let path = self.path(name)?;
        if !path.exists() {
            fail!("there is no session named {name:?}; `selkie session list` shows them all");
        }
        Ok(path)
    }

    /// Waits for what cancelled turns have left to write.
    pub async fn save_all(&self) {
        for session in self.all_open() {
            let _ = session.save().await;
        }
    }

    pub fn all_open(&self) -> Vec<Rc<Session>> {
        self.open.borrow().values().filter_map(Weak::upgrade).collect()
    }

    pub fn make_temporary(&self) -> Result<()> {
        self.temporary.replace(Some(tempfile::tempdir().context("cannot make a temporary folder")?));
        Ok(())
    }

    pub fn remove_temporary(&self) {
        if let Some(folder) = &*self.temporary.borrow() {
            let _ = fs::remove_dir_all(folder);
        }
    }

    fn root(&self) -> PathBuf {
        self.temporary.borrow().as_ref().map_or(&*self.data, tempfile::TempDir::path).into()
    }

    fn in_memory(&self, name: &str) -> Option<Rc<Session>> {
        self.open.borrow().get(name)?.upgrade()
    }

    fn add(&self, name: &str, mut log: Log, state: State) -> Result<Rc<Session>> {
        let mut open = self.open.borrow_mut();
        if open.len() == open.capacity() {
            open.retain(|_, session| session.strong_count() > 0);
        }
        let keeps_log_open =
            open.values().filter(|session| session.strong_count() > 0).nth(MAX_HELD).is_none();
        if !keeps_log_open {
            log.close();
        }
        let writer = Writer::new(log, self.pool.clone());
        let session = Rc::new(Session::new(name.into(), self.journal(name)?, writer, state, keeps_log_open));
        open.insert(name.into(), Rc::downgrade(&session));
        Ok(session)
    }

    fn path(&self, name: &str) -> Result<PathBuf> {
        Ok(self.root().join("sessions").join(file_name(name, "jsonl")?))
    }

    fn journal(&self, name: &str) -> Result<Journal> {
        Ok(snapshot::journal(&self.root(), &file_name(name, "jsonl")?))
    }
}

fn listing(path: &Path, modified: SystemTime) -> Option<Listing> {
    let mut line = Vec::new();
    BufReader::with_capacity(512, File::open(path).ok()?).read_until(b'\n', &mut line).ok()?;
    let Header { title, workspace, parent, scripted, .. } = log::read_header(&line, path).ok()?;
    let updated = format!("{:.0}", Timestamp::try_from(modified).ok()?);
    Some(Listing { name: name_of(path), title, workspace, updated, parent, scripted })
}
