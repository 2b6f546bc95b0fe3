//! Decides which session made each change that was found after commands ran.

use std::collections::HashMap;
use std::path::Path;

use super::journal::{Author, Journal};
use super::reach::Share;
use super::state::{Change, State};
use super::writer::Writer;
use crate::error::Result;
use crate::files::DRAFT_PREFIX;

/// The lines that each session's journal gets, by the journal's path.
#[derive(Default)]
struct Shares<'a>(HashMap<&'a Path, (&'a Journal, Lines)>);

type Lines = Vec<(Author, Change)>;

/// A change belongs to the commands that were seen to make it, or else to those whose writes cannot be seen.
/// If there are none it is someone else's, and each session keeps it in case a write was missed.
pub fn give_out(changes: Vec<Change>, writers: &[&Writer]) -> Result<()> {
    let mut shares = Shares::default();
    // All that is in a folder seems to go or come when the folder is closed or opened.
    let closed = changes.iter().filter(|change| [change.before, change.after].contains(&State::Unreadable));
    let closed: Vec<_> = closed.map(|change| change.path.clone()).collect();
    for change in changes {
        let cause = closed.iter().find(|folder| change.path.starts_with(folder)).unwrap_or(&change.path);
        let with_share = |share| {
            writers.iter().copied().filter(|writer| writer.share_in(cause) == share).collect::<Vec<_>>()
        };
        let mut authors = with_share(Share::All);
        if authors.is_empty() {
            authors.extend(writers.iter().copied().filter(|writer| writer.is_unobserved()));
        }
        if !authors.is_empty() {
            shares.give(authors, Author::Session, &change);
        } else if !is_draft(&change.path) {
            let unseen = Change { after: State::Unseen, ..change.clone() };
            shares.give(with_share(Share::Overtaken), Author::Session, &unseen);
            shares.give(writers.to_vec(), Author::Other, &change);
        }
    }
    shares.0.into_values().try_for_each(|(journal, changes)| journal.add(changes))
}

impl<'a> Shares<'a> {
    /// A session gets the change once, however many of the writers are its commands.
    fn give(&mut self, mut writers: Vec<&'a Writer>, author: Author, change: &Change) {
        writers.sort_by_key(|writer| &writer.journal.path);
        writers.dedup_by_key(|writer| &writer.journal.path);
        for writer in writers {
            let journal = &*writer.journal;
            let (_, changes) = self.0.entry(&journal.path).or_insert((journal, Vec::new()));
            changes.push((author, change.clone()));
        }
    }
}

fn is_draft(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(DRAFT_PREFIX.as_bytes()))
}
