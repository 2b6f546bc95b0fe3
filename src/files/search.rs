//! Finding files by name and lines by content.

use std::fs::{File, FileType};
use std::io::{self, Seek};
use std::path::Path;
use std::sync::Mutex;

use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use serde::{Deserialize, Serialize};

use super::secret::holds_private_key;
use super::{Glob, Walk};
use crate::error::{Context, Result};
use crate::executor::locked;

/// As in git, a file is binary if there is a NUL among its first so many bytes.
const BINARY_WITHIN: u64 = 8000;
/// A log that was given its space in advance ends in one long line of NULs.
const MAX_LINE_WITH_NUL: usize = 16 << 20;
const MAX_CONTEXT: usize = 100;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    glob: Option<String>,
    ignore_case: bool,
    limit: usize,
    /// Bytes kept of a line.
    width: usize,
    /// Lines to give before and after each match.
    context: usize,
    /// Whether a file's first match is enough.
    first_only: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { glob: None, ignore_case: false, limit: 1000, width: 400, context: 0, first_only: false }
    }
}

#[derive(Serialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct Line {
    path: String,
    line: u64,
    text: String,
    /// Whether it only stands near a match.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    context: bool,
}

/// The first results in order of path, and how many matches there are in all.
#[derive(Serialize)]
pub struct Found<T> {
    items: Vec<T>,
    total: usize,
    /// The binary files that match, which give no lines, and text that turns binary before its end.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    binary: Vec<String>,
}

pub fn find(walk: &Walk, pattern: String, options: Options) -> Result<Found<String>> {
    let options = Options { glob: Some(pattern), ..options };
    let is_wanted = |kind: FileType| kind.is_file() || kind.is_symlink();
    gather(walk, &options, is_wanted, || {
        |path: &Path| Found { items: vec![walk.name(path)], total: 1, binary: Vec::new() }
    })
}

pub fn grep(walk: &Walk, pattern: &str, options: &Options) -> Result<Found<Line>> {
    let mut builder = RegexMatcherBuilder::new();
    builder.case_insensitive(options.ignore_case).multi_line(true).crlf(true).line_terminator(Some(b'\n'));
    let matcher = builder.build(pattern).context("the pattern is not a valid regular expression")?;
    // A link is not searched, since it could lead anywhere.
    let is_wanted = |kind: FileType| kind.is_file();
    gather(walk, options, is_wanted, || {
        let context = options.context.min(MAX_CONTEXT);
        let mut builder = SearcherBuilder::new();
        builder.before_context(context).after_context(context).binary_detection(BinaryDetection::quit(0));
        let mut searcher = builder.build();
        let matcher = matcher.clone();
        move |path: &Path| {
            let mut lines = Lines { walk, path, options, matcher: &matcher, found: Found::none(), nul: None };
            // A file that cannot be read has no matches, as one that has just been deleted has none.
            let _ = super::open_real(path).and_then(|(file, _)| lines.search(&mut searcher, &builder, &file));
            // A key that is searched by name has passed the gate.
            if !lines.found.is_empty() && holds_private_key(path) && path != walk.root {
                return Found::none();
            }
            lines.found
        }
    })
}

/// Adds up what the visitors find in the files that the options' glob selects.
fn gather<T: Ord + Send, V: FnMut(&Path) -> Found<T> + Send>(
    walk: &Walk,
    options: &Options,
    is_wanted: fn(FileType) -> bool,
    visitor: impl Fn() -> V,
) -> Result<Found<T>> {
    let glob = options.glob.as_deref().map(Glob::new).transpose()?;
    let all = Mutex::new(Found::none());
    walk.visit(|| {
        let (mut visit, all, glob) = (visitor(), &all, &glob);
        move |path: &Path, kind: FileType| {
            let roots = [walk.root.as_path(), &walk.folders.workspace];
            if is_wanted(kind) && glob.as_ref().is_none_or(|glob| glob.selects(path, &roots)) {
                let found = visit(path);
                if !found.is_empty() {
                    locked(all).add(found, options.limit);
                }
            }
        }
    });
    let mut all = all.into_inner().expect("no visitor panics under the lock");
    all.trim(options.limit);
    Ok(all)
}

/// Collects the lines of one file.
struct Lines<'a> {
    walk: &'a Walk,
    path: &'a Path,
    options: &'a Options,
    matcher: &'a RegexMatcher,
    found: Found<Line>,
    /// Where the search met the first NUL.
    nul: Option<u64>,
}

impl Lines<'_> {
    /// `searcher` stops at a NUL. A file that has one is searched again, with a searcher from `builder`.
    fn search(
        &mut self,
        searcher: &mut Searcher,
        builder: &SearcherBuilder,
        mut file: &File,
    ) -> io::Result<()> {
        searcher.search_file(self.matcher, file, &mut *self)?;
        let Some(nul) = self.nul else { return Ok(()) };

        self.found = Found::none();
        file.rewind()?;
        // Ending a line at each NUL keeps the lines of a binary file short, but would miscount those of a text.
        let is_binary = nul < BINARY_WITHIN;
        let detection = if is_binary { BinaryDetection::convert(0) } else { BinaryDetection::none() };
        let mut searcher =
            builder.clone().binary_detection(detection).heap_limit(Some(MAX_LINE_WITH_NUL)).build();
        let is_whole = searcher.search_file(self.matcher, file, &mut *self).is_ok();
        if is_binary && self.found.total > 0 {
            self.found = Found { binary: vec![self.walk.name(self.path)], ..Found::none() };
        } else if !is_binary && !is_whole {
            self.found.binary.push(self.walk.name(self.path));
        }
        Ok(())
    }

    fn keep(&mut self, number: Option<u64>, bytes: &[u8], context: bool) {
        if self.found.items.len() < self.options.limit {
            let (path, text) = (self.walk.name(self.path), self.excerpt(bytes.trim_ascii_end()));
            self.found.items.push(Line { path, line: number.unwrap_or_default(), text, context });
        }
    }

    /// The line, or the part of a long one that is around its first match.
    fn excerpt(&self, line: &[u8]) -> String {
        let width = self.options.width;
        if line.len() <= width {
            return crate::text::lossy(line);
        }
        let first_match = self.matcher.find(line).ok().flatten().map_or(0, |found| found.start());
        let from = first_match.saturating_sub(width / 3).min(line.len() - width);
        let part = crate::text::lossy(&line[from..from + width]);
        let mark = |is_cut: bool| if is_cut { "[...]" } else { "" };
        let whole_characters = part.trim_matches(char::REPLACEMENT_CHARACTER);
        format!("{}{whole_characters}{}", mark(from > 0), mark(from + width < line.len()))
    }
}

impl Sink for Lines<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, line: &SinkMatch) -> io::Result<bool> {
        self.found.total += 1;
        self.keep(line.line_number(), line.bytes(), false);
        let is_binary = self.nul.is_some_and(|nul| nul < BINARY_WITHIN);
        Ok(!self.options.first_only && !is_binary)
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext) -> io::Result<bool> {
        self.keep(line.line_number(), line.bytes(), true);
        Ok(true)
    }

    fn binary_data(&mut self, _: &Searcher, offset: u64) -> io::Result<bool> {
        self.nul.get_or_insert(offset);
        Ok(true)
    }
}

impl<T: Ord> Found<T> {
    fn none() -> Self {
        Self { items: Vec::new(), total: 0, binary: Vec::new() }
    }

    fn is_empty(&self) -> bool {
        self.total == 0 && self.binary.is_empty()
    }

    fn add(&mut self, more: Self, limit: usize) {
        self.total += more.total;
        self.items.extend(more.items);
        self.binary.extend(more.binary);
        if self.items.len() > limit.saturating_mul(4) {
            self.trim(limit);
        }
    }

    fn trim(&mut self, limit: usize) {
        self.items.sort();
        self.items.truncate(limit);
        self.binary.sort();
    }
}
