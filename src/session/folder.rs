//! The folder of session logs: opening, forking, listing and deleting.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::rc::{Rc, Weak};

use jiff::Timestamp;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use serde::Serialize;

use super::log::{self, Contents, Log};
use super::{Header, Record, Session, State};
use crate::error::{Context, Result, fail};
use crate::files::undo::Journal;

const UNSAFE: &AsciiSet = &CONTROLS.add(b'/').add(b'\\').add(b'%').add(b':').add(b' ');
const MAX_FILE_NAME: usize = 240;
/// How many sessions keep their logs open and locked between turns. Any more lock theirs only to write.
const MAX_HELD: usize = 64;

pub struct Sessions {
    data: PathBuf,
    open: RefCell<HashMap<String, Weak<Session>>>,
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

impl Sessions {
    pub fn new(data: PathBuf) -> Self {
        Self { data, open: RefCell::default() }
    }

    /// Goes on with the session of that name, or starts one from `header`. Also returns any damage found.
    pub fn open(&self, name: Option<String>, header: Header) -> Result<(Rc<Session>, Vec<String>)> {
        let Some(name) = name else {
            let name: String = std::iter::repeat_with(|| fastrand::digit(36)).take(10).collect();
            return Ok((
                self.add(&name, Log::new(self.path(&name)?), State::replay(header, Vec::new()))?,
                Vec::new(),
            ));
        };
        if let Some(session) = self.in_memory(&name) {
            return Ok((session, Vec::new()));
        }
        let (log, Contents { header: stored, records, damage, .. }) = Log::open(self.path(&name)?)?;
        Ok((self.add(&name, log, State::replay(stored.unwrap_or(header), records))?, damage))
    }

    /// A stored session's header and records. It may be in use.
    pub fn read(&self, name: &str) -> Result<(Header, Vec<Record>)> {
        let path = self.existing(name)?;
        let Contents { header, records, .. } = log::read(File::open(&path).at(&path)?, &path)?;
        Ok((header.unwrap_or_default(), records))
    }

    /// Copies a session, which may be in use, to a new one.
    pub fn fork(&self, from: &str, name: Option<String>) -> Result<Rc<Session>> {
        let (header, records) = match self.in_memory(from) {
            Some(parent) => (parent.state().header.clone(), parent.log.borrow().records()?),
            None => self.read(from)?,
        };
        if let Some(name) = name.as_ref().filter(|name| self.existing(name).is_ok()) {
            fail!("a session named {name:?} exists already");
        }
        let (fork, _) = self.open(name, header)?;
        fork.record(records.into_iter().chain([Record::Fork { from: from.into() }]))?;
        Ok(fork)
    }

    pub fn delete(&self, name: &str) -> Result<()> {
        let path = self.existing(name)?;
        if self.in_memory(name).is_some() {
            fail!("session {name:?} is open");
        }
        let _lock = log::lock(&path)?;
        fs::remove_file(&path).at(&path)?;
        self.journal(name)?.delete()
    }

    /// The latest first. Each log is opened only when the iterator reaches it.
    pub fn list(&self) -> impl Iterator<Item = Listing> + use<> {
        let entries = fs::read_dir(self.data.join("sessions")).into_iter().flatten().flatten();
        let mut logs: Vec<_> =
            entries.filter_map(|e| Some((e.metadata().ok()?.modified().ok()?, e.path()))).collect();
        logs.sort_unstable();
        logs.into_iter().rev().filter_map(|(modified, path)| {
            let mut line = Vec::new();
            BufReader::with_capacity(512, File::open(&path).ok()?).read_until(b'\n', &mut line).ok()?;
            let Header { title, workspace, parent, scripted, .. } = log::read_header(&line, &path).ok()?;
            let updated = format!("{:.0}", Timestamp::try_from(modified).ok()?);
            Some(Listing { name: name_of(&path), title, workspace, updated, parent, scripted })
        })
    }

    pub fn existing(&self, name: &str) -> Result<PathBuf> {
        let path = self.path(name)?;
        if !path.exists() {
            fail!("there is no session named {name:?}; `selkie session list` shows them all");
        }
        Ok(path)
    }

    fn in_memory(&self, name: &str) -> Option<Rc<Session>> {
        self.open.borrow().get(name)?.upgrade()
    }

    fn add(&self, name: &str, log: Log, state: State) -> Result<Rc<Session>> {
        let session = Rc::new(Session::new(name.into(), self.journal(name)?, log, state));
        let mut open = self.open.borrow_mut();
        if open.len() == open.capacity() {
            open.retain(|_, session| session.strong_count() > 0);
        }
        session.rests.set(open.values().filter(|session| session.strong_count() > 0).nth(MAX_HELD).is_some());
        if session.rests.get() {
            session.log.borrow_mut().rest();
        }
        open.insert(name.into(), Rc::downgrade(&session));
        Ok(session)
    }

    fn path(&self, name: &str) -> Result<PathBuf> {
        Ok(self.data.join("sessions").join(file_name(name, "jsonl")?))
    }

    fn journal(&self, name: &str) -> Result<Journal> {
        Ok(Journal(self.data.join("undo").join(file_name(name, "d")?)))
    }
}

fn file_name(name: &str, extension: &str) -> Result<String> {
    let encoded = utf8_percent_encode(name, UNSAFE).to_string();
    if encoded.is_empty() || encoded.len() > MAX_FILE_NAME {
        fail!("a session's name must have 1 to {MAX_FILE_NAME} ASCII characters, or fewer of other kinds");
    }
    Ok(format!("{encoded}.{extension}"))
}

pub fn name_of(log: &Path) -> String {
    percent_decode_str(&log.file_stem().unwrap_or_default().to_string_lossy()).decode_utf8_lossy().into()
}
