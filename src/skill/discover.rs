//! Finds the SKILL.md files below a folder.

use std::collections::HashSet;
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::{MAX_SKILL_BYTES, OPENING, Origin, Skill, frontmatter};
use crate::error::{Context, Error, Result};
use crate::{files, text};

const MAX_DEPTH: usize = 6;
/// Nearly every frontmatter ends within this many bytes.
const FIRST_READ: usize = 4096;
/// Fewer folders than this are not worth a thread.
const MIN_SHARE: usize = 100;

/// A skill that could not be loaded, or was passed over.
#[derive(Clone)]
pub struct Problem {
    pub path: PathBuf,
    pub error: Error,
}

/// The skill file in `folder`, however its name is capitalised.
pub fn skill_file(folder: &Path) -> Option<PathBuf> {
    let entries = folder.read_dir().ok()?.flatten();
    entries.filter(|entry| entry.file_name().eq_ignore_ascii_case("SKILL.md")).map(|entry| entry.path()).min()
}

/// Says whether a file or folder, with links followed, may be read.
pub type Allowed<'a> = Option<&'a (dyn Fn(&Path) -> bool + Sync)>;

/// What a folder turns out to be.
#[allow(clippy::large_enum_variant, reason = "nearly all are skills")]
enum Folder {
    /// With its file's identity, if that could be opened. Whatever lies deeper is its resource.
    Skill(Option<(u64, u64)>, Result<Skill, Problem>),
    Other(Vec<Result<PathBuf, Problem>>),
}

/// Every skill below `root`, in order of path. `seen` holds the files found so far, so that a skill that is
/// linked from two places is found once.
pub fn find(
    root: &Path,
    origin: Origin,
    allowed: Allowed,
    seen: &mut HashSet<(u64, u64)>,
) -> Vec<Result<Skill, Problem>> {
    let (mut found, mut visited) = (Vec::new(), HashSet::new());
    let Ok(root) = root.metadata().and_then(|_| root.canonicalize()) else { return found };
    // Saves walking to the root anew for each skill.
    let handle = root.is_dir().then(|| File::open(&root).ok()).flatten();
    let open = |path: &Path| match (&handle, path.strip_prefix(&root)) {
        (Some(handle), Ok(rest)) => files::open_in(handle.as_fd(), rest),
        _ => files::open(path),
    };
    let mut level = vec![root.clone()];
    for _ in 0..=MAX_DEPTH {
        let mut below = Vec::new();
        for folder in on_all_cores(&level, |folder| examine(folder, origin, allowed, open)) {
            match folder {
                Folder::Skill(Some(identity), _) if !seen.insert(identity) => {}
                Folder::Skill(_, skill) => found.push(skill),
                Folder::Other(children) => {
                    below.extend(children.into_iter().flat_map(|child| child.map_err(|e| found.push(Err(e)))))
                }
            }
        }
        if below.is_empty() {
            break;
        }
        visited.extend(level);
        below.retain(|folder| !visited.contains(folder));
        below.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
        below.dedup();
        level = below;
    }
    fn path(found: &Result<Skill, Problem>) -> &std::ffi::OsStr {
        found.as_ref().map_or_else(|problem| &problem.path, |skill| &skill.path).as_os_str()
    }
    found.sort_by(|a, b| path(a).cmp(path(b)));
    found
}

fn examine(
    folder: &Path,
    origin: Origin,
    allowed: Allowed,
    open: impl Fn(&Path) -> io::Result<(File, Metadata)>,
) -> Folder {
    let refused =
        |path: &Path| allowed.is_some_and(|allowed| path.canonicalize().is_ok_and(|real| !allowed(&real)));
    let problem = |path: &Path, error| Problem { path: path.into(), error };
    if refused(folder) {
        return Folder::Skill(None, Err(problem(folder, outside(folder))));
    }
    let mut path = folder.join("SKILL.md");
    let mut opened = open(&path);
    if opened.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
        let Some(other) = skill_file(folder) else { return Folder::Other(subfolders(folder)) };
        (opened, path) = (open(&other), other);
    }
    let opened = if refused(&path) { Err(outside(&path)) } else { opened.at(&path) };
    let identity = opened.as_ref().ok().map(|(_, metadata)| (metadata.dev(), metadata.ino()));
    let text = opened.and_then(|(file, metadata)| read(file, metadata.len()).at(&path));
    let skill = text.and_then(|(text, abridged)| {
        Ok(Skill { abridged, ..Skill::new(text.into(), path.clone(), origin)? })
    });
    Folder::Skill(identity, skill.map_err(|error| problem(&path, error)))
}

/// With links followed.
fn subfolders(folder: &Path) -> Vec<Result<PathBuf, Problem>> {
    let problem = |path: &Path, cause: String| Problem {
        path: path.into(),
        error: Error::new(format!("{}: {cause}", path.display())),
    };
    let subfolder = |entry: Result<walkdir::DirEntry, walkdir::Error>| match entry {
        Ok(entry) if entry.file_name() == ".git" || entry.file_name() == "node_modules" => None,
        Ok(entry) if entry.path_is_symlink() => match entry.path().canonicalize() {
            Ok(real) => real.is_dir().then_some(Ok(real)),
            Err(error) => Some(Err(problem(entry.path(), error.to_string()))),
        },
        Ok(entry) => entry.file_type().is_dir().then(|| Ok(entry.into_path())),
        Err(error) => Some(Err(problem(folder, Error::root_cause(&error)))),
    };
    WalkDir::new(folder).min_depth(1).max_depth(1).into_iter().filter_map(subfolder).collect()
}

fn on_all_cores(folders: &[PathBuf], examine: impl Fn(&PathBuf) -> Folder + Sync) -> Vec<Folder> {
    let share = |folders: &[PathBuf]| folders.iter().map(&examine).collect::<Vec<_>>();
    if folders.len() < 2 * MIN_SHARE {
        return share(folders);
    }
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let (first, rest) = folders.split_at(folders.len().div_ceil(cores).max(MIN_SHARE));
    std::thread::scope(|scope| {
        let threads: Vec<_> =
            rest.chunks(first.len()).map(|folders| scope.spawn(|| share(folders))).collect();
        let mut all = share(first);
        all.extend(
            threads.into_iter().flat_map(|thread| thread.join().expect("reading a skill does not panic")),
        );
        all
    })
}

/// The text as far as the opening of the body, and whether there is more.
fn read(mut file: File, size: u64) -> io::Result<(String, bool)> {
    if size > MAX_SKILL_BYTES {
        return Err(files::too_large(MAX_SKILL_BYTES));
    }
    let mut start = [0; FIRST_READ];
    let start = &mut start[..FIRST_READ.min(size as usize)];
    file.read_exact(start)?;
    let text = text::decode(start);
    // A capability is kept whole, so that it goes on working through an edit that does not load.
    let parts = frontmatter::split(&text).ok().filter(|(front, _)| !text[front.clone()].contains("tools"));
    let opening = parts.map(|(_, body)| text.len() - text[body..].trim_start().len());
    match opening {
        Some(opening) if opening + OPENING < text.len() => {
            Ok((text[..text.floor_char_boundary(opening + OPENING)].into(), true))
        }
        _ if start.len() as u64 == size => Ok((text, false)),
        _ => Ok((text::decode(&files::read_all(start.chain(file), MAX_SKILL_BYTES)?), false)),
    }
}

pub fn outside(path: &Path) -> Error {
    Error::new(format!(
        "{}: leads out of the project or to a secret; `selkie trust` allows that",
        path.display()
    ))
}
