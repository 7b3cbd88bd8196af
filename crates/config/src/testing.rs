//! Generators for the property tests.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

pub fn seeded_config() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

/// Generates text from fragments of JSON, YAML and variable syntax.
pub fn random_syntax() -> impl Strategy<Value = String> {
    let pieces = &[
        "{", "}", "[", "]", ":", ": ", ",", "\"", "a", "é", "\n", "  ", "- ", "&a ", "*a", "<<", "${", ":-",
        "$", "\\", "//", "---\n", "1",
    ][..];
    vec(select(pieces), 0..24).prop_map(|pieces| pieces.concat())
}
