//! Which folders hold what a build or an install makes again.

use std::ffi::OsStr;
use std::path::Path;

/// Folders that only tools write, by their names.
const NAMES: [&str; 6] = ["node_modules", "__pycache__", ".next", ".nuxt", ".svelte-kit", ".parcel-cache"];
/// The file with which a tool marks such a folder.
const MARK: &str = "CACHEDIR.TAG";
/// A virtual environment has this file. People also keep their own work in one, so only its own parts count.
const VIRTUAL_ENVIRONMENT: &str = "pyvenv.cfg";
const ITS_PARTS: [&str; 5] = ["bin", "include", "lib", "lib64", "share"];

/// `folder` is absolute, and `names` are those of its entries.
pub fn is_output<'a>(folder: &Path, names: impl Iterator<Item = &'a OsStr> + Clone) -> bool {
    let is_named = |list: &[&str]| folder.file_name().is_some_and(|own| list.iter().any(|name| own == *name));
    let has = |wanted: &str| names.clone().any(|name| name == wanted);
    is_named(&NAMES)
        || is_named(&ITS_PARTS) && folder.with_file_name(VIRTUAL_ENVIRONMENT).exists()
        || has(MARK) && !has(VIRTUAL_ENVIRONMENT)
}
