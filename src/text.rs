//! Turning bytes into text, and making text fit where it is going.

use std::borrow::Cow;
use std::fmt::Write;

/// The text of a file that a person saved: a byte-order mark is honoured and every line ending becomes LF.
pub fn decode(bytes: &[u8]) -> String {
    let text = encoding_rs::UTF_8.decode(bytes).0;
    if memchr::memchr(b'\r', text.as_bytes()).is_some() {
        text.replace("\r\n", "\n").replace('\r', "\n")
    } else {
        text.into()
    }
}

/// Bytes that should be UTF-8, as they are.
pub fn lossy(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode_without_bom_handling(bytes).0.into()
}

/// Keeps the head and tail of `text`, about `limit` bytes in all, and says what was cut.
pub fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    let (head, tail) = (text.floor_char_boundary(limit / 2), text.ceil_char_boundary(text.len() - limit / 2));
    format!("{}{}{}", &text[..head], cut_note((tail - head) as u64), &text[tail..]).into()
}

pub fn cut_note(bytes: u64) -> String {
    format!("\n[... {bytes} bytes cut ...]\n")
}

/// Spells out the characters that a terminal would obey, or that would reorder what it shows.
pub fn printable(text: &str) -> Cow<'_, str> {
    let obeyed = |c: char| {
        c.is_control() && !matches!(c, '\n' | '\t')
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(obeyed) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if obeyed(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown.into()
}

/// Joins lines and runs of white space with single spaces.
pub fn one_line(text: &str) -> String {
    let is_plain =
        text.bytes().fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~')) && !text.contains("  ");
    if is_plain { text.trim().into() } else { text.split_whitespace().collect::<Vec<_>>().join(" ") }
}

/// A name for `bytes` that no other content has: 128 bits of SHA-256, in hexadecimal.
pub fn digest(bytes: &[u8]) -> String {
    let hash = ring::digest::digest(&ring::digest::SHA256, bytes);
    hash.as_ref()[..16].iter().fold(String::new(), |mut hex, byte| {
        let _ = write!(hex, "{byte:02x}");
        hex
    })
}

/// The one of `names` that is spelt most like `wanted`, if any is close.
pub fn closest<'a>(wanted: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let names: Vec<_> = names.collect();
    similar::get_close_matches(&*clip(wanted, 100), &names, 1, 0.7).first().copied()
}

/// `; did you mean "x"?` if one of `names` is close to `wanted`, else nothing.
pub fn suggestion<'a>(wanted: &str, names: impl Iterator<Item = &'a str>) -> String {
    closest(wanted, names).map_or_else(String::new, |name| format!("; did you mean {name:?}?"))
}

/// JSON as people write settings: with comments and trailing commas. An error begins with its line.
pub fn json_with_comments(text: &str) -> crate::error::Result<serde_json::Value> {
    let value: Result<Option<_>, _> = jsonc_parser::parse_to_serde_value(text, &Default::default());
    value.map(Option::unwrap_or_default).map_err(|error| {
        crate::error::Error::new(format!("{}: not valid JSON: {}", error.line_display(), error.kind()))
    })
}
