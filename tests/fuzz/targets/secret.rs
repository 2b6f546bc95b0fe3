//! Finding the values in a secret file.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| drop(selkie::parsers::secret(bytes)));
