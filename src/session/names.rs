//! A session's name, and the names of its files.

use std::path::Path;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use crate::error::{Result, fail};

const UNSAFE: &AsciiSet = &CONTROLS.add(b'/').add(b'\\').add(b'%').add(b':').add(b' ');
const MAX_FILE_NAME: usize = 240;

pub fn random_name() -> String {
    std::iter::repeat_with(|| fastrand::digit(36)).take(10).collect()
}

pub fn file_name(name: &str, extension: &str) -> Result<String> {
    let encoded = utf8_percent_encode(name, UNSAFE).to_string();
    if encoded.is_empty() || encoded.len() > MAX_FILE_NAME {
        fail!("a session's name must have 1 to {MAX_FILE_NAME} ASCII characters, or fewer of other kinds");
    }
    Ok(format!("{encoded}.{extension}"))
}

pub fn name_of(log: &Path) -> String {
    percent_decode_str(&log.file_stem().unwrap_or_default().to_string_lossy()).decode_utf8_lossy().into()
}
