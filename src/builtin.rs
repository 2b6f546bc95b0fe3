//! The lua/, caps/ and skills/ folders, which are compiled into the binary.

use std::path::{Path, PathBuf};

use include_dir::{Dir, File, include_dir};

use crate::error::Result;
use crate::{files, text};

static COMPILED: Dir = include_dir!("$OUT_DIR/compiled");
pub static TYPES: Dir = include_dir!("$CARGO_MANIFEST_DIR/lua/types");
pub static CAPS: Dir = include_dir!("$CARGO_MANIFEST_DIR/caps");
pub static SKILLS: Dir = include_dir!("$CARGO_MANIFEST_DIR/skills");

/// The bytecode of a Lua file, by its path in the repository.
pub fn compiled(path: impl AsRef<Path>) -> Option<&'static [u8]> {
    find(&COMPILED, path.as_ref().to_str()?).map(File::contents)
}

/// `Dir::get_file` compares the path with every file's, part by part, and start-up loads dozens of files.
fn find(folder: &'static Dir, path: &str) -> Option<&'static File<'static>> {
    let is_above = |inner: &&Dir| {
        let rest = inner.path().to_str().and_then(|start| path.strip_prefix(start));
        rest.is_some_and(|rest| rest.starts_with('/'))
    };
    match folder.dirs().find(is_above) {
        Some(inner) => find(inner, path),
        None => folder.files().find(|file| file.path().as_os_str() == path),
    }
}

pub fn read(folder: &'static Dir, path: impl AsRef<Path>) -> Option<&'static str> {
    find(folder, folder.path().join(path).to_str()?)?.contents_utf8()
}

/// Every file below `folder`, with its path from there.
pub fn files(folder: &'static Dir) -> Vec<(&'static Path, &'static [u8])> {
    fn below(folder: &'static Dir) -> Vec<&'static File<'static>> {
        folder.files().chain(folder.dirs().flat_map(below)).collect()
    }
    let inside = |file: &'static File| file.path().strip_prefix(folder.path()).unwrap_or(file.path());
    below(folder).into_iter().map(|file| (inside(file), file.contents())).collect()
}

pub fn unpack(folder: &'static Dir, into: &Path) -> Result<()> {
    let stale =
        |(path, bytes): &(&Path, &[u8])| !std::fs::read(into.join(path)).is_ok_and(|old| old == *bytes);
    files(folder)
        .into_iter()
        .filter(stale)
        .try_for_each(|(path, bytes)| files::write(&into.join(path), bytes))
}

/// Gives `folder` a real path under `cache`, named after its content so that releases do not collide.
pub fn cached(folder: &'static Dir, cache: &Path) -> Result<PathBuf> {
    let content: Vec<_> = files(folder).into_iter().map(|(_, bytes)| bytes).collect();
    let path = cache.join(&text::digest(&content.concat())[..12]).join(folder.path());
    unpack(folder, &path)?;
    Ok(path)
}
