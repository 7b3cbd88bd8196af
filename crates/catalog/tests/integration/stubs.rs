//! What stubs say. The end-to-end tests give them to the TypeScript compiler.

use onemcp_catalog::{Server, Shape};
use serde_json::{Value, json};

use crate::{tool, tool_with_schema};

fn type_of(property: Value) -> String {
    let signature =
        tool_with_schema(json!({"properties": {"a": property}, "required": ["a"]})).signature(None);
    signature.strip_prefix("s.t({a: ").and_then(|rest| rest.strip_suffix("})")).unwrap().into()
}

#[test]
fn a_stub_declares_each_spelling() {
    let definition = json!({
        "name": "get_user",
        "description": "Finds */ a user.\nQuickly.",
        "inputSchema": {"properties": {"id": {"type": "integer", "description": "Its id.", "default": 1}}, "required": ["id"]},
    });
    let expected = r#"interface Mcp_hub {
  /** Finds *\/ a user. Quickly. */
  getUser: McpTool<{
    /** Its id. @default 1 */
    id?: number
  }, any>;
  get_user: Mcp_hub["getUser"];
}
interface McpServers { hub: Mcp_hub }
declare var hub: Mcp_hub;
"#;
    assert_eq!(Server::new("hub", "", &[definition]).tools()[0].stub(None), expected);
}

#[test]
fn schemas_become_types() {
    for (schema, expected) in [
        (json!({"type": ["string", "null"]}), "string | null"),
        (json!({"items": {"enum": ["a", 1, null]}}), r#"("a" | 1 | null)[]"#),
        (
            json!({"prefixItems": [{"type": "string"}, {"type": "number"}], "minItems": 1, "items": false}),
            "[string, number?]",
        ),
        (json!({"additionalProperties": {"type": "boolean"}}), "{[key: string]: boolean}"),
        (json!({"allOf": [{"properties": {"x": {"type": "string"}}}, {"required": ["x"]}]}), "{x: string}"),
        (
            json!({"properties": {"b-c": {"const": "x"}, "d": {"$ref": "#/properties/a/properties/b-c"}}}),
            r#"{"b-c"?: "x", d?: "x"}"#,
        ),
        (json!({"$ref": "https://example.com/elsewhere"}), "any"),
    ] {
        assert_eq!(type_of(schema), expected);
    }
}

#[test]
fn a_recursive_type_is_named_in_a_stub_and_cut_in_a_signature() {
    let node = json!({"properties": {"next": {"$ref": "#/$defs/node"}}});
    let tool =
        tool_with_schema(json!({"properties": {"head": {"$ref": "#/$defs/node"}}, "$defs": {"node": node}}));
    assert!(tool.stub(None).contains("type Node_0 = {next?: Node_0};"));
    assert_eq!(tool.signature(None), "s.t({head?: {next?: any}})");
}

#[test]
fn a_long_signature_keeps_the_required_fields() {
    let properties: Value = (0..200).map(|n| (format!("field{n}"), json!({"type": "string"}))).collect();
    let signature =
        tool_with_schema(json!({"properties": properties, "required": ["field199"]})).signature(None);
    assert!(
        signature.starts_with("s.t({field199: string, ") && signature.ends_with(" more */})"),
        "{signature}"
    );
}

#[test]
fn the_result_type_is_what_a_call_resolves_to() {
    let learned = Shape::from_json(r#"{"id":1}"#);
    let result = |schema: Value| tool(json!({"outputSchema": schema})).signature(Some(&learned));
    let wrapped = |inner: Value| json!({"properties": {"result": inner}, "x-fastmcp-wrap-result": true});
    assert_eq!(result(json!({"properties": {"n": {"type": "number"}}})), "s.t(any): Promise<{n?: number}>");
    assert_eq!(result(wrapped(json!({"items": {"type": "number"}}))), "s.t(any): Promise<number[]>");
    for vague in [Value::Null, json!({"type": "object"}), wrapped(json!({"type": "string"}))] {
        assert_eq!(result(vague), "s.t(any): Promise<{id: number}>");
    }
}
