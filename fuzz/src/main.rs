//! libFuzzer's entry. One program serves every target, and `FUZZ_TARGET` chooses.

#![no_main]

use std::sync::LazyLock;

static TARGET: LazyLock<rankwise_fuzz::Target> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").unwrap_or_default();
    rankwise_fuzz::TARGETS
        .iter()
        .find(|target| target.0 == name)
        .expect("FUZZ_TARGET names no target")
        .1
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    TARGET(input);
});
