//! Holds what snapshots keep to an age and a size.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use walkdir::WalkDir;

use super::content::Content;
use super::journal::{self, Line};
use super::lines;
use super::listing;
use super::state::{Id, State};
use crate::error::{Context, Result};
use crate::files::{self, Claim};

const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(24 * 3600);
const MAX_AGE: Duration = Duration::from_secs(30 * 24 * 3600);
const MAX_SIZE: u64 = 5 << 30;
/// A process prunes early when it has added this much.
pub const MAX_ADDED: u64 = 1 << 30;

/// Content that is needed together: that of one change, or of one listing.
struct Use {
    time: SystemTime,
    content: Vec<Id>,
    /// A listing that no process holds. It is deleted when its content is.
    listing: Option<Claim>,
}

const MARK: &str = "snapshots/pruned";

pub fn is_due(data: &Path) -> bool {
    age(&data.join(MARK)).is_none_or(|age| age > DAY)
}

pub fn run(data: &Path, content: &mut Content) -> Result<()> {
    let mark = data.join(MARK);
    files::open_private(&mark)?.set_modified(SystemTime::now()).at(&mark)?;
    content.added = 0;

    prune_asides(data);
    let mut uses = journal_uses(data)?;
    uses.extend(listing_uses(data)?);
    uses.sort_by_key(|used| Reverse(used.time));
    let (mut needed, mut size) = (HashSet::new(), 0);
    for Use { time, content: ids, listing } in uses {
        // What is in use right now has a time in the future, and is kept whatever its size.
        if time.elapsed().is_ok_and(|age| age > MAX_AGE || size > MAX_SIZE) {
            listing
                .iter()
                .try_for_each(|listing| std::fs::remove_dir_all(&listing.folder).at(&listing.folder))?;
            continue;
        }
        for path in ids.into_iter().map(|id| content.path_of(id)) {
            if needed.insert(path.clone()) {
                size += path.metadata().map_or(0, |file| file.len());
            }
        }
    }
    // Another process may have added a file that it has not noted yet.
    for file in
        WalkDir::new(content.folder()).into_iter().flatten().filter(|entry| entry.file_type().is_file())
    {
        if !needed.contains(file.path()) && age(file.path()).is_some_and(|age| age > HOUR) {
            let _ = std::fs::remove_file(file.path());
        }
    }
    Ok(())
}

/// What rewinds have set aside has the same bounds as the content store.
fn prune_asides(data: &Path) {
    let sessions = entries(&journal::all_in(data))
        .filter(|path| path.extension().is_some_and(|ending| ending == "between"));
    let mut asides: Vec<_> = sessions
        .flat_map(|folder| entries(&folder))
        .map(|aside| (age(&aside).unwrap_or_default(), aside))
        .collect();
    asides.sort();
    let mut size = 0;
    for (age, aside) in asides {
        if age > MAX_AGE || size > MAX_SIZE {
            let _ = files::remove_tree(&aside).or_else(|_| std::fs::remove_file(&aside));
        }
        size += WalkDir::new(aside)
            .into_iter()
            .flatten()
            .filter_map(|file| file.metadata().ok())
            .map(|file| file.len())
            .sum::<u64>();
    }
}

/// Also removes the journals that are too old.
fn journal_uses(data: &Path) -> Result<Vec<Use>> {
    let mut uses = Vec::new();
    for path in entries(&journal::all_in(data)) {
        let is_old = age(&path).is_some_and(|age| age > MAX_AGE);
        match path.extension().and_then(|ending| ending.to_str()) {
            Some("jsonl") if is_old => std::fs::remove_file(&path).at(&path)?,
            Some("jsonl") => {
                let written = path.metadata().and_then(|file| file.modified()).at(&path)?;
                for line in lines::read(&path)? {
                    let Line::Noted(noted) = line else { continue };
                    let time = if noted.turn == super::version_1::TURN {
                        written
                    } else {
                        UNIX_EPOCH + Duration::from_micros(noted.turn)
                    };
                    let content =
                        [noted.change.before, noted.change.after].into_iter().filter_map(State::content);
                    uses.push(Use { time, content: content.collect(), listing: None });
                }
            }
            _ => {}
        }
    }
    Ok(uses)
}

fn listing_uses(data: &Path) -> Result<Vec<Use>> {
    let mut uses = Vec::new();
    for folder in entries(&listing::all_in(data)) {
        let entries = listing::read(&folder)?.0.into_values().filter(|entry| !entry.is_borrowed);
        let content = entries.filter_map(|entry| entry.state.content()).collect();
        let listing = Claim::if_free(folder)?;
        uses.push(Use {
            time: listing.as_ref().map_or(SystemTime::now() + DAY, Claim::last_used),
            content,
            listing,
        });
    }
    Ok(uses)
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

fn age(path: &Path) -> Option<Duration> {
    Some(path.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default())
}
