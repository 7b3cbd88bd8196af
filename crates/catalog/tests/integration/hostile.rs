//! Schemas and results made to crash or stall. Unbounded work on any of them would not end.

use onemcp_catalog::{Catalog, Server, Shape, Shapes, json_depth_exceeds};
use proptest::prelude::*;
use serde_json::{Map, Value, json};

use crate::{seeded_config, tool_with_schema};

/// Does all that the relay does with a schema, and returns the size of the stub.
fn exercise(schema: &Value, arguments: &Value) -> usize {
    let definition = json!({"name": "t", "inputSchema": schema, "outputSchema": schema});
    let catalog = Catalog::new(vec![Server::new("s", "", &[definition])]);
    let tool = catalog.tools().next().unwrap();
    let _ = tool.check_arguments(&arguments.to_string());
    assert!(catalog.render("t", None, |_| true, &Shapes::default(), |_| false).len() < 5_000);
    tool.stub(None).len()
}

/// Forty definitions, each of which uses the next twice.
fn doubling_schema(link: impl Fn(Value) -> Value) -> Value {
    let level = |n: usize| (n.to_string(), link(json!({"$ref": format!("#/$defs/{}", n + 1)})));
    let mut definitions: Map<String, Value> = (0..40).map(level).collect();
    definitions.insert("40".into(), json!({"type": "string"}));
    json!({"properties": {"a": {"$ref": "#/$defs/0"}}, "$defs": definitions})
}

#[test]
fn references_that_double_forty_times_stay_small() {
    let nested = (0..40).fold(json!(1), |inner, _| json!({"a": inner}));
    for keyword in ["allOf", "anyOf", "oneOf", "prefixItems"] {
        assert!(
            exercise(&doubling_schema(|next| json!({keyword: [next, next]})), &nested) < 200_000,
            "{keyword}"
        );
    }
    assert!(
        exercise(&doubling_schema(|next| json!({"properties": {"a": next, "b": next}})), &nested) < 20_000
    );
}

#[test]
fn circular_references_terminate() {
    for schema in [
        json!({"$ref": "#"}),
        json!({"anyOf": [{"$ref": "#"}, {"$ref": "#"}, {"not": {"$ref": "#"}}]}),
        json!({"properties": {"a": {"$ref": "#/$defs/a"}}, "$defs": {"a": {"$ref": "#/$defs/b"}, "b": {"$ref": "#/$defs/a"}}}),
    ] {
        assert!(exercise(&schema, &json!({"a": 1})) < 1_000);
    }
}

#[test]
fn a_long_chain_and_deep_nesting_fit_the_stack() {
    let link = |n: usize| (n.to_string(), json!({"items": {"$ref": format!("#/$defs/{}", (n + 1) % 5_000)}}));
    let chain = json!({"$ref": "#/$defs/0", "$defs": (0..5_000).map(link).collect::<Map<_, _>>()});
    assert!(exercise(&chain, &json!([[[]]])) < 10_000);
    let deep = (0..120).fold(json!({}), |inner, _| json!({"items": inner, "nullable": true}));
    assert!(exercise(&deep, &(0..120).fold(json!(1), |inner, _| json!([inner]))) < 10_000);
}

#[test]
fn a_large_definition_used_everywhere_is_not_copied_everywhere() {
    let wide: Map<String, Value> = (0..3_000).map(|n| (format!("p{n}"), json!({"$ref": "#"}))).collect();
    assert!(exercise(&json!({"properties": wide}), &json!({"p1": {"p2": 1}})) < 500_000);
}

#[test]
fn a_backtracking_pattern_is_matched_in_linear_time() {
    let arguments = json!({"a": "a".repeat(10_000) + "!"}).to_string();
    assert!(
        tool_with_schema(json!({"properties": {"a": {"pattern": "^(a+)+$"}}}))
            .check_arguments(&arguments)
            .is_err()
    );
    for too_expensive in [r"^(a+)+\1$", "^(?=(a+)+$)", "((a{100}){100}){100}"] {
        assert!(
            tool_with_schema(json!({"properties": {"a": {"pattern": too_expensive}}}))
                .check_arguments(&arguments)
                .is_ok()
        );
    }
}

#[test]
fn depth_ignores_brackets_in_strings() {
    assert!(!json_depth_exceeds(r#"[["[[[\"[[[\\", []]]"#, 3));
    assert!(json_depth_exceeds(r#"["\\", [[[]]]]"#, 3));
    assert!(json_depth_exceeds(&"[".repeat(1_000_000), 128));
    assert_eq!(
        Shape::from_json(&("[".repeat(100_000) + &"]".repeat(100_000))).to_string(),
        format!("any{}", "[]".repeat(11))
    );
}

/// JSON whose keys and strings are mostly a schema's.
fn schema_like() -> impl Strategy<Value = Value> {
    const KEYS: &str = "type properties items prefixItems required enum const anyOf oneOf allOf not if then $ref $defs \
        additionalProperties patternProperties default description nullable pattern minItems multipleOf a b";
    const STRINGS: &[&str] =
        &["object", "array", "string", "a", "#", "#/properties/a", "#/$defs/a", "*/", "é\u{2028}"];
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        (-1..3).prop_map(Value::from),
        prop::sample::select(STRINGS).prop_map(Value::from),
    ];
    leaf.prop_recursive(5, 60, 5, |inner| {
        let key = prop::sample::select(KEYS.split(' ').map(String::from).collect::<Vec<_>>());
        prop_oneof![
            1 => prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            3 => prop::collection::vec((key, inner), 0..5).prop_map(Value::from_iter),
        ]
    })
}

fn depth(value: &Value) -> u64 {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(members) => 1 + members.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

proptest! {
    #![proptest_config(seeded_config())]

    #[test]
    fn any_json_serves_as_a_schema(schema in schema_like(), arguments in schema_like()) {
        prop_assert!(exercise(&schema, &arguments) < 500_000);
    }

    #[test]
    fn depth_agrees_with_a_parser(value in schema_like(), limit in 0..6_u64) {
        prop_assert_eq!(json_depth_exceeds(&value.to_string(), limit), depth(&value) > limit);
    }

    #[test]
    fn depth_sees_through_any_escapes(before in r#"[\\"\[\]{}é]{0,200}"#, after in r#"[\\"\[\]{}é]{0,200}"#) {
        let text = json!([before, [{ &after: [] }], after]).to_string();
        prop_assert!(json_depth_exceeds(&text, 3) && !json_depth_exceeds(&text, 4));
    }

    #[test]
    fn any_text_serves_as_a_name_and_a_query(text in "\\PC{0,30}|[a-zA-Z_ .\n\u{1b}-]{0,30}") {
        let server = Server::new(&text, &text, &[json!({"name": text, "description": text})]);
        prop_assert_eq!(server.resolve(&text, |_| true).unwrap().name(), &text);
        let catalog = Catalog::new(vec![server]);
        let reply = catalog.render(&format!("{text} x"), None, |_| true, &Shapes::default(), |_| false);
        prop_assert!(!reply.contains('\u{1b}'), "{:?}", reply);
    }
}
