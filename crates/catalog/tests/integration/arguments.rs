use serde_json::{Value, json};

use crate::tool_with_schema;

fn accepts(schema: &Value, arguments: Value) -> bool {
    tool_with_schema(schema.clone()).check_arguments(&arguments.to_string()).is_ok()
}

#[test]
fn an_error_names_each_violation_and_gives_the_signature() {
    let tool = tool_with_schema(json!({
        "type": "object",
        "properties": {
            "owner": {"type": "string", "description": "The account. Not its id."},
            "files": {"type": "array", "items": {"properties": {"size": {"type": "integer"}}}},
        },
        "required": ["owner"],
    }));
    let message = tool.check_arguments(r#"{"files": [{"size": "big"}]}"#).unwrap_err().message;
    assert!(message.contains(r#"files[0].size: "big" is not of type "integer""#), "{message}");
    assert!(message.contains(r#""owner" is a required property"#), "{message}");
    assert!(
        message.ends_with("\ns.t({owner: string /* The account */, files?: {size?: number}[]})"),
        "{message}"
    );
    assert!(
        tool.check_arguments(r#""octocat""#).unwrap_err().message.contains("one object of named arguments")
    );
}

#[test]
fn a_violation_inside_an_optional_value_is_named() {
    let inner = json!({"type": "object", "required": ["id"]});
    let tool = tool_with_schema(json!({"properties": {"parent": {"anyOf": [inner, {"type": "null"}]}}}));
    assert!(
        tool.check_arguments(r#"{"parent": {}}"#)
            .unwrap_err()
            .message
            .contains(r#"parent: "id" is a required"#)
    );
}

#[test]
fn a_required_field_with_a_default_may_be_left_out() {
    let schema = json!({
        "properties": {"a": {"default": 1}, "b": {"$ref": "#/$defs/b"}, "c": {}},
        "required": ["a", "b", "c"],
        "$defs": {"b": {"type": "string", "default": "x"}},
    });
    assert!(accepts(&schema, json!({"c": 1})));
    assert!(!accepts(&schema, json!({"a": 1, "b": "y"})));
}

#[test]
fn a_schema_that_will_not_compile_blocks_nothing() {
    for broken in [
        json!({"type": "strng"}),
        json!({"pattern": "("}),
        json!({"$ref": "#/nowhere"}),
        json!({"$ref": "file:///x.json"}),
        json!(7),
    ] {
        assert!(
            accepts(&json!({"properties": {"a": broken}, "required": ["b"]}), json!({"a": 1})),
            "{broken}"
        );
    }
}

#[test]
fn older_drafts_and_openapi_are_understood() {
    let schema = json!({"properties": {
        "pair": {"items": [{"type": "string"}], "additionalItems": false},
        "n": {"minimum": 0, "exclusiveMinimum": true},
        "name": {"type": "string", "nullable": true, "required": true},
    }, "dependencies": {"n": ["name"]}});
    assert!(accepts(&schema, json!({"pair": ["a"], "n": 1, "name": null})));
    for wrong in
        [json!({"pair": [1]}), json!({"pair": ["a", "b"]}), json!({"n": 0, "name": ""}), json!({"n": 1})]
    {
        assert!(!accepts(&schema, wrong.clone()), "{wrong}");
    }
}

#[test]
fn a_recursive_schema_is_checked_below_the_top() {
    let schema = json!({"properties": {"n": {"type": "number"}, "next": {"$ref": "#"}}});
    assert!(!accepts(&schema, json!({"next": {"next": {"n": "x"}}})));
    assert!(accepts(&schema, (0..50).fold(json!({}), |next, n| json!({"n": n, "next": next}))));
}

#[test]
fn a_rule_that_is_not_checked_never_makes_another_stricter() {
    let unchecked = json!({"pattern": "^(?!x)"});
    assert!(accepts(&json!({"properties": {"a": {"not": unchecked}}}), json!({"a": "x"})));
    assert!(accepts(
        &json!({"properties": {"a": {"oneOf": [unchecked, {"const": "x"}]}}}),
        json!({"a": "x"})
    ));
    assert!(accepts(&json!({"properties": {"a": {"if": unchecked, "then": false}}}), json!({"a": "x"})));
    assert!(accepts(
        &json!({"patternProperties": {"^(?!x)": {}}, "additionalProperties": false}),
        json!({"a": 1})
    ));
    assert!(!accepts(&json!({"oneOf": [{"required": ["a"]}, {"required": ["b"]}]}), json!({"a": 1, "b": 1})));
}

#[test]
fn large_integers_are_integers() {
    let tool = tool_with_schema(json!({"properties": {"id": {"type": "integer"}}}));
    assert!(tool.check_arguments(r#"{"id": 9007199254740993}"#).is_ok());
    assert!(tool.check_arguments(r#"{"id": 123456789012345678901234567890}"#).is_ok());
}

#[test]
fn an_undeclared_field_is_refused_unless_the_schema_allows_others() {
    let mut schema = json!({"properties": {"dry_run": {"type": "boolean"}, "id": {}, "ID": {}}});
    let message =
        tool_with_schema(schema.clone()).check_arguments(r#"{"dryRun": true}"#).unwrap_err().message;
    assert!(message.contains("write dryRun as dry_run"), "{message}");
    assert!(accepts(&schema, json!({"ID": 1})) && !accepts(&schema, json!({"other": 1})));
    assert!(accepts(&json!({"properties": {"a": {"type": "string", "default": null}}}), json!({"a": null})));
    schema["additionalProperties"] = json!(true);
    assert!(accepts(&schema, json!({"dryRun": true})));
}
