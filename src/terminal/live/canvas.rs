//! Draws the bottom of the terminal: what is still changing, the input line, and what stands below it.
//! Everything above that is printed once, and belongs to the terminal's own scrollback.

use std::fmt::Write;

use console::measure_text_width;
use unicode_segmentation::UnicodeSegmentation;

use super::editor::Draft;
use crate::terminal::print;
use crate::terminal::rows::{cut, without_tabs};
use crate::text::printable;

const MAX_INPUT_ROWS: usize = 12;

/// The terminal shows nothing in between these two, if it can. The cursor is hidden while it moves.
const BEGIN: &str = "\x1b[?2026h\x1b[?25l";
const END: &str = "\x1b[?2026l";
const SHOW_CURSOR: &str = "\x1b[?25h";
/// If the window is narrowed while rows are on their way to it, they must still take one row each.
const NO_WRAPPING: &str = "\x1b[?7l";
const WRAPPING: &str = "\x1b[?7h";
const CLEAR_ROW: &str = "\r\x1b[2K";
/// From the top left corner, some terminals would keep the screen in their scrollback. So it steps right first.
const CLEAR_FROM_ROW: &str = "\r\x1b[2K\x1b[C\x1b[J\r";

/// Styled rows.
#[derive(Default)]
pub struct Frame {
    pub above: Vec<String>,
    pub prompt: String,
    pub below: Vec<String>,
}

#[derive(Default)]
pub struct Canvas {
    pub frame: Frame,
    pub draft: Draft,
    /// What goes into the scrollback at the next draw.
    unprinted: String,
    /// What goes there once a question has been answered.
    held: Option<String>,
    drawn: Vec<String>,
    /// The terminal's cursor, as a row of `drawn` and a column.
    cursor: (usize, usize),
    /// The terminal's columns when it was drawn.
    columns: usize,
    is_hidden: bool,
}

/// The columns that can be used, and the rows. The last column stays empty, since terminals disagree about it.
pub fn size() -> (usize, usize) {
    match rustix::termios::tcgetwinsize(std::io::stdout()) {
        Ok(size) if size.ws_col > 0 => (usize::from(size.ws_col).max(8) - 1, usize::from(size.ws_row).max(3)),
        _ => (79, 24),
    }
}

impl Canvas {
    /// It appears at the next draw. A last line without its newline waits for one.
    pub fn print(&mut self, text: &str) {
        self.held.as_mut().unwrap_or(&mut self.unprinted).push_str(text);
    }

    /// While it holds, nothing that is printed can push what was printed last out of sight.
    pub fn hold(&mut self, holds: bool) {
        let held = std::mem::replace(&mut self.held, holds.then(String::new));
        self.print(&held.unwrap_or_default());
        if holds {
            // A tall frame would do the same.
            self.frame.above.clear();
            self.frame.below.clear();
        }
    }

    pub fn end_line(&mut self) {
        if !self.unprinted.is_empty() && !self.unprinted.ends_with('\n') {
            self.unprinted.push('\n');
        }
    }

    /// For what takes no room, such as a bell.
    pub fn send(&self, sequence: &str) {
        let _ = print(sequence);
    }

    pub fn clear_screen(&mut self) {
        self.send("\x1b[H\x1b[2J");
        self.drawn.clear();
        self.cursor = Default::default();
        self.draw();
    }

    pub(super) fn hide(&mut self) {
        self.end_line();
        self.replace_rows(Vec::new(), None);
        self.send(SHOW_CURSOR);
        self.is_hidden = true;
    }

    pub(super) fn show(&mut self) {
        self.is_hidden = false;
        // Another program may have left the cursor within a line. These spaces then take it to the next one.
        self.send(&format!("{}\r", " ".repeat(size().0 + 1)));
        self.draw();
    }

    /// When the width changes, some terminals wrap long rows anew and some do not. So while there are such rows above
    /// the input, the cursor rests on the first of them, from where it can clear them all, and a picture stands in for it.
    pub fn draw(&mut self) {
        if self.is_hidden {
            return;
        }
        let (width, height) = size();
        let Frame { above, prompt, below } = &self.frame;
        let rests = above.iter().any(|row| !row.is_empty());
        let (input, (row, column)) =
            input_rows(prompt, &self.draft, width, (height / 2).min(MAX_INPUT_ROWS), rests);
        let below = &below[..below.len().min(height - 1 - input.len())];
        let above = &above[above.len().saturating_sub(height - 1 - input.len() - below.len())..];
        let cursor = (!rests).then_some((above.len() + row, column));
        let rows = above.iter().chain(&input).chain(below).map(|row| cut(row, width)).collect();
        self.replace_rows(rows, cursor);
    }

    /// Writes only from the first row that differs.
    fn replace_rows(&mut self, rows: Vec<String>, cursor: Option<(usize, usize)>) {
        let (mut out, columns) = (String::from(BEGIN), size().0 + 1);
        let lines: String =
            self.unprinted.drain(..self.unprinted.rfind('\n').map_or(0, |last| last + 1)).collect();
        if columns != self.columns || !lines.is_empty() || rows.is_empty() {
            move_rows(&mut out, self.cursor_row_at(columns), 0);
            out.extend([CLEAR_FROM_ROW, &lines]);
            self.drawn.clear();
            self.cursor = Default::default();
        } else if rows == self.drawn && cursor.unwrap_or_default() == self.cursor {
            return;
        }
        let same = rows.iter().zip(&self.drawn).take_while(|(new, old)| new == old).count();
        let first = same.min(rows.len().saturating_sub(1)).min(self.drawn.len().saturating_sub(1));
        move_rows(&mut out, self.cursor.0, first);
        out.push_str(NO_WRAPPING);
        for (number, row) in rows.iter().enumerate().skip(first) {
            if number > first {
                out.push('\n');
            }
            if self.drawn.get(number) != Some(row) || number + 1 == rows.len() {
                out.extend([CLEAR_ROW, row]);
            }
        }
        if !rows.is_empty() {
            out.push_str("\x1b[0m\x1b[J");
        }
        out.push_str(WRAPPING);
        self.cursor = cursor.unwrap_or_default();
        move_rows(&mut out, rows.len().saturating_sub(1), self.cursor.0);
        let _ = write!(
            out,
            "\x1b[{}G{}{END}",
            self.cursor.1 + 1,
            if cursor.is_some() { SHOW_CURSOR } else { "" }
        );
        self.send(&out);
        (self.drawn, self.columns) = (rows, columns);
    }

    /// Where the cursor is if the terminal has wrapped the rows anew.
    fn cursor_row_at(&self, columns: usize) -> usize {
        let rows = |row: &String| measure_text_width(row).div_ceil(columns).max(1);
        self.drawn[..self.cursor.0].iter().map(rows).sum::<usize>() + self.cursor.1 / columns
    }
}

fn move_rows(out: &mut String, from: usize, to: usize) {
    if from != to {
        let _ = write!(out, "\x1b[{}{}", from.abs_diff(to), if to < from { 'A' } else { 'B' });
    }
}

/// The rows of the input that are nearest to the cursor, and the cursor's place among them.
fn input_rows(
    prompt: &str,
    draft: &Draft,
    width: usize,
    most: usize,
    pictures_cursor: bool,
) -> (Vec<String>, (usize, usize)) {
    let prompt = cut(&draft.search.as_deref().map_or(prompt.into(), printable), width * 2 / 3);
    let indent = measure_text_width(&prompt);
    let (mut rows, mut column, mut cursor) = (vec![prompt], indent, None);
    for (at, grapheme) in draft.text.grapheme_indices(true).chain([(draft.text.len(), "")]) {
        let is_line_end = grapheme.is_empty() || grapheme.ends_with('\n');
        let shown = if is_line_end { " ".into() } else { without_tabs(&printable(grapheme)) };
        let shown_width = measure_text_width(&shown);
        // A word goes to the next row whole, if it fits there.
        let word =
            if draft.text[..at].ends_with(' ') { draft.text[at..].split([' ', '\n']).next() } else { None };
        let word_width = word.map(measure_text_width).filter(|word_width| indent + word_width <= width);
        if column + shown_width.max(word_width.unwrap_or(0)) > width {
            rows.push(" ".repeat(indent));
            column = indent;
        }
        let has_cursor = cursor.is_none() && at >= draft.cursor;
        if has_cursor {
            cursor = Some((rows.len() - 1, column));
        }
        let row = rows.last_mut().expect("there is a first row");
        if has_cursor && pictures_cursor {
            let _ = write!(row, "\x1b[7m{shown}\x1b[27m");
        } else if !is_line_end {
            row.push_str(&shown);
        }
        column += shown_width;
        if grapheme.ends_with('\n') {
            rows.push(" ".repeat(indent));
            column = indent;
        }
    }
    let (row, column) = cursor.unwrap_or_default();
    let first = (row + 1).saturating_sub(most.max(1));
    (rows.into_iter().skip(first).take(most.max(1)).collect(), (row - first, column))
}
