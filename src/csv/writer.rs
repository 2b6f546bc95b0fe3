//! Writes a CSV file row by row. The file is replaced only when all has been written.

use std::borrow::Cow;
use std::path::Path;

use csv::QuoteStyle;

use super::layout::DELIMITERS;
use crate::error::{Context, Result};
use crate::files::Draft;

pub struct Writer {
    draft: Draft,
    delimiter: u8,
}

impl Writer {
    pub fn create(path: &Path, delimiter: &str, has_bom: bool) -> Result<Self> {
        let (delimiter, mut draft) = (super::delimiter_byte(delimiter)?, Draft::of(path)?);
        if has_bom {
            draft.write("\u{feff}".as_bytes())?;
        }
        Ok(Self { draft, delimiter })
    }

    pub fn write(&mut self, rows: &[Vec<String>]) -> Result<()> {
        const FAILED: &str = "cannot write a row";
        // In a file of one column, a reader could take any of the usual delimiters for the real one.
        let is_mistakable = |row: &Vec<String>| matches!(&row[..], [cell] if cell.bytes().any(|byte| DELIMITERS.contains(&byte)));
        let quoting = if rows.iter().any(is_mistakable) { QuoteStyle::Always } else { QuoteStyle::Necessary };
        let mut builder = csv::WriterBuilder::new();
        let mut writer =
            builder.delimiter(self.delimiter).quote_style(quoting).flexible(true).from_writer(Vec::new());
        for row in rows {
            writer.write_record(row.iter().map(|cell| as_text(cell))).context(FAILED)?;
        }
        self.draft.write(&writer.into_inner().context(FAILED)?)
    }

    pub fn into_draft(self) -> Draft {
        self.draft
    }
}

/// A spreadsheet runs a cell that begins like a formula, unless an apostrophe comes first. A number may have its sign.
fn as_text(cell: &str) -> Cow<'_, [u8]> {
    let start = cell.trim_start();
    let is_amount = |rest: &str| {
        rest.contains(|c: char| c.is_ascii_digit())
            && rest.chars().all(|c| c.is_ascii_digit() || " .,%$€£".contains(c))
    };
    let is_number =
        start.strip_prefix(['+', '-']).is_some_and(is_amount) || start.parse().is_ok_and(f64::is_finite);
    if start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) && !is_number {
        format!("'{cell}").into_bytes().into()
    } else {
        cell.as_bytes().into()
    }
}
