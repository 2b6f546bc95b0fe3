//! Fits styled text to the terminal's width.

use console::{measure_text_width, truncate_str};
use textwrap::{Options, WordSeparator, WordSplitter, WrapAlgorithm};

/// Breaks `text` into rows. The first begins with `start`, and the others are indented as far as that reaches.
pub fn wrap(start: &str, text: &str, width: usize) -> Vec<String> {
    let indent = " ".repeat(measure_text_width(start).min(width / 2));
    let options = Options::new(width)
        .initial_indent(start)
        .subsequent_indent(&indent)
        .word_separator(WordSeparator::AsciiSpace)
        .word_splitter(WordSplitter::NoHyphenation)
        .wrap_algorithm(WrapAlgorithm::FirstFit);
    carry_styles(textwrap::wrap(text, options).into_iter().map(String::from).collect())
}

pub fn cut(row: &str, width: usize) -> String {
    if measure_text_width(row) <= width { row.into() } else { truncate_str(row, width, "…").into() }
}

/// A tab's width depends on where it stands, so rows that are measured have spaces instead.
pub fn without_tabs(text: &str) -> String {
    text.replace('\t', "    ")
}

/// Has each row open the style that the one before it has left open, and close its own, so that each can be drawn alone.
fn carry_styles(mut rows: Vec<String>) -> Vec<String> {
    const RESET: &str = "\x1b[0m";
    let mut open = String::new();
    for row in &mut rows {
        row.insert_str(0, &open);
        let after_reset = row.rsplit(RESET).next().unwrap_or_default();
        open = console::AnsiCodeIterator::new(after_reset)
            .filter(|(_, is_code)| *is_code)
            .map(|(code, _)| code)
            .collect();
        if !open.is_empty() {
            row.push_str(RESET);
        }
    }
    rows
}
