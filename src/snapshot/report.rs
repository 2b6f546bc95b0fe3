//! Tells what a rewind or a redo did.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::state::State;
use crate::error::Error;
use crate::folders::Folders;

/// The most files that a summary lists as done, and the most that it remarks on.
const MAX_LISTED: usize = 30;

/// Each `earlier` is a copy of the version from before the session's change.
pub enum Outcome {
    Restored,
    Removed,
    ChangedSince {
        earlier: Option<PathBuf>,
    },
    /// The user edited it between two turns, and it goes back only that far.
    EditedBetween {
        earlier: Option<PathBuf>,
    },
    NotEmpty {
        earlier: Option<PathBuf>,
    },
    /// Something else changed it while a command ran. This is a copy of the version from before.
    SomeoneElses(PathBuf),
    /// A copy of what something else made of it in the middle of a turn.
    Interim(PathBuf),
    MovedAside(PathBuf),
    NotKept(State),
    Failed(Error),
}

#[derive(Default)]
pub struct Report {
    outcomes: Vec<(PathBuf, Outcome)>,
    pub unnamed_others: usize,
}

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
        self.outcomes.push((path.into(), outcome));
    }

    pub fn has_failures(&self) -> bool {
        self.outcomes.iter().any(|(_, outcome)| matches!(outcome, Outcome::Failed(_)))
    }

    /// `asides` is the folder of the copies.
    pub fn finish(mut self, folders: &Folders, asides: &Path) -> Restored {
        // What was moved aside on the way to another place needs no word.
        self.outcomes
            .retain(|(_, outcome)| !matches!(outcome, Outcome::MovedAside(place) if !place.exists()));
        self.outcomes.sort_by(|(a, _), (b, _)| a.cmp(b));
        let (mut all, mut done, mut remarks) = (Restored::default(), Vec::new(), Vec::new());
        for (path, outcome) in &self.outcomes {
            let line = outcome.sentence(&crate::text::printable(&folders.short(path).to_string_lossy()));
            match outcome {
                Outcome::Restored | Outcome::Removed => {
                    all.restored.push(path.to_string_lossy().into());
                    done.push(line);
                }
                Outcome::Interim(_) | Outcome::MovedAside(_) | Outcome::EditedBetween { .. } => {
                    remarks.push(line)
                }
                _ => {
                    all.kept.push(path.to_string_lossy().into());
                    remarks.push(line);
                }
            }
        }
        shorten(&mut done, |more| format!("Restored or removed {more} more."));
        shorten(&mut remarks, |more| {
            format!("There are {more} more remarks. All copies are in {}.", asides.display())
        });
        all.summary = [done, remarks].concat().join("\n");
        if self.unnamed_others > 0 {
            all.add_line(&format!("Kept {} more files that something else changed.", self.unnamed_others));
        }
        all
    }
}

fn shorten(lines: &mut Vec<String>, rest: impl Fn(usize) -> String) {
    if lines.len() > MAX_LISTED + 1 {
        let more = lines.len() - MAX_LISTED;
        lines.splice(MAX_LISTED.., [rest(more)]);
    }
}

impl Outcome {
    fn sentence(&self, path: &str) -> String {
        let naming = |earlier: Option<&PathBuf>| {
            earlier.map(|copy| format!(" The earlier version is {}.", copy.display())).unwrap_or_default()
        };
        match self {
            Self::Restored => format!("Restored {path}."),
            Self::Removed => format!("Removed {path}."),
            Self::ChangedSince { earlier } => {
                format!("Kept {path}, which has changed since.{}", naming(earlier.as_ref()))
            }
            Self::EditedBetween { earlier } => {
                format!("Kept the edit that {path} got between two turns.{}", naming(earlier.as_ref()))
            }
            Self::NotEmpty { earlier } => {
                format!("Kept the folder {path}, which holds other files.{}", naming(earlier.as_ref()))
            }
            Self::SomeoneElses(copy) => {
                format!("Kept {path}, which something else changed.{}", naming(Some(copy)))
            }
            Self::Interim(copy) => {
                format!("Something else changed {path} during the turn. That version is {}.", copy.display())
            }
            Self::MovedAside(place) => {
                format!("No snapshot holds {path}, so it was moved to {}.", place.display())
            }
            Self::NotKept(State::Output(_)) => {
                format!("{path} is not kept; a build or an install makes it again.")
            }
            Self::NotKept(State::File(..) | State::Link(_)) => {
                format!("That version of {path} is too old to be kept.")
            }
            Self::NotKept(_) => {
                format!("That version of {path} was too large or could not be read, and is not kept.")
            }
            Self::Failed(error) => format!("Could not put back {path}: {error}."),
        }
    }
}
