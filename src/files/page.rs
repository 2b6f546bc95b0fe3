//! One page of a text file, in bounded memory however large the file or its lines are.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::error::{Context, Result, fail};

/// A place in a file. Lines count from 1, and so do columns, which are bytes.
#[derive(Clone, Copy, Serialize)]
pub struct Position {
    pub line: u64,
    pub column: u64,
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Range {
    line: u64,
    column: u64,
    lines: usize,
    bytes: usize,
}

impl Default for Range {
    fn default() -> Self {
        Self { line: 1, column: 1, lines: usize::MAX, bytes: 50_000 }
    }
}

#[derive(Serialize)]
pub struct Page {
    text: String,
    /// Where the next page starts, unless this is the last.
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<Position>,
}

pub fn read(path: &Path, range: &Range) -> Result<Page> {
    let (file, metadata) = super::open_real(path).at(path)?;
    let mut reader = BufReader::with_capacity(metadata.len().clamp(512, 1 << 18) as usize, file);
    let start = reader.fill_buf().at(path)?;
    let mut reader: Box<dyn BufRead> = match encoding_rs::Encoding::for_bom(start) {
        Some(_) => Box::new(BufReader::new(
            encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(reader),
        )),
        None if start[..start.len().min(8192)].contains(&0) => fail!("{}: is a binary file", path.display()),
        None => Box::new(reader),
    };
    let skipped = skip_lines(&mut reader, range.line.saturating_sub(1)).at(path)?;
    io::copy(&mut (&mut reader).take(range.column.saturating_sub(1)), &mut io::sink()).at(path)?;
    let bytes = read_page_and_a_byte(reader, range).at(path)?;
    if bytes.is_empty() && range.line > 1 {
        fail!("{}: ends before line {} ({skipped} line breaks in all)", path.display(), range.line);
    }

    let fits = &bytes[..bytes.len().min(range.bytes)];
    let breaks = memchr::memchr_iter(b'\n', fits).take(range.lines.max(1));
    let (lines, after_last) = breaks.fold((0, 0), |(lines, _), at| (lines + 1, at + 1));
    let (end, next) = if fits.len() == bytes.len() && lines < range.lines {
        (bytes.len(), None)
    } else if lines > 0 {
        (after_last, Some(Position { line: range.line + lines as u64, column: 1 }))
    } else {
        let is_boundary = |&at: &usize| bytes.get(at).is_none_or(|byte| byte & 0xc0 != 0x80);
        let end = (1..=fits.len()).rev().take(4).find(is_boundary).unwrap_or(fits.len());
        (end, Some(Position { line: range.line, column: range.column + end as u64 }))
    };
    Ok(Page { text: crate::text::lossy(&bytes[..end]), next: next.filter(|_| end < bytes.len()) })
}

/// The byte past the page shows whether there is more.
fn read_page_and_a_byte(reader: impl BufRead, range: &Range) -> io::Result<Vec<u8>> {
    let mut reader = reader.take(range.bytes as u64 + 1);
    let mut bytes = Vec::new();
    for _ in 0..range.lines.max(1) {
        if reader.read_until(b'\n', &mut bytes)? == 0 {
            break;
        }
    }
    reader.take(1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Returns how many lines there were to skip, at most `wanted`.
fn skip_lines(reader: &mut impl BufRead, wanted: u64) -> io::Result<u64> {
    let mut skipped = 0;
    while skipped < wanted {
        let block = reader.fill_buf()?;
        let breaks = memchr::memchr_iter(b'\n', block);
        let (left, count) = ((wanted - skipped) as usize, breaks.clone().count());
        let used =
            if count < left { block.len() } else { breaks.clone().nth(left - 1).map_or(0, |at| at + 1) };
        if used == 0 {
            break;
        }
        skipped += count.min(left) as u64;
        reader.consume(used);
    }
    Ok(skipped)
}
