//! From Lua's text, a string or a list of styled pieces, to rows for the terminal. The text itself always stays text.

use mlua::{Table, Value};

use crate::error::{Result, fail};
use crate::terminal::rows::{cut, without_tabs, wrap};
use crate::terminal::theme;
use crate::text::printable;

/// Of a line that is cut anyway, no more bytes than this are looked at.
const MAX_CUT_LINE: usize = 2000;
const MAX_DEPTH: u32 = 16;

#[derive(Default)]
struct Line {
    styled: String,
    /// The spaces that it begins with.
    indent: String,
    is_cut: bool,
}

/// A long line wraps under its own indent, unless one of its pieces says `cut`.
pub fn rows(text: &Value, width: usize) -> Result<Vec<String>> {
    let mut lines = vec![Line::default()];
    add(text, "", &mut lines, 0)?;
    let fit = |Line { styled, indent, is_cut }| match is_cut || styled.is_empty() {
        true => vec![cut(&(indent + &styled), width)],
        false => wrap(&indent, &styled, width),
    };
    Ok(lines.into_iter().flat_map(fit).collect())
}

/// The first line as it is, with any space at its end.
pub fn one_line(text: &Value) -> Result<String> {
    let mut lines = vec![Line::default()];
    add(text, "", &mut lines, 0)?;
    Ok(format!("{}{}", lines[0].indent, lines[0].styled))
}

fn add(text: &Value, style: &str, lines: &mut Vec<Line>, depth: u32) -> Result<()> {
    match text {
        Value::String(_) | Value::Integer(_) | Value::Number(_) => {
            add_words(&words_of(text)?, style, false, lines)
        }
        Value::Table(_) if depth >= MAX_DEPTH => fail!("pieces are nested more than {MAX_DEPTH} deep"),
        Value::Table(piece) if piece.contains_key("text")? => {
            let own: Option<String> = piece.get("style")?;
            add_words(
                &words_of(&piece.get("text")?)?,
                own.as_deref().unwrap_or(style),
                piece.get("cut")?,
                lines,
            );
        }
        Value::Table(list) => add_all(list, style, lines, depth)?,
        other => fail!(
            "expected a string or a list of pieces such as {{ text = \"hi\", style = \"bold\" }}, got {}",
            other.type_name()
        ),
    }
    Ok(())
}

fn add_all(list: &Table, style: &str, lines: &mut Vec<Line>, depth: u32) -> Result<()> {
    let own: Option<String> = list.get("style")?;
    list.sequence_values()
        .try_for_each(|piece| add(&piece?, own.as_deref().unwrap_or(style), lines, depth + 1))
}

fn words_of(text: &Value) -> Result<String> {
    match text {
        Value::String(text) => Ok(text.to_string_lossy()),
        Value::Integer(_) | Value::Number(_) => Ok(text.to_string()?),
        other => fail!("a piece's text must be a string, not a {}", other.type_name()),
    }
}

/// `style` is a name in the theme, or the words of a style.
fn add_words(words: &str, style: &str, is_cut: bool, lines: &mut Vec<Line>) {
    let style = theme::named(style, style);
    for (number, part) in words.split('\n').enumerate() {
        if number > 0 {
            lines.push(Line::default());
        }
        let part = part.strip_suffix('\r').unwrap_or(part);
        let part = if is_cut { &part[..part.floor_char_boundary(MAX_CUT_LINE)] } else { part };
        let (line, part) = (lines.last_mut().expect("there is a first line"), without_tabs(&printable(part)));
        let rest = if line.styled.is_empty() { part.trim_start_matches(' ') } else { &part };
        line.indent += &part[..part.len() - rest.len()];
        if !rest.is_empty() {
            line.styled += &style.apply_to(rest).to_string();
            line.is_cut |= is_cut;
        }
    }
}
