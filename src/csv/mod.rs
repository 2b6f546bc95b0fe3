//! Tables in CSV files, as spreadsheets save and open them.

mod layout;
mod reader;
mod writer;

pub use reader::Reader;
pub use writer::Writer;

use crate::error::{Result, fail};

fn delimiter_byte(delimiter: &str) -> Result<u8> {
    match delimiter.as_bytes() {
        [byte] if !b"\"\r\n".contains(byte) => Ok(*byte),
        _ => fail!("the delimiter must be one ASCII character, such as \";\" or \"\\t\""),
    }
}
