//! Finds the SKILL.md files below a folder.

use std::collections::HashSet;
use std::io::{ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::{MAX_SKILL_BYTES, Origin, Problem, Skill};
use crate::error::{Context, Error, Result};
use crate::{files, text};

const MAX_DEPTH: usize = 6;

/// The skill file in `folder`, however its name is capitalised.
pub fn skill_file(folder: &Path) -> Option<PathBuf> {
    let entries = folder.read_dir().ok()?.flatten();
    entries.filter(|entry| entry.file_name().eq_ignore_ascii_case("SKILL.md")).map(|entry| entry.path()).min()
}

/// Every skill below `root` whose file and folder, with links followed, `allowed` accepts.
/// `seen` holds the files found so far, so that a skill that is linked from two places is found once.
pub fn find(
    root: &Path,
    origin: Origin,
    allowed: Option<&dyn Fn(&Path) -> bool>,
    seen: &mut HashSet<(u64, u64)>,
) -> Vec<Result<Skill, Problem>> {
    let mut found = Vec::new();
    let Ok(root) = root.metadata().and_then(|_| root.canonicalize()) else { return found };
    let refused =
        |path: &Path| allowed.is_some_and(|allowed| path.canonicalize().is_ok_and(|real| !allowed(&real)));
    let (mut links, mut buffer) = (HashSet::new(), Vec::new());
    let mut walk = WalkDir::new(&root).follow_links(true).max_depth(MAX_DEPTH).into_iter();
    while let Some(entry) = walk.next() {
        let entry = match entry {
            Ok(entry) if entry.file_type().is_dir() => entry,
            Err(error) if error.io_error().is_some() => {
                let path = error.path().unwrap_or(&root).to_owned();
                found.push(Err(Problem {
                    error: Error::new(format!("{}: {}", path.display(), Error::root_cause(&error))),
                    path,
                }));
                continue;
            }
            _ => continue,
        };
        let linked = entry.path_is_symlink().then(|| entry.path().canonicalize().ok()).flatten();
        let passed_over = entry.file_name() == ".git" || entry.file_name() == "node_modules";
        if passed_over || linked.as_ref().is_some_and(|real| !links.insert(real.clone())) {
            walk.skip_current_dir();
            continue;
        }
        let folder = if links.is_empty() {
            entry.into_path()
        } else {
            entry.path().canonicalize().unwrap_or_default()
        };
        let mut path = folder.join("SKILL.md");
        let skill = if refused(&folder) {
            path = folder;
            Err(outside(&path))
        } else {
            let mut opened = files::open(&path);
            if opened.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
                let Some(other) = skill_file(&folder) else { continue };
                opened = files::open(&other);
                path = other;
            }
            match opened.at(&path) {
                _ if refused(&path) => Err(outside(&path)),
                Ok((_, metadata)) if !seen.insert((metadata.dev(), metadata.ino())) => Ok(None),
                Ok((file, metadata)) => read(file, metadata.len(), &mut buffer).at(&path).map(Some),
                Err(error) => Err(error),
            }
        };
        // Whatever lies deeper in a skill's folder is its resource.
        walk.skip_current_dir();
        let skill = skill.transpose().map(|text| Skill::new(text?.into(), path.clone(), origin));
        found.extend(skill.map(|skill| skill.map_err(|error| Problem { path, error })));
    }
    fn path(found: &Result<Skill, Problem>) -> &std::ffi::OsStr {
        found.as_ref().map_or_else(|problem| &problem.path, |skill| &skill.path).as_os_str()
    }
    found.sort_by(|a, b| path(a).cmp(path(b)));
    found
}

/// The size is known, so one read does it.
fn read(file: std::fs::File, size: u64, buffer: &mut Vec<u8>) -> std::io::Result<String> {
    if size > MAX_SKILL_BYTES {
        return Err(files::too_large(MAX_SKILL_BYTES));
    }
    buffer.resize(size as usize, 0);
    (&file).read_exact(buffer)?;
    Ok(text::decode(buffer))
}

pub fn outside(path: &Path) -> Error {
    Error::new(format!(
        "{}: leads out of the project or to a secret; `selkie trust` allows that",
        path.display()
    ))
}
