//! Finding the text to replace in a file.
#![no_main]

libfuzzer_sys::fuzz_target!(|case: (&str, &str, &[u8])| drop(selkie::parsers::edit(case.2, case.0, case.1)));
