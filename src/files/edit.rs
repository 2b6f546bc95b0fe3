//! Replaces exact text in a file's bytes. Whatever it does not touch stays as it is, in any encoding.

use std::borrow::Cow;
use std::ops::Range;

use memchr::{memchr_iter, memrchr};
use serde::{Deserialize, Serialize};

use super::endings::{LineEndings, Places, with_endings};
use super::near;
use super::plain::{MAX_READ, diff, too_large};
use crate::error::{Context, Result, fail};
use crate::text::lossy;

/// A larger file is not compared whole.
const MAX_DIFFED: usize = 256 << 10;
/// Bytes that the diff of a larger file shows on each side of the first change.
const AROUND: usize = 200;
const MAX_PLACES_SHOWN: usize = 5;
/// A larger file is not searched for text that is nearly the same.
const MAX_SEARCHED_LOOSELY: usize = 8 << 20;

pub struct Edit {
    /// What messages call the file.
    pub name: String,
    pub change: Change,
    /// Whether an error may show the file's lines. Permission to change a file is not permission to read it.
    pub may_quote: bool,
}

pub enum Change {
    /// Each works on what those before it have left.
    Replace(Vec<Replacement>),
    /// Lines to add at the end.
    Append(String),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Replacement {
    pub old: String,
    pub new: String,
    /// Whether `old` may occur more than once.
    #[serde(default)]
    pub all: bool,
}

#[derive(Default, Serialize)]
pub struct Edited {
    /// How many places were changed.
    count: usize,
    diff: String,
    /// Whether some `old` was found only with other indentation.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    loose: bool,
}

impl Edit {
    /// Returns the new content.
    pub fn apply(&self, content: &[u8]) -> Result<(Vec<u8>, Edited)> {
        if content.starts_with(b"\xff\xfe") || content.starts_with(b"\xfe\xff") {
            fail!("{} is in UTF-16, which an edit would damage; nothing was changed", self.name);
        }
        let (mut edited, mut report) = (Cow::Borrowed(content), Edited::default());
        match &self.change {
            Change::Append(text) => edited = self.append(content, text, &mut report)?.into(),
            Change::Replace(replacements) => {
                for (index, replacement) in replacements.iter().enumerate() {
                    let mut replaced = self.replace(&edited, replacement, &mut report);
                    if replacements.len() > 1 {
                        replaced =
                            replaced.context(format_args!("edit {} of {}", index + 1, replacements.len()));
                    }
                    edited = replaced?.into();
                }
            }
        }
        if content.len().max(edited.len()) <= MAX_DIFFED {
            report.diff = diff(&lossy(content), &lossy(&edited));
        }
        Ok((edited.into_owned(), report))
    }

    fn append(&self, content: &[u8], text: &str, report: &mut Edited) -> Result<Vec<u8>> {
        let before =
            if content.is_empty() || content.ends_with(b"\n") || text.starts_with('\n') { "" } else { "\n" };
        let after = if text.ends_with('\n') { "" } else { "\n" };
        let end = std::iter::once(content.len()..content.len());
        self.splice(content, end, &format!("{before}{text}{after}"), report)
    }

    fn replace(&self, content: &[u8], replacement: &Replacement, report: &mut Edited) -> Result<Vec<u8>> {
        let (name, Replacement { old, new, all }) = (&self.name, replacement);
        if old.is_empty() {
            fail!("old is empty. To add lines at the end of a file, use write_file with append set to true");
        }
        match Places::new(content, old).count() {
            0 => {
                let (place, new) = self.find_loosely(content, replacement)?;
                report.loose = true;
                self.splice(content, std::iter::once(place), &new, report)
            }
            count @ 2.. if !all => fail!(
                "old occurs {count} times in {name}; nothing was changed. \
                 Call again with more of the text around the one you mean, or set all.{}",
                self.show_places(content, old)
            ),
            _ => self.splice(content, Places::new(content, old), new, report),
        }
    }

    /// The first lines on which `old` begins.
    fn show_places(&self, content: &[u8], old: &str) -> String {
        let mut shown = String::new();
        for place in Places::new(content, old).take(MAX_PLACES_SHOWN) {
            let before = &content[..place.start];
            shown += &format!("\nLine {}", memchr_iter(b'\n', before).count() + 1);
            if self.may_quote {
                let start =
                    memrchr(b'\n', before).map_or(0, |at| at + 1).max(place.start.saturating_sub(AROUND));
                let onward = lossy(&content[start..content.len().min(place.start + AROUND)]);
                shown += &format!(": {}", onward.lines().next().unwrap_or_default());
            }
        }
        shown
    }

    /// The place that `old` must mean, and what to put there. Otherwise the error shows what comes nearest.
    fn find_loosely(&self, content: &[u8], replacement: &Replacement) -> Result<(Range<usize>, String)> {
        let text = str::from_utf8(content).ok().filter(|text| text.len() <= MAX_SEARCHED_LOOSELY);
        if let Some(found) = text.and_then(|text| near::loose_match(text, &replacement.old, &replacement.new))
        {
            return Ok(found);
        }
        let problem = format!("old was not found in {}; nothing was changed", self.name);
        match text.filter(|_| self.may_quote).and_then(|text| near::quote(text, &replacement.old)) {
            Some(quote) => fail!("{problem}. Call again, with old copied exactly from the file. {quote}"),
            None => fail!("{problem}. Read the file and copy the text exactly"),
        }
    }

    /// Puts `new` in each of the places, with the line ending that the file has there.
    fn splice(
        &self,
        content: &[u8],
        places: impl Iterator<Item = Range<usize>>,
        new: &str,
        report: &mut Edited,
    ) -> Result<Vec<u8>> {
        if !new.is_ascii() && str::from_utf8(content).is_err() {
            fail!("{} is not in UTF-8, so only ASCII can be written into it; nothing was changed", self.name);
        }
        let (with_lf, with_crlf) = (with_endings(new, "\n"), with_endings(new, "\r\n"));
        let (mut edited, mut copied) = (Vec::with_capacity(content.len()), 0);
        let mut lines = LineEndings::new(content);
        for (index, place) in places.enumerate() {
            if place.start < copied {
                continue;
            }
            let new = if lines.is_crlf_at(place.start) { &with_crlf } else { &with_lf };
            edited.extend_from_slice(&content[copied..place.start]);
            edited.extend_from_slice(new.as_bytes());
            if edited.len() as u64 > MAX_READ {
                return Err(too_large(MAX_READ)).context(format_args!("the edited {}", self.name));
            }
            copied = place.end;
            report.count += 1;
            if index == 0 {
                report.diff += &excerpt(content, place, new);
            }
        }
        edited.extend_from_slice(&content[copied..]);
        Ok(edited)
    }
}

/// The diff of one replacement. Its line numbers would be wrong, so they are left out.
fn excerpt(content: &[u8], place: Range<usize>, new: &str) -> String {
    let before = lossy(&content[place.start.saturating_sub(AROUND)..place.start]);
    let after = lossy(&content[place.end..content.len().min(place.end + AROUND)]);
    let old = lossy(&content[place]);
    let diff = diff(&format!("{before}{old}{after}"), &format!("{before}{new}{after}"));
    diff.split_inclusive('\n').map(|line| if line.starts_with("@@") { "@@ ... @@\n" } else { line }).collect()
}
