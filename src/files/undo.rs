//! Keeps what the file tools overwrote in a session's last changing turn, so that it can be put back.
//!
//! The folder holds a note for each file, `DIGEST.json`, beside its old content, `DIGEST`.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::{Context, Result, fail};
use crate::text::digest;

const VERSION: u32 = 1;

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

pub struct Journal(pub PathBuf);

impl Journal {
    /// Writes a file, after noting how to undo that.
    pub fn write(&self, turn: u64, path: &Path, bytes: &[u8]) -> Result<()> {
        if path.metadata().is_ok_and(|old| !old.is_file() || old.permissions().readonly()) {
            // The write will be refused, so the last turn's notes must stay.
            return super::write(path, bytes);
        }
        if self.notes().next().transpose()?.is_some_and(|note| note.turn != turn) {
            self.clear()?;
        }
        super::create_private_folder(&self.0)?;
        let (current, copy) = (super::read_if_present(path)?, self.copy_of(path));
        let note_path = copy.with_extension("json");
        let earlier = note_path.exists().then(|| read_note(&note_path)).transpose()?;
        let existed = match (earlier, &current) {
            (Some(note), Some(current)) if note.written == digest(current) => note.existed,
            (_, Some(current)) => super::write(&copy, current).map(|()| true)?,
            (_, None) => false,
        };
        let note = Note { version: VERSION, path: path.into(), turn, existed, written: digest(bytes) };
        super::write(&note_path, &serde_json::to_vec(&note).at(path)?)?;
        super::write(path, bytes)
    }

    pub fn undo(&self) -> Result<Undone> {
        let mut undone = Undone::default();
        for note in self.notes() {
            let Note { path, existed, written, .. } = note?;
            if super::read_if_present(&path)?.is_none_or(|now| digest(&now) != written) {
                undone.kept.push(path);
                continue;
            }
            match existed {
                true => super::write(&path, &fs::read(self.copy_of(&path)).at(&self.0)?)?,
                false => fs::remove_file(&path).at(&path)?,
            }
            undone.restored.push(path);
        }
        undone.restored.sort();
        undone.kept.sort();
        let restored = undone.restored.iter().map(|path| format!("Restored {}.", path.display()));
        let kept =
            undone.kept.iter().map(|path| format!("Kept {}, which has changed since.", path.display()));
        let lines: Vec<_> = restored.chain(kept).collect();
        undone.summary = if lines.is_empty() { "There is nothing to undo.".into() } else { lines.join("\n") };
        self.clear().map(|()| undone)
    }

    pub fn clear(&self) -> Result<()> {
        if self.0.exists() { fs::remove_dir_all(&self.0).at(&self.0) } else { Ok(()) }
    }

    fn copy_of(&self, path: &Path) -> PathBuf {
        self.0.join(digest(path.as_os_str().as_encoded_bytes()))
    }

    fn notes(&self) -> impl Iterator<Item = Result<Note>> {
        let paths = fs::read_dir(&self.0).into_iter().flatten().flatten().map(|entry| entry.path());
        paths.filter(|path| path.extension().is_some_and(|e| e == "json")).map(|path| read_note(&path))
    }
}

fn read_note(path: &Path) -> Result<Note> {
    let note: Note = serde_json::from_slice(&fs::read(path).at(path)?).at(path)?;
    if note.version > VERSION {
        fail!("{}: a newer Selkie wrote this", path.display());
    }
    Ok(note)
}
