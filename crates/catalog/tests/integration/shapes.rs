use onemcp_catalog::{Server, Shape, Shapes};
use onemcp_protocol::step::Payload;
use serde_json::{Value, json};

use crate::tool;

fn shape(value: Value) -> String {
    Shape::from_json(&value.to_string()).to_string()
}

#[test]
fn elements_merge_into_one_type() {
    let rows = json!([{"id": 1, "tags": [], "owner": null}, {"id": "x", "tags": ["a"], "owner": {"login": "y"}, "draft": true}]);
    assert_eq!(
        shape(rows),
        "{id: string | number, tags: string[], owner: {login: string} | null, draft?: boolean}[]"
    );
    assert_eq!(Shape::from_payload(&Payload::Text("hello".into())).to_string(), "string");
    assert_eq!(Shape::from_json("{not json}").to_string(), "string");
}

#[test]
fn keys_that_are_data_are_left_out() {
    for key in [
        "ada@example.com",
        "/home/ada",
        "U024BE7LH",
        "42",
        "2026-01-02",
        "PROJ-12",
        "Ada Lovelace",
        "ada",
        "ada_lovelace",
        "sk_live_abcd1234",
        "aBcDeFgHiJ",
        "api-server",
    ] {
        assert_eq!(shape(json!({key: 1})), "{[key: string]: number}", "{key}");
        assert_eq!(shape(json!({key: {"role": "x"}})), "{[key: string]: {role: string}}", "{key}");
    }
    assert_eq!(shape(json!({"alice": 3, "bob": 5, "admin": 1})), "{[key: string]: number}");
    assert_eq!(shape(json!([{"alice": 3}, {"bob": 5}])), "{[key: string]: number}[]");
    assert_eq!(shape(json!([{"alice": 3, "bob": 5}, {"alice": 1, "bob": 2}])), "{[key: string]: number}[]");
    assert_eq!(
        shape(json!({"total": 2, "alice": {"age": 3}, "bob": {"age": 4}})),
        "{total: number, [key: string]: any}"
    );
    assert_eq!(
        shape(json!({"id": 1, "name": "x", "ada@example.com": true})),
        "{id: number, name: string, [key: string]: any}"
    );
}

#[test]
fn field_names_stay_even_when_unusual() {
    assert_eq!(
        shape(json!({"id": 1, "humidex": 2.5, "name": "x"})),
        "{id: number, humidex: number, name: string}"
    );
    assert_eq!(shape(json!({"widgetCount": 1})), "{widgetCount: number}");
    assert_eq!(
        shape(json!({"widgets": [{"flavour": "x", "ripe": true}]})),
        "{widgets: {flavour: string, ripe: boolean}[]}"
    );
}

#[test]
fn a_large_result_is_sampled() {
    let rows = |count| vec![r#"{"id":1,"name":"some name or other"}"#; count].join(",");
    let whole = format!(r#"{{"items":[{}],"total":1}}"#, rows(10_000));
    assert_eq!(Shape::from_json(&whole).to_string(), "{items: {id: number, name: string}[], total: number}");
    let past_the_bound = format!(r#"{{"items":[{}],"total":1}}"#, rows(250_000));
    assert_eq!(
        Shape::from_json(&past_the_bound).to_string(),
        "{items: {id: number, name: string}[], [key: string]: any}"
    );
    assert_eq!(Shape::from_json(&format!("[{}]", rows(1_000))).to_string(), "{id: number, name: string}[]");
}

#[test]
fn a_store_widens_what_it_knows_and_shares_nothing() {
    let (tool, shapes) = (tool(json!({})), Shapes::default());
    shapes.record_result(&tool, &Payload::Json(r#"{"id":1}"#.into()));
    shapes.record_result(&tool, &Payload::Json(r#"{"id":2,"next":"x"}"#.into()));
    assert_eq!(shapes.get(&tool).unwrap().to_string(), "{id: number, next?: string}");
    assert!(Shapes::default().get(&tool).is_none());
}

#[test]
fn a_full_store_evicts_the_least_recently_called_tool() {
    let definitions: Vec<Value> = (0..1_100).map(|n| json!({"name": n.to_string()})).collect();
    let (server, shapes) = (Server::new("s", "", &definitions), Shapes::default());
    for tool in server.tools() {
        shapes.record_result(tool, &Payload::Text(String::new()));
        shapes.record_result(&server.tools()[0], &Payload::Text(String::new()));
    }
    let known = |at: usize| shapes.get(&server.tools()[at]).is_some();
    assert!(known(0) && !known(1) && known(1_099));
}
