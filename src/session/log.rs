//! A session's file: JSON lines that are only appended, locked by the process that writes them. All of this blocks.

use std::fs::{File, TryLockError};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::names::name_of;
use super::record::{Header, Record, VERSION};
use super::rewinds::Standing;
use crate::error::{Context, Result, fail};
use crate::files;
use crate::model::Message;

pub struct Log {
    pub path: PathBuf,
    file: Option<File>,
    /// Bytes of whole lines.
    length: u64,
    /// While this is 0, the folder's entry for the file needs syncing too.
    synced_length: u64,
}

/// What a log holds.
#[derive(Default)]
pub struct Contents {
    pub header: Option<Header>,
    pub records: Vec<Record>,
    /// Messages for the user about lines that could not be read.
    pub damage: Vec<String>,
    length: u64,
}

impl Contents {
    /// Compacted ones are included, and those that a rewind has taken back are not.
    pub fn into_messages(self) -> Vec<Arc<Message>> {
        Standing::of(self.records).records.iter().filter_map(Record::as_message).cloned().collect()
    }
}

impl Log {
    /// A log whose file is made by the first append.
    pub fn new(path: PathBuf) -> Self {
        Self { path, file: None, length: 0, synced_length: 0 }
    }

    /// Locks and reads a log, and drops a torn last line.
    pub fn open(path: PathBuf) -> Result<(Self, Contents)> {
        let mut file = lock(&path)?;
        let mut contents = read(&file, &path)?;
        match file.metadata().at(&path)?.len().cmp(&contents.length) {
            std::cmp::Ordering::Greater => {
                file.set_len(contents.length).at(&path)?;
                contents.damage.push(format!("{}: dropped a half-written last line", path.display()));
            }
            std::cmp::Ordering::Less => file.write_all(b"\n").at(&path)?,
            std::cmp::Ordering::Equal => {}
        }
        Ok((
            Self { path, file: Some(file), length: contents.length, synced_length: contents.length },
            contents,
        ))
    }

    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    pub fn append(&mut self, lines: &[u8]) -> Result<()> {
        let length = self.length;
        let mut file = self.file()?;
        if let Err(error) = file.write_all(lines) {
            // Half a line must not be joined to the next. If even this fails, the next append checks the length.
            let _ = file.set_len(length);
            self.close();
            return Err(error).context(format!("cannot save the session to {}", self.path.display()));
        }
        self.length += lines.len() as u64;
        Ok(())
    }

    pub fn sync(&mut self) -> Result<()> {
        if self.synced_length == self.length {
            return Ok(());
        }
        self.file()?.sync_data().at(&self.path)?;
        if let Some(folder) = self.path.parent().filter(|_| self.synced_length == 0) {
            File::open(folder).and_then(|folder| folder.sync_all()).at(folder)?;
        }
        self.synced_length = self.length;
        Ok(())
    }

    /// Closes the file until the next append.
    pub fn close(&mut self) {
        // A child that is being started shares the handle for a moment, and would keep the lock.
        self.file.take().map(|file| file.unlock());
    }

    /// Closes the file for good. One that was never written to is removed.
    pub fn release(&mut self) {
        if self.length == 0 && self.file.is_some() {
            let _ = std::fs::remove_file(&self.path);
        }
        self.close();
    }

    fn file(&mut self) -> Result<&File> {
        let file = match self.file.take() {
            Some(file) => file,
            None => self.reopen()?,
        };
        Ok(self.file.insert(file))
    }

    fn reopen(&self) -> Result<File> {
        let file = lock(&self.path)?;
        if file.metadata().at(&self.path)?.len() != self.length {
            fail!("{}: another process has changed this session; open it again", self.path.display());
        }
        Ok(file)
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        self.release();
    }
}

/// The lines for `records`, after that of the header if there is one.
pub fn lines(header: Option<&Header>, records: &[Record]) -> Result<Vec<u8>> {
    fn add(lines: &mut Vec<u8>, value: &impl serde::Serialize) -> Result<()> {
        serde_json::to_writer(&mut *lines, value).context("cannot save the session")?;
        lines.push(b'\n');
        Ok(())
    }
    let mut lines = Vec::new();
    if let Some(header) = header {
        add(&mut lines, &Header { version: VERSION, ..header.clone() })?;
    }
    for record in records {
        add(&mut lines, record)?;
    }
    Ok(lines)
}

pub fn lock(path: &Path) -> Result<File> {
    loop {
        let file = files::open_private(path).context("cannot save the session")?;
        match file.try_lock() {
            // Its last holder has just removed it.
            Ok(()) if file.metadata().at(path)?.nlink() == 0 => {}
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(error).at(path),
            Err(TryLockError::WouldBlock) => {
                fail!("session {:?} is in use by another process; wait for it, or fork it", name_of(path))
            }
        }
    }
}

pub fn read_header(line: &[u8], path: &Path) -> Result<Header> {
    let header: Header =
        serde_json::from_slice(line).context(format!("{}:1: not a session log", path.display()))?;
    match header.version {
        0 => fail!("{}:1: not a session log", path.display()),
        1..=VERSION => Ok(header),
        newer => fail!("{}: this log has format version {newer}; it needs a newer Selkie", path.display()),
    }
}

pub fn read(file: impl Read, path: &Path) -> Result<Contents> {
    let (mut reader, mut line, mut contents) =
        (BufReader::with_capacity(1 << 16, file), Vec::new(), Contents::default());
    for number in 1.. {
        line.clear();
        reader.read_until(b'\n', &mut line).at(path)?;
        let whole = line.ends_with(b"\n");
        if number == 1 {
            match read_header(&line, path) {
                Err(_) if !whole => break,
                header => contents.header = Some(header?),
            }
        } else {
            match serde_json::from_slice(&line) {
                Ok(record) => contents.records.push(record),
                Err(_) if !whole => break,
                Err(error) => contents
                    .damage
                    .push(format!("{}:{number}: skipped a damaged line: {error}", path.display())),
            }
        }
        contents.length += line.len() as u64 + u64::from(!whole);
    }
    Ok(contents)
}
