//! Reads a CSV file row by row.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{Cursor, Read};
use std::path::{Path, PathBuf};

use csv::StringRecord;
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Deserialize;

use super::layout::{self, SAMPLE_ROWS};
use crate::error::{Context, Error, Result, fail};

const SAMPLE_BYTES: u64 = 256 << 10;
/// A batch ends when it holds this much text.
const BATCH_BYTES: usize = 256 << 10;
/// This row is put after the file. The parser takes an open quote to run to the end, and then swallows it.
const END: &str = "\u{1}end of file\u{1}";

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReadOptions {
    delimiter: Option<String>,
    header: Option<Header>,
    encoding: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a row's number, a list of names, or false")]
enum Header {
    IsFirstRow(bool),
    Row(usize),
    /// The file has no header, and these stand in for one.
    Names(Vec<String>),
}

pub struct Reader {
    path: PathBuf,
    rows: csv::Reader<Box<dyn Read + Send>>,
    /// The rows that were read to find the header.
    ahead: VecDeque<StringRecord>,
    /// How many rows that are not empty have been taken from the file.
    count: usize,
    /// How many cells the header has, with the empty ones at its end.
    padded_width: usize,
    /// Without them, rows are lists.
    pub columns: Option<Vec<String>>,
}

impl Reader {
    pub fn open(path: &Path, options: ReadOptions) -> Result<Self> {
        Self::new(File::open(path).at(path)?, path, options)
    }

    /// `path` is what errors call the file.
    pub fn new(file: impl Read + Send + 'static, path: &Path, options: ReadOptions) -> Result<Self> {
        let encoding = options.encoding.map(|label| {
            Encoding::for_label(label.as_bytes())
                .ok_or_else(|| Error::new(format!("there is no encoding {label:?}")))
        });
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.encoding(encoding.transpose()?).bom_override(true).strip_bom(true).utf8_passthru(true);
        let (mut text, mut sample) = (decoder.build(file), Vec::new());
        text.by_ref().take(SAMPLE_BYTES).read_to_end(&mut sample).at(path)?;
        if sample.contains(&0) {
            fail!("{}: is not text; save the spreadsheet as CSV", path.display());
        }
        // Excel names the delimiter in a first line such as `sep=;`.
        let mut named = None;
        if let [b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n', ..] = sample[..] {
            named = Some(delimiter);
            sample.drain(..5);
        }
        let delimiter = match options.delimiter {
            Some(given) => super::delimiter_byte(&given)?,
            None => named.map_or_else(|| layout::delimiter(&sample), Ok).at(path)?,
        };
        let all = Cursor::new(sample).chain(text).chain(Cursor::new(format!("\n{END}")));
        let mut builder = csv::ReaderBuilder::new();
        let rows =
            builder.delimiter(delimiter).has_headers(false).flexible(true).from_reader(Box::new(all) as _);
        let mut reader = Self {
            path: path.into(),
            rows,
            ahead: VecDeque::new(),
            count: 0,
            padded_width: 0,
            columns: None,
        };
        reader.columns = reader.read_header(options.header).at(path)?;
        Ok(reader)
    }

    /// The next rows. There are none at the end.
    pub fn batch(&mut self) -> Result<Vec<StringRecord>> {
        let (mut batch, mut size) = (Vec::new(), 0);
        while size < BATCH_BYTES
            && let Some(row) = self.next_row().at(&self.path)?
        {
            size += row.as_slice().len() + 32;
            batch.push(row);
        }
        Ok(batch)
    }

    fn next_row(&mut self) -> Result<Option<StringRecord>> {
        let row = if self.ahead.is_empty() { self.read_row()? } else { self.ahead.pop_front() };
        if let (Some(row), Some(columns)) = (&row, &mut self.columns) {
            let unused = row.iter().rev().take_while(|cell| cell.trim().is_empty()).count();
            let (width, allowed) = (row.len() - unused, columns.len().max(self.padded_width));
            if width > allowed {
                let (number, preview) = (self.count - self.ahead.len(), layout::preview(row));
                fail!(
                    "row {number} ({preview}) has more cells than the header's {allowed}; does a cell lack its quotes?"
                );
            }
            columns.extend((columns.len()..width).map(unnamed));
        }
        Ok(row)
    }

    fn read_header(&mut self, header: Option<Header>) -> Result<Option<Vec<String>>> {
        let wanted = if let Some(Header::Row(number)) = header { number } else { SAMPLE_ROWS };
        while self.ahead.len() < wanted
            && let Some(row) = self.read_row()?
        {
            self.ahead.push_back(row);
        }
        let index = match header {
            Some(Header::IsFirstRow(false)) => return Ok(None),
            Some(Header::Names(names)) => return Ok(Some(names)),
            Some(Header::IsFirstRow(true)) => 0,
            Some(Header::Row(number)) if (1..=self.ahead.len()).contains(&number) => number - 1,
            Some(Header::Row(number)) => fail!("it has no row {number} to be the header"),
            None => layout::header(self.ahead.make_contiguous())?,
        };
        let Some(row) = self.ahead.drain(..self.ahead.len().min(index + 1)).next_back() else {
            return Ok(Some(Vec::new()));
        };
        self.padded_width = row.len();
        let mut names: Vec<String> = row.iter().map(|name| name.trim().into()).collect();
        // Spreadsheets pad rows with empty cells, up to the widest that was ever used.
        let is_used = |place: usize| {
            self.ahead.iter().any(|row| row.get(place).is_some_and(|cell| !cell.trim().is_empty()))
        };
        while names.last().is_some_and(String::is_empty) && !is_used(names.len() - 1) {
            names.pop();
        }
        for place in 0..names.len() {
            if names[place].is_empty() {
                names[place] = unnamed(place);
            } else if names[..place].contains(&names[place]) {
                fail!(
                    "its header has {:?} twice; rename one, or read lists with `header = false`",
                    names[place]
                );
            }
        }
        Ok(Some(names))
    }

    /// The next row that is not empty.
    fn read_row(&mut self) -> Result<Option<StringRecord>> {
        let (mut row, number) = (StringRecord::new(), self.count + 1);
        loop {
            match self.rows.read_record(&mut row) {
                Ok(false) => return Ok(None),
                Ok(true) if row.as_slice() == END => return Ok(None),
                Ok(true) if row.as_slice().ends_with(END) => {
                    fail!("row {number} opens a quote that is never closed")
                }
                Ok(true) if layout::filled(&row) == 0 => {}
                Ok(true) => break,
                Err(error) if error.is_io_error() => fail!("{error}"),
                Err(_) => {
                    fail!("row {number} is not UTF-8; name its encoding, as in `encoding = \"windows-1252\"`")
                }
            }
        }
        self.count = number;
        Ok(Some(row))
    }
}

fn unnamed(place: usize) -> String {
    format!("column {}", place + 1)
}
