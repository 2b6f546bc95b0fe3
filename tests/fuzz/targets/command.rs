//! The gate's reading of a shell command.
#![no_main]

libfuzzer_sys::fuzz_target!(|source: &str| drop(selkie::parsers::commands(source)));
