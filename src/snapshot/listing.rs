//! A repository's last snapshot on disk. It spares the next process from reading every file again, and after a kill
//! it says what the files were.
//!
//! Each process that works in a repository claims a folder of its own, which the next one takes over.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::lines;
use super::state::{State, any_path};
use super::tree::{Entry, Key};
use crate::error::{Context, Result};
use crate::files::{Claim, Stamp};

const FILE: &str = "files.jsonl";

pub struct Listing {
    claim: Claim,
    /// How many lines the file has. A later line for a path replaces an earlier one.
    lines: usize,
}

/// A path, its state, its stamp, and whether its content is borrowed.
#[derive(Serialize, Deserialize)]
#[serde(bound(serialize = "P: AsRef<Path>", deserialize = "P: From<Key>"))]
struct Line<P>(#[serde(with = "any_path")] P, State, Option<Stamp>, bool);

impl Listing {
    pub fn load(claim: Claim) -> Result<(Self, BTreeMap<Key, Entry>)> {
        let (entries, lines) = read(&claim.folder)?;
        Ok((Self { claim, lines }, entries))
    }

    pub fn folder(&self) -> &Path {
        &self.claim.folder
    }

    pub fn append<'a>(&mut self, entries: impl Iterator<Item = (&'a Key, &'a Entry)>) -> Result<()> {
        let lines = entries.inspect(|_| self.lines += 1).map(line);
        lines::append(&self.claim.folder.join(FILE), lines).map(drop)
    }

    /// Writes the file anew if most of its lines are outdated.
    pub fn compact(&mut self, entries: &BTreeMap<Key, Entry>) -> Result<()> {
        if self.lines > 2 * entries.len() + 1000 {
            let draft = self.claim.folder.join("draft");
            let _ = std::fs::remove_file(&draft);
            lines::append(&draft, entries.iter().map(line))?;
            std::fs::rename(&draft, self.claim.folder.join(FILE)).at(&draft)?;
            self.lines = entries.len();
        }
        Ok(())
    }
}

/// The folder that holds all listings.
pub fn all_in(data: &Path) -> PathBuf {
    data.join("snapshots/listings")
}

/// A listing's entries, and the number of its lines.
pub fn read(folder: &Path) -> Result<(BTreeMap<Key, Entry>, usize)> {
    let lines = lines::read::<Line<Key>>(&folder.join(FILE))?;
    let count = lines.len();
    let entry = |Line(key, state, stamp, is_borrowed)| (key, Entry { state, stamp, is_borrowed });
    let mut entries: BTreeMap<_, _> = lines.into_iter().map(entry).collect();
    entries.retain(|_, entry| entry.state != State::Absent);
    Ok((entries, count))
}

fn line<'a>((key, entry): (&'a Key, &Entry)) -> Line<&'a Key> {
    Line(key, entry.state, entry.stamp, entry.is_borrowed)
}
