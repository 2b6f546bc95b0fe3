//! The files that snapshots append to: a line with the version, then one JSON value a line.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Context, Result, fail};
use crate::files::{open_private, read_if_present};

const VERSION: u32 = 2;

#[derive(Serialize, Deserialize)]
struct Header {
    version: u32,
}

/// A line that a kill has cut short is skipped.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>> {
    let bytes = read_if_present(path)?.unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let header = text.lines().next().and_then(|line| serde_json::from_str::<Header>(line).ok());
    if header.is_some_and(|header| header.version > VERSION) {
        fail!("{}: a newer Selkie wrote this", path.display());
    }
    Ok(text.lines().skip(1).filter_map(|line| serde_json::from_str(line).ok()).collect())
}

/// Appends all of the values or none. Returns the file, for a caller that wants to sync it.
pub fn append<T: Serialize>(path: &Path, values: impl IntoIterator<Item = T>) -> Result<File> {
    let mut file = open_private(path)?;
    let length = file.metadata().at(path)?.len();
    let mut bytes = Vec::new();
    if length == 0 {
        push(&mut bytes, &Header { version: VERSION })?;
    } else if !ends_line(&file, length) {
        bytes.push(b'\n');
    }
    values.into_iter().try_for_each(|value| push(&mut bytes, &value))?;
    if let Err(error) = file.write_all(&bytes) {
        let _ = file.set_len(length);
        return Err(error).at(path);
    }
    Ok(file)
}

pub fn push(bytes: &mut Vec<u8>, value: &impl Serialize) -> Result<()> {
    serde_json::to_writer(&mut *bytes, value).context("cannot keep a snapshot")?;
    bytes.push(b'\n');
    Ok(())
}

fn ends_line(file: &File, length: u64) -> bool {
    let mut last = [0];
    file.read_exact_at(&mut last, length - 1).is_ok() && last == *b"\n"
}
