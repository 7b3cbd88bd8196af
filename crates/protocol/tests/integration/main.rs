//! Tests of the policy and signature checks that both hosts rely on.

mod policy;
mod signing;

/// Returns a proptest config with a fixed seed.
fn seeded_config() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
