//! Writes a CSV file row by row. The file is replaced only when all has been written.

use std::borrow::Cow;
use std::path::Path;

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
        let mut writer =
            csv::WriterBuilder::new().delimiter(self.delimiter).flexible(true).from_writer(Vec::new());
        for row in rows {
            writer.write_record(row.iter().map(|cell| as_text(cell))).context(FAILED)?;
        }
        self.draft.write(&writer.into_inner().context(FAILED)?)
    }

    pub fn finish(self) -> Result<()> {
        self.draft.publish()
    }
}

/// A spreadsheet runs a cell that begins like a formula, unless an apostrophe comes first. A number may have its sign.
fn as_text(cell: &str) -> Cow<'_, [u8]> {
    let start = cell.trim_start();
    let is_number = start.strip_prefix(['+', '-']).is_some_and(|digits| {
        digits.starts_with(|c: char| c.is_ascii_digit() || c == '.')
            && digits.replace(',', ".").parse::<f64>().is_ok()
    });
    if start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) && !is_number {
        format!("'{cell}").into_bytes().into()
    } else {
        cell.as_bytes().into()
    }
}
