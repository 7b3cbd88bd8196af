use std::collections::BTreeMap;

use http::{HeaderMap, Request, StatusCode};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::value::to_raw_value;
use serde_json::{Value, json};

use crate::{Api, Description, Source, format_result};

fn load_text(text: &str, document_url: &str) -> Result<(Api, Description), String> {
    let headers = BTreeMap::from([("x-api-key".to_owned(), "secret".to_owned())]);
    let document_url = document_url.parse().ok();
    Api::load(&Source {
        bytes: text.as_bytes(),
        document_url: document_url.as_ref(),
        base_url: None,
        headers: &headers,
    })
}

fn load_operation(path: &str, mut operation: Value) -> (Api, Description) {
    operation["operationId"] = "op".into();
    let servers = json!([{"url": "https://api.example/v1"}]);
    load_text(
        &json!({"openapi": "3.1.0", "servers": servers, "paths": {path: {"post": operation}}}).to_string(),
        "",
    )
    .unwrap()
}

fn build_request(path: &str, operation: Value, arguments: &Value) -> Result<Request<Vec<u8>>, String> {
    load_operation(path, operation).0.build_request("op", &to_raw_value(arguments).unwrap())
}

#[test]
fn each_style_serializes_a_scalar_an_array_and_an_object() {
    let values = [json!("a b"), json!([1, 2]), json!({"x": 1, "y": 2})];
    for (location, style, explode, expected) in [
        ("path", "simple", false, ["/a%20b", "/1,2", "/x,1,y,2"]),
        ("path", "simple", true, ["/a%20b", "/1,2", "/x=1,y=2"]),
        ("path", "label", false, ["/.a%20b", "/.1,2", "/.x,1,y,2"]),
        ("path", "label", true, ["/.a%20b", "/.1.2", "/.x=1.y=2"]),
        ("path", "matrix", false, ["/;p=a%20b", "/;p=1,2", "/;p=x,1,y,2"]),
        ("path", "matrix", true, ["/;p=a%20b", "/;p=1;p=2", "/;x=1;y=2"]),
        ("query", "form", false, ["/?p=a%20b", "/?p=1,2", "/?p=x,1,y,2"]),
        ("query", "form", true, ["/?p=a%20b", "/?p=1&p=2", "/?x=1&y=2"]),
        ("query", "spaceDelimited", false, ["/?p=a%20b", "/?p=1%202", "/?p=x%201%20y%202"]),
        ("query", "pipeDelimited", false, ["/?p=a%20b", "/?p=1%7C2", "/?p=x%7C1%7Cy%7C2"]),
        ("query", "deepObject", true, ["/?p=a%20b", "/?p%5B0%5D=1&p%5B1%5D=2", "/?p%5Bx%5D=1&p%5By%5D=2"]),
    ] {
        let operation =
            json!({"parameters": [{"name": "p", "in": location, "style": style, "explode": explode}]});
        for (value, expected) in values.iter().zip(expected) {
            let path = if location == "path" { "/{p}" } else { "/" };
            let request = build_request(path, operation.clone(), &json!({"p": value})).unwrap();
            assert_eq!(request.uri().to_string(), format!("https://api.example/v1{expected}"), "{style}");
        }
    }
}

#[test]
fn a_parameter_cannot_replace_a_credential() {
    let operation = json!({"parameters": [
        {"name": "X-Api-Key", "in": "header", "required": true},
        {"name": "Host", "in": "header"},
        {"name": "X-Trace", "in": "header"},
    ]});
    let arguments = json!({"X-Api-Key": "other", "Host": "other.example", "X-Trace": [1, 2]});
    let request = build_request("/", operation.clone(), &arguments).unwrap();
    assert_eq!(
        request.headers().iter().collect::<Vec<_>>(),
        [(&"x-trace".parse().unwrap(), &"1,2".parse().unwrap())]
    );
    assert!(build_request("/", operation, &json!({"X-Trace": "a\r\nb: c"})).unwrap_err().contains("control"));
}

#[test]
fn a_form_and_multipart_data_keep_their_fields() {
    let create_operation = |media_type: &str| {
        let schema = json!({"properties": {"file": {"type": "string", "format": "binary"}}});
        json!({"requestBody": {"content": {media_type: {"schema": schema}}}})
    };
    let arguments = json!({"body": {"a": "1&2", "b": [1, 2], "c": null}});
    let form = build_request("/", create_operation("application/x-www-form-urlencoded"), &arguments).unwrap();
    assert_eq!(form.body(), b"a=1%262&b=1&b=2");
    let arguments =
        json!({"body": {"file": {"name": "a\"\n.txt", "type": "text/plain", "base64": "aGk="}, "n": 1}});
    let multipart = build_request("/", create_operation("multipart/form-data"), &arguments).unwrap();
    let text = String::from_utf8(multipart.into_body()).unwrap();
    assert!(
        text.contains("name=\"file\"; filename=\"a%22%0A.txt\"\r\nContent-Type: text/plain\r\n\r\nhi\r\n"),
        "{text}"
    );
    assert!(text.contains("name=\"n\"\r\n\r\n1\r\n"), "{text}");
}

#[test]
fn an_unsupported_operation_is_named() {
    for (path, operation, expected) in [
        ("/", json!({"parameters": [{"$ref": "other.yaml#/p"}]}), "another document"),
        ("/", json!({"servers": [{"url": "https://other.example"}]}), "its own `servers`"),
        ("/{id}", json!({}), "{id}"),
    ] {
        let (_, description) = load_operation(path, operation);
        assert!(
            description.tools.is_empty() && description.unsupported["op"].contains(expected),
            "{expected}"
        );
    }
}

#[test]
fn yaml_follows_version_1_2_and_recursive_schemas_end() {
    let text = "\u{feff}openapi: 3.0.3\r
servers: [{url: /api}]\r
paths:\r
  /tree:\r
    get:\r
      parameters: [{name: on, in: query, schema: {type: string, enum: [yes, no], nullable: true}}]\r
      responses:\r
        200: {content: {application/json: {schema: {$ref: '#/components/schemas/Tree'}}}}\r
components:\r
  schemas:\r
    Tree: {type: object, properties: {child: {$ref: '#/components/schemas/Tree'}}}\r
";
    let (api, description) = load_text(text, "https://api.example/docs/openapi.yaml").unwrap();
    assert_eq!(api.base_url().as_str(), "https://api.example/api");
    let tool = &description.tools[0];
    assert_eq!(tool["name"], "get_tree");
    assert_eq!(tool["inputSchema"]["properties"]["on"]["anyOf"][0]["enum"], json!(["yes", "no"]));
    assert_eq!(tool["outputSchema"]["$defs"]["Tree"]["properties"]["child"]["$ref"], "#/$defs/Tree");
}

#[test]
fn an_unusable_document_names_the_cause() {
    for (text, document_url, expected) in [
        (r#"{"swagger": "2.0"}"#, "", "Swagger 2.0"),
        ("<!doctype html>", "", "HTML"),
        ("{", "", "not valid JSON"),
        ("", "", "\"openapi\""),
        (r#"{"openapi": "3.1.0"}"#, "", "no absolute base URL"),
        (
            r#"{"openapi": "3.1.0", "servers": [{"url": "http://127.0.0.1:1"}]}"#,
            "https://api.example",
            "private",
        ),
    ] {
        let error = load_text(text, document_url).err().unwrap();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_response_keeps_its_digits_and_its_bytes() {
    let format = |status, media_type: &str, body: &[u8]| {
        let headers = HeaderMap::from_iter([(http::header::CONTENT_TYPE, media_type.parse().unwrap())]);
        format_result(StatusCode::from_u16(status).unwrap(), &headers, body)
    };
    assert!(
        format(200, "application/json", b"[12345678901234567890123]").contains(":[12345678901234567890123],")
    );
    assert!(format(200, "text/plain; charset=latin1", b"\xe9").contains(r#""structuredContent":"é""#));
    assert!(format(200, "text/plain", b"\xe9").contains(r#""bytes":"6Q==""#));
    let failure: Value =
        serde_json::from_str(&format(404, "application/problem+json", br#"{"a":1}"#)).unwrap();
    assert_eq!(failure["content"][0]["text"], r#"HTTP 404 Not Found: {"a":1}"#);
    assert_eq!(failure["structuredContent"]["body"], json!({"a": 1}));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn an_argument_stays_within_its_segment_and_its_pair(text in r"[./\\?#&=%2eF@:{}p é+]{0,8}") {
        let operation = json!({"parameters": [{"name": "p", "in": "path"}, {"name": "q", "in": "query"}]});
        match build_request("/items/{p}/end", operation, &json!({"p": text, "q": text})) {
            Ok(request) => {
                let url: url::Url = request.uri().to_string().parse().unwrap();
                let decode = |segment| percent_encoding::percent_decode_str(segment).decode_utf8_lossy();
                let segments: Vec<_> = url.path_segments().unwrap().map(decode).collect();
                prop_assert_eq!(url.host_str(), Some("api.example"));
                prop_assert_eq!(segments, ["v1", "items", &text, "end"]);
                prop_assert_eq!(url.query_pairs().collect::<Vec<_>>(), [("q".into(), text.as_str().into())]);
            }
            Err(_) => prop_assert!(text.is_empty() || text.contains('.')),
        }
    }
}
