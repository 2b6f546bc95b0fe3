//! Finding a CSV file's delimiter and header, and reading its rows.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| drop(selkie::parsers::csv(bytes)));
