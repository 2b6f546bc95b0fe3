//! Finds a file's delimiter and its header from its first rows, or says that they are ambiguous.

use std::collections::HashMap;

use csv::StringRecord;

use crate::error::{Result, fail};
use crate::text;

const DELIMITERS: [u8; 4] = *b",;\t|";
/// How many rows are looked at.
pub const SAMPLE_ROWS: usize = 50;

/// The delimiter that parts the most rows into the same number of cells. A file with one column gets a comma.
pub fn delimiter(sample: &[u8]) -> Result<u8> {
    let mut scores = DELIMITERS.map(|delimiter| (evenness(sample, delimiter), delimiter));
    scores.sort_by_key(|(score, _)| std::cmp::Reverse(*score));
    match scores {
        [((0, _), _), ..] => Ok(b','),
        [(best, one), (next, other), ..] if best == next => fail!(
            "its cells could be parted by {:?} or by {:?}; say which with the option `delimiter`",
            char::from(one),
            char::from(other)
        ),
        [(_, delimiter), ..] => Ok(delimiter),
    }
}

/// How many rows have the commonest width over 1, and that width. Both are 0 if most rows are not parted at all.
fn evenness(sample: &[u8], delimiter: u8) -> (usize, usize) {
    let mut reader =
        csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(sample);
    let widths: Vec<_> =
        reader.byte_records().map_while(Result::ok).take(SAMPLE_ROWS).map(|row| row.len()).collect();
    let table: Vec<_> = widths.iter().copied().skip_while(|width| *width == 1).collect();
    let mut counts = HashMap::new();
    for width in table.iter().filter(|width| **width > 1) {
        *counts.entry(*width).or_insert(0) += 1;
    }
    // A lone row that is parted, below others, is a cell with that character in it.
    let is_table = counts.values().sum::<usize>() * 2 > table.len() && (table.len() > 1 || widths.len() == 1);
    let is_header_parted = widths.first().is_some_and(|width| *width > 1);
    let commonest = counts.into_iter().map(|(width, count)| (count, width)).max().unwrap_or_default();
    if is_table || is_header_parted && delimiter == b',' { commonest } else { (0, 0) }
}

/// The index of the header among the first rows that are not empty. Titles may stand above it.
pub fn header(rows: &[StringRecord]) -> Result<usize> {
    let width = rows.iter().map(filled).max().unwrap_or_default();
    let is_title = |row: &StringRecord| width > 1 && filled(row) == 1 && !row[0].trim().is_empty();
    let titles = rows.iter().take_while(|row| is_title(row)).count();
    let (Some(header), below) = (rows.get(titles), rows.get(titles + 1)) else { return Ok(0) };
    let doubt = if titles > rows.len() - titles {
        "most rows have only one cell"
    } else if below.is_some_and(|below| filled(header) * 2 < filled(below)) {
        "it has far fewer cells than the row below"
    } else if looks_like_data(header, below) {
        "it has numbers or dates where the rows below have them"
    } else {
        return Ok(titles);
    };
    fail!(
        "it is not clear whether row {} ({}) is the header, since {doubt}. Give the option `header`: the number of the \
         header's row, a list of names, or false",
        titles + 1,
        preview(header)
    )
}

pub fn filled(row: &StringRecord) -> usize {
    row.iter().filter(|cell| !cell.trim().is_empty()).count()
}

pub fn preview(row: &StringRecord) -> String {
    let line = text::one_line(&row.iter().collect::<Vec<_>>().join(", "));
    line[..line.floor_char_boundary(60)].into()
}

fn looks_like_data(row: &StringRecord, below: Option<&StringRecord>) -> bool {
    let is_number = |cell: &str| {
        cell.contains(|c: char| c.is_ascii_digit())
            && cell.chars().all(|c| c.is_ascii_digit() || " .,:/+-%$€£".contains(c))
    };
    let pairs = || row.iter().zip(below.into_iter().flatten()).filter(|(_, under)| is_number(under));
    pairs().count() > 0 && pairs().all(|(cell, _)| is_number(cell))
}
