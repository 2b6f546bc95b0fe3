//! Replaces exact text in a file's bytes. Whatever it does not touch stays as it is, in any encoding.

use std::ops::Range;

use memchr::{memchr, memmem};
use serde::Serialize;

use super::plain::{MAX_READ, diff, too_large};
use crate::error::{Context, Result, fail};
use crate::text::lossy;

/// A larger file is not compared whole.
const MAX_DIFFED: usize = 256 << 10;
/// Bytes that the diff of a larger file shows on each side of the first change.
const AROUND: usize = 200;

pub struct Edit {
    /// What messages call the file.
    pub name: String,
    pub old: String,
    pub new: String,
    /// Whether `old` may occur more than once.
    pub all: bool,
}

#[derive(Serialize)]
pub struct Edited {
    /// How many places were replaced.
    count: usize,
    diff: String,
}

impl Edit {
    /// Returns the new content.
    pub fn apply(&self, content: &[u8]) -> Result<(Vec<u8>, Edited)> {
        self.check(content)?;
        let (with_lf, with_crlf) = (with_endings(&self.new, "\n"), with_endings(&self.new, "\r\n"));
        let (mut edited, mut copied, mut count) = (Vec::with_capacity(content.len()), 0, 0);
        let (mut lines, mut first) = (LineEndings::new(content), None);
        for place in Places::new(content, &self.old) {
            if place.start < copied {
                continue;
            }
            let new = if lines.is_crlf_at(place.start) { &with_crlf } else { &with_lf };
            edited.extend_from_slice(&content[copied..place.start]);
            edited.extend_from_slice(new.as_bytes());
            if edited.len() as u64 > MAX_READ {
                return Err(too_large(MAX_READ)).context(format_args!("the edited {}", self.name));
            }
            (copied, count) = (place.end, count + 1);
            first.get_or_insert((place, new));
        }
        edited.extend_from_slice(&content[copied..]);
        let diff = match first {
            Some((place, new)) if content.len().max(edited.len()) > MAX_DIFFED => {
                excerpt(content, place, new)
            }
            _ => diff(&lossy(content), &lossy(&edited)),
        };
        Ok((edited, Edited { count, diff }))
    }

    fn check(&self, content: &[u8]) -> Result<()> {
        let name = &self.name;
        if self.old.is_empty() {
            fail!("old is empty; write_file makes a new file");
        } else if content.starts_with(b"\xff\xfe") || content.starts_with(b"\xfe\xff") {
            fail!("{name} is in UTF-16, which edit_file would damage; nothing was changed");
        }
        match Places::new(content, &self.old).count() {
            0 => fail!(
                "old was not found in {name}; nothing was changed. Read the file and copy the text exactly"
            ),
            count @ 2.. if !self.all => fail!(
                "old occurs {count} times in {name}; nothing was changed. Give more of the text around it, or set all"
            ),
            _ if !self.new.is_ascii() && str::from_utf8(content).is_err() => {
                fail!("{name} is not in UTF-8, so only ASCII can be written into it; nothing was changed")
            }
            _ => Ok(()),
        }
    }
}

/// Where a text is, in order, with either line ending: the model writes LF, whatever the file has. Places that
/// overlap count too, since they make an edit ambiguous.
struct Places<'a> {
    content: &'a [u8],
    /// Each spelling of the text, and where it next begins.
    spellings: Vec<(memmem::Finder<'static>, Option<usize>)>,
}

impl<'a> Places<'a> {
    fn new(content: &'a [u8], text: &str) -> Self {
        let mut texts = vec![text.to_owned(), with_endings(text, "\n"), with_endings(text, "\r\n")];
        texts.sort();
        texts.dedup();
        let spelling = |text: &String| {
            let finder = memmem::Finder::new(text).into_owned();
            let first = finder.find(content);
            (finder, first)
        };
        Self { content, spellings: texts.iter().map(spelling).collect() }
    }
}

impl Iterator for Places<'_> {
    type Item = Range<usize>;

    fn next(&mut self) -> Option<Range<usize>> {
        let content = self.content;
        // A match may begin in the middle of a line ending.
        let widened = |at: usize| if at > 0 && content[at - 1..].starts_with(b"\r\n") { at - 1 } else { at };
        let start = self.spellings.iter().filter_map(|(_, next)| next.map(widened)).min()?;
        let mut end = start;
        for (finder, next) in &mut self.spellings {
            if let Some(at) = next.filter(|at| widened(*at) == start) {
                end = end.max(at + finder.needle().len());
                *next = finder.find(&content[at + 1..]).map(|found| at + 1 + found);
            }
        }
        Some(start..end)
    }
}

/// Tells how the line at a place ends, for places in rising order. A last line without an ending goes by the first.
struct LineEndings<'a> {
    content: &'a [u8],
    /// Where the line of the last place ends.
    line_end: Option<usize>,
    is_crlf: bool,
}

impl<'a> LineEndings<'a> {
    fn new(content: &'a [u8]) -> Self {
        Self { content, line_end: None, is_crlf: false }
    }

    fn is_crlf_at(&mut self, place: usize) -> bool {
        if self.line_end.is_none_or(|end| place > end) {
            let own = memchr(b'\n', &self.content[place..]).map(|found| place + found);
            let ending = own.or_else(|| memchr(b'\n', self.content));
            self.is_crlf = ending.is_some_and(|at| self.content[..at].ends_with(b"\r"));
            self.line_end = Some(own.unwrap_or(self.content.len()));
        }
        self.is_crlf
    }
}

fn with_endings(text: &str, ending: &str) -> String {
    text.replace("\r\n", "\n").replace('\n', ending)
}

/// The diff of one replacement. Its line numbers would be wrong, so they are left out.
fn excerpt(content: &[u8], place: Range<usize>, new: &str) -> String {
    let before = lossy(&content[place.start.saturating_sub(AROUND)..place.start]);
    let after = lossy(&content[place.end..content.len().min(place.end + AROUND)]);
    let old = lossy(&content[place]);
    let diff = diff(&format!("{before}{old}{after}"), &format!("{before}{new}{after}"));
    diff.split_inclusive('\n').map(|line| if line.starts_with("@@") { "@@ ... @@\n" } else { line }).collect()
}
