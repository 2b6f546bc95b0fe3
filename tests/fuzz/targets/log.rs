//! A session log's replay.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| drop(selkie::parsers::log(bytes)));
