//! Renders Markdown as it streams. A line is final once it is printed, so the time is linear and
//! the terminal's own scrollback holds the reply.

use console::{Alignment, Style, measure_text_width, pad_str, style};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::highlight::Highlighter;
use crate::text::printable;

/// A line longer than this is printed in parts.
const MAX_PENDING: usize = 4000;

#[derive(Default)]
pub struct Markdown {
    /// The line that is still arriving.
    pub pending: String,
    /// The open code block's fence.
    code: Option<(String, Highlighter)>,
    /// A table waits for its last row, which decides the widths.
    table: Vec<String>,
}

impl Markdown {
    /// What can be printed now.
    pub fn push(&mut self, text: &str, width: usize) -> String {
        let mut out = String::new();
        for part in text.split_inclusive('\n') {
            self.pending.push_str(part);
            if part.ends_with('\n') || self.pending.len() > MAX_PENDING && part.contains(' ') {
                let line = std::mem::take(&mut self.pending);
                self.line(&printable(&line), width, &mut out);
            }
        }
        out
    }

    /// The rest, at the end of a reply.
    pub fn finish(&mut self, width: usize) -> String {
        let mut out = if self.pending.is_empty() { String::new() } else { self.push("\n", width) };
        self.end_table(width, &mut out);
        self.code = None;
        out
    }

    fn line(&mut self, line: &str, width: usize, out: &mut String) {
        let (line, bare) = (line.trim_end_matches('\n'), line.trim());
        if self.code.is_none() && bare.starts_with('|') {
            return self.table.push(bare.into());
        }
        self.end_table(width, out);
        let fence: String = bare.chars().take_while(|c| "`~".contains(*c)).collect();
        match &mut self.code {
            Some((open, _)) if fence.starts_with(open.as_str()) && fence == bare => {
                self.code = None;
                *out += &style(line).dim().to_string();
            }
            Some((_, highlighter)) => *out += &highlighter.line(line),
            None if fence.len() >= 3 && !bare[fence.len()..].contains('`') => {
                let language = bare[fence.len()..].split([' ', ',']).next().unwrap_or_default();
                self.code = Some((fence, Highlighter::new(language)));
                *out += &style(line).dim().to_string();
            }
            None => {
                let (marker, text) = inline(bare, width);
                wrap(
                    &format!("{}{marker}", &line[..line.len() - line.trim_start().len()]),
                    &text,
                    width,
                    out,
                );
            }
        }
        out.push('\n');
    }

    fn end_table(&mut self, width: usize, out: &mut String) {
        let lines = std::mem::take(&mut self.table);
        let cells = |line: &String| -> Vec<String> {
            let line = line.trim_matches('|').replace("\\|", "\0");
            line.split('|')
                .map(|cell| cell.trim().replace('\0', "|"))
                .map(|cell| prose(&cell, width))
                .collect()
        };
        let rows: Vec<_> =
            lines.iter().filter(|line| line.contains(|c| !"|-: ".contains(c))).map(cells).collect();
        let widest = |column| {
            rows.iter().filter_map(|row| row.get(column)).map(|cell: &String| measure_text_width(cell)).max()
        };
        let widths: Vec<_> = (0..).map_while(widest).collect();
        let fits = widths.iter().map(|width| width + 3).sum::<usize>() <= width + 3;
        for (number, row) in rows.iter().enumerate() {
            let padded = row
                .iter()
                .zip(&widths)
                .map(|(cell, width)| pad_str(cell, if fits { *width } else { 0 }, Alignment::Left, None));
            let row = padded.collect::<Vec<_>>().join(&style(" │ ").dim().to_string());
            let row =
                if number == 0 { style(row.trim_end()).bold().to_string() } else { row.trim_end().into() };
            if fits {
                out.push_str(&row)
            } else {
                wrap("", &row, width, out)
            }
            out.push('\n');
        }
    }
}

/// A table's cell, in which a leading dash or number sign is only text.
fn prose(cell: &str, width: usize) -> String {
    inline(&format!("\u{200b}{cell}"), width).1.replace('\u{200b}', "")
}

/// One line's marker, such as a bullet, and its styled text.
fn inline(line: &str, width: usize) -> (String, String) {
    let (mut marker, mut text, mut styles, mut link) =
        (String::new(), String::new(), vec![Style::new()], None);
    for event in Parser::new_ext(line, Options::ENABLE_STRIKETHROUGH) {
        let current = styles.last().cloned().unwrap_or_default();
        match event {
            Event::Start(tag) => styles.push(match tag {
                Tag::Heading { .. } => current.bold().cyan(),
                Tag::Strong => current.bold(),
                Tag::Emphasis => current.italic(),
                Tag::Strikethrough => current.strikethrough(),
                Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                    link = Some(dest_url);
                    current.underlined()
                }
                Tag::List(start) => {
                    marker += &start.map_or("• ".into(), |number| format!("{number}. "));
                    current
                }
                Tag::BlockQuote(_) => {
                    marker += "│ ";
                    current.dim()
                }
                _ => current,
            }),
            Event::End(tag) => {
                styles.pop();
                if let Some(url) = link
                    .take_if(|_| matches!(tag, TagEnd::Link | TagEnd::Image))
                    .filter(|url| !text.contains(&**url))
                {
                    text += &style(format!(" ({})", printable(&url))).dim().to_string();
                }
            }
            Event::Code(code) => text += &current.yellow().apply_to(code).to_string(),
            // An entity such as &#27; has just become a character.
            Event::Text(words) | Event::Html(words) | Event::InlineHtml(words) => {
                text += &current.apply_to(printable(&words)).to_string()
            }
            Event::Rule => text += &style("─".repeat(width.min(40))).dim().to_string(),
            _ => {}
        }
    }
    // A link's definition makes no events, but the reader needs it.
    if text.is_empty() && marker.is_empty() { (marker, line.into()) } else { (marker, text) }
}

/// Breaks `text` at spaces, and indents its later lines as far as `start` reaches.
fn wrap(start: &str, text: &str, width: usize, out: &mut String) {
    let indent = measure_text_width(start);
    let mut column = indent;
    out.push_str(start);
    for (number, word) in text.split(' ').enumerate() {
        let length = measure_text_width(word);
        if number > 0 && column + 1 + length > width && indent + length <= width {
            out.extend(["\n", &" ".repeat(indent)]);
            column = indent;
        } else if number > 0 {
            out.push(' ');
            column += 1;
        }
        out.push_str(word);
        // A word that is wider than the line is broken by the terminal.
        column = (column + length).checked_sub(1).map_or(0, |last| last % width + 1);
    }
}
