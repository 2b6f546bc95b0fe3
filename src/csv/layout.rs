//! Finds a file's delimiter and its header from its first rows, or says that they are ambiguous.

use std::collections::HashMap;

use csv::StringRecord;

use crate::error::{Result, fail};
use crate::text;

pub const DELIMITERS: [u8; 4] = *b",;\t|";
/// How many rows are looked at.
pub const SAMPLE_ROWS: usize = 50;

/// How well a delimiter parts the first rows. The fields are in the order in which they decide.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Fit {
    /// Every row has the same number of cells.
    is_even: bool,
    /// It stands before a quote, as only a delimiter does.
    opens_quotes: bool,
    /// How many rows have the commonest width.
    rows: usize,
    width: usize,
}

/// The delimiter that fits best. A file with one column gets a comma.
pub fn delimiter(sample: &[u8]) -> Result<u8> {
    let mut fits: Vec<_> =
        DELIMITERS.into_iter().filter_map(|each| Some((fit(sample, each)?, each))).collect();
    fits.sort_by(|(one, _), (other, _)| other.cmp(one));
    match &fits[..] {
        [] => Ok(b','),
        [(best, one), (next, other), ..] if best == next => fail!(
            "its cells could be parted by {:?} or by {:?}; say which with the option `delimiter`",
            char::from(*one),
            char::from(*other)
        ),
        [(best, delimiter), ..] if !best.opens_quotes && may_be_one_column(sample, *delimiter) => fail!(
            "it could be one column, or a title above a table. Give the option `delimiter`: {:?} for the table, or \"\\t\" \
             for one column",
            char::from(*delimiter)
        ),
        [(_, delimiter), ..] => Ok(*delimiter),
    }
}

fn parted(sample: &[u8], delimiter: u8) -> Vec<StringRecord> {
    let mut reader =
        csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(sample);
    reader
        .byte_records()
        .map_while(Result::ok)
        .take(SAMPLE_ROWS)
        .map(StringRecord::from_byte_record_lossy)
        .collect()
}

/// There is none if most rows are not parted at all.
fn fit(sample: &[u8], delimiter: u8) -> Option<Fit> {
    let widths: Vec<_> = parted(sample, delimiter).iter().map(StringRecord::len).collect();
    let table: Vec<_> = widths.iter().copied().skip_while(|width| *width == 1).collect();
    let mut counts = HashMap::new();
    for width in table.iter().filter(|width| **width > 1) {
        *counts.entry(*width).or_insert(0) += 1;
    }
    // A lone row that is parted, below others, is a cell with that character in it.
    let is_table = counts.values().sum::<usize>() * 2 > table.len() && (table.len() > 1 || widths.len() == 1);
    let is_header_parted = table.len() == widths.len();
    if !(is_table || is_header_parted && delimiter == b',') {
        return None;
    }
    let (rows, width) = counts.into_iter().map(|(width, count)| (count, width)).max()?;
    let opens_quotes = sample.array_windows().any(|pair| *pair == [delimiter, b'"']);
    Some(Fit { is_even: rows == widths.len(), opens_quotes, rows, width })
}

/// Whether an unparted first line could be the header of one column, whose cells happen to hold the delimiter.
fn may_be_one_column(sample: &[u8], delimiter: u8) -> bool {
    let rows = parted(sample, delimiter);
    let titles = rows.iter().take_while(|row| row.len() == 1).count();
    let [header, below, ..] = &rows[titles..] else { return false };
    let lines_above = sample.split(|byte| *byte == b'\n').take_while(|line| !line.contains(&delimiter));
    let is_set_apart =
        lines_above.skip_while(|line| line.trim_ascii().is_empty()).any(|line| line.trim_ascii().is_empty());
    // A spreadsheet quotes a cell that holds a comma. In prose a space follows it.
    let is_plain =
        delimiter == b'\t' || delimiter == b',' && !header.iter().any(|cell| cell.starts_with(' '));
    titles > 0 && !is_set_apart && !is_plain && !names_numbers(header, below)
}

/// The index of the header among the first rows that are not empty. Titles may stand above it.
pub fn header(rows: &[StringRecord]) -> Result<usize> {
    let width = rows.iter().map(filled).max().unwrap_or_default();
    let first_used = |row: &StringRecord| row.iter().position(|cell| !cell.trim().is_empty());
    let margin = rows.iter().filter_map(first_used).min();
    let is_title = |row: &StringRecord| width > 1 && filled(row) == 1 && first_used(row) == margin;
    let titles = rows.iter().take_while(|row| is_title(row)).count();
    let (header, below) = match &rows[titles..] {
        [header, below, ..] => (header, below),
        [header] => (header, &StringRecord::new()),
        [] => return Ok(0),
    };
    // The first column may be an index without a name.
    let lacks_name = header
        .iter()
        .zip(below)
        .skip(1)
        .any(|(name, cell)| name.trim().is_empty() && !cell.trim().is_empty());
    let doubt = if titles > rows.len() - titles {
        "most rows have only one cell"
    } else if filled(header) * 2 < filled(below) {
        "it has far fewer cells than the row below"
    } else if names_numbers(header, below) {
        return Ok(titles);
    } else if below.iter().any(is_number) {
        "it has numbers or dates where the rows below have them"
    } else if lacks_name {
        "it has no name for a cell of the row below"
    } else if titles > 0 && width == 2 && rows[0].len() > 1 && rows[titles..].iter().any(is_title) {
        "the row above it could be one too"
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

/// Whether a row has something else above a number or a date, as a header has.
fn names_numbers(row: &StringRecord, below: &StringRecord) -> bool {
    row.iter().zip(below).any(|(cell, under)| is_number(under) && !is_number(cell))
}

fn is_number(cell: &str) -> bool {
    cell.contains(|c: char| c.is_ascii_digit())
        && cell.chars().all(|c| c.is_ascii_digit() || " .,:/+-%$€£".contains(c))
}
