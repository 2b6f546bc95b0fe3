//! Renders Markdown as it streams. A line is final once it is printed, so the time is linear and
//! the terminal's own scrollback holds the reply.

use console::Style;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::highlight::Highlighter;
use super::rows::{without_tabs, wrap};
use super::{table, theme};
use crate::text::printable;

/// A line longer than this is printed in parts.
const MAX_PENDING: usize = 4000;
const MAX_PREVIEW_ROWS: usize = 20;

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

    /// How what has not been printed yet looks so far.
    pub fn preview(&self, width: usize) -> Vec<String> {
        let code = self.code.as_ref().map(|(fence, _)| (fence.clone(), Highlighter::new("")));
        let table = self.table[self.table.len().saturating_sub(MAX_PREVIEW_ROWS)..].to_vec();
        let rest = Self { pending: self.pending.clone(), code, table }.finish(width);
        rest.lines().map(without_tabs).collect()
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
                *out += &muted(line);
            }
            Some((_, highlighter)) => *out += &highlighter.line(line),
            None if fence.len() >= 3 && !bare[fence.len()..].contains('`') => {
                let language = bare[fence.len()..].split([' ', ',']).next().unwrap_or_default();
                self.code = Some((fence, Highlighter::new(language)));
                *out += &muted(line);
            }
            None => {
                let (marker, text) = inline(bare, width);
                let start = format!("{}{marker}", &line[..line.len() - line.trim_start().len()]);
                *out += &wrap(&without_tabs(&start), &without_tabs(&text), width).join("\n");
            }
        }
        out.push('\n');
    }

    fn end_table(&mut self, width: usize, out: &mut String) {
        // In a cell, a leading dash or number sign is only text.
        let cell = |text: &str| inline(&format!("\u{200b}{text}"), width).1.replace('\u{200b}', "");
        for row in table::rows(&std::mem::take(&mut self.table), cell, width) {
            out.extend([&row, "\n"]);
        }
    }
}

/// One line's marker, such as a bullet, and its styled text.
fn inline(line: &str, width: usize) -> (String, String) {
    let (mut marker, mut text, mut styles, mut link) =
        (String::new(), String::new(), vec![Style::new()], None);
    for event in Parser::new_ext(line, Options::ENABLE_STRIKETHROUGH) {
        let current = styles.last().cloned().unwrap_or_default();
        match event {
            Event::Start(tag) => styles.push(match tag {
                Tag::Heading { .. } => theme::named("heading", "bold cyan"),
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
                    text += &muted(&format!(" ({})", printable(&url)));
                }
            }
            Event::Code(code) => text += &theme::named("code", "cyan").apply_to(code).to_string(),
            // An entity such as &#27; has just become a character.
            Event::Text(words) | Event::Html(words) | Event::InlineHtml(words) => {
                text += &current.apply_to(printable(&words)).to_string()
            }
            Event::Rule => text += &muted(&"─".repeat(width.min(40))),
            _ => {}
        }
    }
    // A link's definition makes no events, but the reader needs it.
    if text.is_empty() && marker.is_empty() { (marker, line.into()) } else { (marker, text) }
}

fn muted(text: &str) -> String {
    theme::named("muted", "dim").apply_to(text).to_string()
}
