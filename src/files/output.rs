//! Which folders hold what a build or an install makes again.

use std::ffi::OsStr;
use std::path::Path;

/// Folders that only tools write, by their names.
const NAMES: [&str; 6] = ["node_modules", "__pycache__", ".next", ".nuxt", ".svelte-kit", ".parcel-cache"];
/// The files with which a tool marks such a folder.
const MARKS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];

/// `names` are those of the folder's entries.
pub fn is_output<'a>(folder: &Path, mut names: impl Iterator<Item = &'a OsStr>) -> bool {
    NAMES.iter().any(|name| folder.ends_with(name))
        || names.any(|name| MARKS.iter().any(|mark| name == *mark))
}
