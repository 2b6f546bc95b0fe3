//! Frontmatter, tool declarations and the lint.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| drop(selkie::parsers::skill(bytes)));
