//! Finding and writing text in a file whose lines may end in LF, in CRLF, or in both.

use std::ops::Range;

use memchr::{memchr, memmem};

/// Where a text is, in order, with either line ending: the model writes LF, whatever the file has. Places that
/// overlap count too, since they make an edit ambiguous.
pub struct Places<'a> {
    content: &'a [u8],
    /// Each spelling of the text, and where it next begins.
    spellings: Vec<(memmem::Finder<'static>, Option<usize>)>,
}

impl<'a> Places<'a> {
    pub fn new(content: &'a [u8], text: &str) -> Self {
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
pub struct LineEndings<'a> {
    content: &'a [u8],
    /// Where the line of the last place ends.
    line_end: Option<usize>,
    is_crlf: bool,
}

impl<'a> LineEndings<'a> {
    pub fn new(content: &'a [u8]) -> Self {
        Self { content, line_end: None, is_crlf: false }
    }

    pub fn is_crlf_at(&mut self, place: usize) -> bool {
        if self.line_end.is_none_or(|end| place > end) {
            let own = memchr(b'\n', &self.content[place..]).map(|found| place + found);
            let ending = own.or_else(|| memchr(b'\n', self.content));
            self.is_crlf = ending.is_some_and(|at| self.content[..at].ends_with(b"\r"));
            self.line_end = Some(own.unwrap_or(self.content.len()));
        }
        self.is_crlf
    }
}

pub fn with_endings(text: &str, ending: &str) -> String {
    text.replace("\r\n", "\n").replace('\n', ending)
}
