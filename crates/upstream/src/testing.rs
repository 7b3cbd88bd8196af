//! Generators for the property tests.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;

pub fn seeded_config() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

/// Generates JSON whose strings contain quotes, brackets and escapes.
pub fn adversarial_json() -> impl Strategy<Value = Value> {
    let text = || r#"(id|["\\{}\[\]:,\n\r é😀a1]{0,8})"#;
    let leaf =
        prop_oneof![Just(Value::Null), any::<i64>().prop_map(Value::from), text().prop_map(Value::from)];
    leaf.prop_recursive(4, 32, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((text(), inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}
