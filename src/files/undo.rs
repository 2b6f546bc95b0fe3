//! Keeps what the file tools overwrote in a session's last changing turn, so that it can be put back.
//!
//! The folder holds a note for each file, `DIGEST.json`, beside its old content, `DIGEST`. If something else
//! changed the file between two writes, `DIGEST.between` holds that version.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::error::{Context, Result, fail};
use crate::text::digest;

const VERSION: u32 = 1;
const BETWEEN: &str = "between";

#[derive(Serialize, Deserialize)]
struct Note {
    version: u32,
    path: PathBuf,
    turn: u64,
    existed: bool,
    /// A digest of what the tools wrote last. Anything else in the file is someone's later work.
    written: String,
}

#[derive(Default, Serialize)]
pub struct Undone {
    pub restored: Vec<PathBuf>,
    /// Files left alone, because they have changed since.
    pub kept: Vec<PathBuf>,
    /// Both lists in words.
    pub summary: String,
}

/// It may be used from several threads. Its methods block, unless they are async.
pub struct Journal {
    folder: PathBuf,
    in_use: Mutex<()>,
    /// Each write that is still to be noted holds a receiver.
    expected: watch::Sender<()>,
}

/// One write that is to be noted in a journal.
pub struct Undoable {
    journal: Arc<Journal>,
    turn: u64,
    _expected: watch::Receiver<()>,
}

impl Undoable {
    pub fn new(journal: Arc<Journal>, turn: u64) -> Self {
        Self { _expected: journal.expected.subscribe(), journal, turn }
    }

    /// Notes how to undo writing `bytes` to a file, and then has `write` do it.
    pub fn write(self, path: &Path, bytes: &[u8], write: impl FnOnce() -> Result<()>) -> Result<()> {
        let _in_use = self.journal.in_use.lock();
        self.journal.note(self.turn, path, bytes)?;
        write()
    }
}

impl Journal {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, in_use: Mutex::default(), expected: watch::Sender::new(()) }
    }

    /// Waits for the writes that are under way. A cancelled call's write still lands.
    pub async fn settled(&self) {
        self.expected.closed().await;
    }

    fn note(&self, turn: u64, path: &Path, bytes: &[u8]) -> Result<()> {
        if self.notes().next().transpose()?.is_some_and(|note| note.turn != turn) {
            self.clear()?;
        }
        super::create_private_folder(&self.folder)?;
        let (current, copy) = (super::read_if_present(path)?, self.copy_of(path));
        let note_path = copy.with_extension("json");
        let earlier = note_path.exists().then(|| read_note(&note_path)).transpose()?;
        let is_someones =
            |current: &&Vec<u8>| earlier.as_ref().is_none_or(|note| note.written != digest(current));
        if let Some(current) = current.as_ref().filter(is_someones) {
            super::write(&if earlier.is_some() { copy.with_extension(BETWEEN) } else { copy }, current)?;
        }
        let existed = earlier.map_or(current.is_some(), |note| note.existed);
        let note = Note { version: VERSION, path: path.into(), turn, existed, written: digest(bytes) };
        super::write(&note_path, &serde_json::to_vec(&note).at(path)?)
    }

    pub fn undo(&self) -> Result<Undone> {
        let _in_use = self.in_use.lock();
        let (mut undone, mut asides) = (Undone::default(), Vec::new());
        for note in self.notes() {
            let Note { path, existed, written, .. } = note?;
            if super::read_if_present(&path)?.is_none_or(|now| digest(&now) != written) {
                undone.kept.push(path);
                continue;
            }
            if let Some(between) = super::read_if_present(&self.copy_of(&path).with_extension(BETWEEN))? {
                let aside = self.asides().join(digest(&between));
                super::write(&aside, &between)?;
                let (path, aside) = (path.display(), aside.display());
                asides
                    .push(format!("Something else changed {path} during the turn. That version is {aside}."));
            }
            match existed {
                true => super::write(&path, &fs::read(self.copy_of(&path)).at(&self.folder)?)?,
                false => fs::remove_file(&path).at(&path)?,
            }
            undone.restored.push(path);
        }
        undone.restored.sort();
        undone.kept.sort();
        let verb = |path: &Path| if path.exists() { "Restored" } else { "Removed" };
        let restored = undone.restored.iter().map(|path| format!("{} {}.", verb(path), path.display()));
        let kept =
            undone.kept.iter().map(|path| format!("Kept {}, which has changed since.", path.display()));
        let lines: Vec<_> = restored.chain(kept).chain(asides).collect();
        undone.summary = if lines.is_empty() {
            "There is nothing to undo; only one turn is kept.".into()
        } else {
            lines.join("\n")
        };
        self.clear().map(|()| undone)
    }

    pub fn delete(&self) -> Result<()> {
        self.clear().and(remove(&self.asides()))
    }

    fn clear(&self) -> Result<()> {
        remove(&self.folder)
    }

    /// Where the versions that an undo passed over stay.
    fn asides(&self) -> PathBuf {
        self.folder.with_extension(BETWEEN)
    }

    fn copy_of(&self, path: &Path) -> PathBuf {
        self.folder.join(digest(path.as_os_str().as_encoded_bytes()))
    }

    fn notes(&self) -> impl Iterator<Item = Result<Note>> {
        let paths = fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|entry| entry.path());
        paths.filter(|path| path.extension().is_some_and(|e| e == "json")).map(|path| read_note(&path))
    }
}

fn remove(folder: &Path) -> Result<()> {
    if folder.exists() { fs::remove_dir_all(folder).at(folder) } else { Ok(()) }
}

fn read_note(path: &Path) -> Result<Note> {
    let note: Note = serde_json::from_slice(&fs::read(path).at(path)?).at(path)?;
    if note.version > VERSION {
        fail!("{}: a newer Selkie wrote this", path.display());
    }
    Ok(note)
}
