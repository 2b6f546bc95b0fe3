//! Each wire format's decoder, which must not care where the bytes are split.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for api in [selkie::Api::Chat, selkie::Api::Responses, selkie::Api::Anthropic] {
        assert_eq!(selkie::parsers::stream(api, [bytes]), selkie::parsers::stream(api, bytes.chunks(3)));
    }
});
