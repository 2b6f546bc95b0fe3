//! Takes what version 1 kept for undo into a session's journal.
//!
//! That is a folder with a note for each file of one turn, `DIGEST.json`, beside its old content, `DIGEST`. If
//! something else changed the file between two writes, `DIGEST.between` holds that version.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::content::Content;
use super::journal::{Author, Journal, Line, Noted};
use super::state::{Change, State};
use crate::error::{Context, Result, fail};
use crate::files::{Stamp, read_if_present};
use crate::text::digest;

/// Earlier than any turn that version 2 has recorded.
pub const TURN: u64 = 1;

#[derive(Deserialize)]
struct Note {
    version: u32,
    path: PathBuf,
    existed: bool,
    /// A digest of what the tools wrote last.
    written: String,
}

/// Call it before the session changes a file, since only the file itself still holds what the tools wrote.
/// Returns whether there was anything to take in.
pub fn migrate(journal: &Journal, content: &mut Content) -> Result<bool> {
    let folder = journal.version_1_folder();
    let Ok(entries) = folder.read_dir() else { return Ok(false) };
    let mut changes = Vec::new();
    for path in entries.flatten().map(|entry| entry.path()) {
        if path.extension().is_some_and(|ending| ending == "json") {
            changes.extend(changes_of(&path, content)?);
        }
    }
    content.sync()?;
    journal.append(
        changes.into_iter().map(|change| Line::Noted(Noted { turn: TURN, by: Author::Session, change })),
    )?;
    std::fs::remove_dir_all(&folder).at(&folder).map(|()| true)
}

fn changes_of(note: &Path, content: &mut Content) -> Result<Vec<Change>> {
    let Note { version, path, existed, written } =
        serde_json::from_slice(&std::fs::read(note).at(note)?).at(note)?;
    if version > 1 {
        fail!("{}: a newer Selkie wrote this", note.display());
    }
    let permissions = Stamp::at(&path).map_or(0o600, |file| file.permissions());
    let mut keep = |bytes: Vec<u8>| content.add(&bytes).map(|id| State::File(id, permissions));
    let copy = note.with_extension("");
    let before = if existed { keep(std::fs::read(&copy).at(&copy)?)? } else { State::Absent };
    let after = match read_if_present(&path)?.filter(|now| digest(now) == written) {
        Some(now) => keep(now)?,
        None => State::Unseen,
    };
    let mut changes = vec![Change { path: path.clone(), before, after }];
    if let Some(between) = read_if_present(&note.with_extension("between"))? {
        changes.push(Change { path, before: keep(between)?, after });
    }
    Ok(changes)
}
