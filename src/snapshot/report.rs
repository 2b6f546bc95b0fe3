//! Tells what a rewind or a redo did.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::state::State;
use crate::folders::Folders;

/// The most files that a summary lists as restored or removed.
const MAX_LISTED: usize = 30;

pub enum Outcome {
    Restored,
    Removed,
    /// `earlier` is a copy of the version from before the session's change.
    ChangedSince {
        earlier: Option<PathBuf>,
    },
    /// Something else changed it while a command ran. This is a copy of the version from before.
    SomeoneElses(PathBuf),
    /// A copy of what something else made of it in the middle of a turn.
    Interim(PathBuf),
    MovedAside(PathBuf),
    NotKept(State),
    NotEmpty,
}

#[derive(Default)]
pub struct Report(Vec<(PathBuf, Outcome)>);

#[derive(Default, Serialize)]
pub struct Restored {
    /// Files that were put back or removed.
    pub restored: Vec<String>,
    /// Files that were left alone.
    pub kept: Vec<String>,
    /// Both lists in words.
    pub summary: String,
}

impl Restored {
    pub fn saying(summary: &str) -> Self {
        Self { summary: summary.into(), ..Self::default() }
    }

    pub fn add_line(&mut self, line: &str) {
        if !self.summary.is_empty() {
            self.summary.push('\n');
        }
        self.summary += line;
    }
}

impl Report {
    pub fn add(&mut self, path: &Path, outcome: Outcome) {
        self.0.push((path.into(), outcome));
    }

    pub fn finish(mut self, folders: &Folders) -> Restored {
        self.0.sort_by(|(a, _), (b, _)| a.cmp(b));
        let (mut all, mut done, mut remarks) = (Restored::default(), Vec::new(), Vec::new());
        for (path, outcome) in &self.0 {
            let line = outcome.sentence(&crate::text::printable(&folders.short(path).to_string_lossy()));
            match outcome {
                Outcome::Restored | Outcome::Removed => {
                    all.restored.push(path.to_string_lossy().into());
                    done.push(line);
                }
                Outcome::Interim(_) | Outcome::MovedAside(_) => remarks.push(line),
                _ => {
                    all.kept.push(path.to_string_lossy().into());
                    remarks.push(line);
                }
            }
        }
        if done.len() > MAX_LISTED + 1 {
            let more = done.len() - MAX_LISTED;
            done.splice(MAX_LISTED.., [format!("Restored or removed {more} more.")]);
        }
        all.summary = [done, remarks].concat().join("\n");
        all
    }
}

impl Outcome {
    fn sentence(&self, path: &str) -> String {
        match self {
            Self::Restored => format!("Restored {path}."),
            Self::Removed => format!("Removed {path}."),
            Self::ChangedSince { earlier: None } => format!("Kept {path}, which has changed since."),
            Self::ChangedSince { earlier: Some(copy) } => {
                format!("Kept {path}, which has changed since. The earlier version is {}.", copy.display())
            }
            Self::SomeoneElses(copy) => {
                format!(
                    "Kept {path}, which something else changed. The earlier version is {}.",
                    copy.display()
                )
            }
            Self::Interim(copy) => {
                format!("Something else changed {path} during the turn. That version is {}.", copy.display())
            }
            Self::MovedAside(place) => {
                format!("No snapshot holds {path}, so it was moved to {}.", place.display())
            }
            Self::NotKept(State::Output) => {
                format!("{path} is not kept; a build or an install makes it again.")
            }
            Self::NotKept(State::File(..) | State::Link(_)) => {
                format!("That version of {path} is too old to be kept.")
            }
            Self::NotKept(_) => {
                format!("That version of {path} was too large or could not be read, and is not kept.")
            }
            Self::NotEmpty => format!("Kept the folder {path}, which holds other files."),
        }
    }
}
