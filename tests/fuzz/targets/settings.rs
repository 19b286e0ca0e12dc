//! Any file loads or is refused with a reason. `config/examples` makes a good corpus.

#![no_main]

use a2a_sidecar::config::{Flags, Source};

libfuzzer_sys::fuzz_target!(|text: &str| {
    // Settings can name files, and the fuzzer is to read none.
    if ["file", "manifest", "tls", "jwks", "redis", "valkey", "\\"]
        .iter()
        .any(|word| text.contains(word))
    {
        return;
    }
    if let Err(mistakes) = Source::text("fuzz.yaml", text.to_owned(), Flags::default()).load() {
        assert!(!mistakes.to_string().is_empty());
    }
});
