use onemcp_catalog::{Catalog, Server, Shapes};
use onemcp_protocol::step::Payload;
use serde_json::{Value, json};

use crate::server;

fn catalog() -> Catalog {
    let tool = |name: &str, description: &str, parameter: &str| {
        let schema =
            json!({"type": "object", "properties": {parameter: {"type": "string"}}, "required": [parameter]});
        json!({"name": name, "description": description, "inputSchema": schema})
    };
    let forge = [
        tool("get_repository", "Gets one repository.", "id"),
        tool("list_repositories", "Lists repositories.", "owner"),
        tool("delete_repository", "Deletes a repository. It cannot be restored.", "id"),
        tool("create_pull_request", "Proposes a change.", "branch"),
    ];
    let shop = [
        tool("refundOrder", "Returns a customer's money.", "orderId"),
        tool("track", "Where a parcel is.", "barcode"),
    ];
    Catalog::new(vec![Server::new("forge", "Code hosting.", &forge), Server::new("shop", "", &shop)])
}

fn reply(catalog: &Catalog, query: &str) -> String {
    catalog.render(query, None, |_| true, &Shapes::default(), |_| false)
}

#[test]
fn inflections_styles_abbreviations_and_typos_are_tolerated() {
    let catalog = catalog();
    for (query, name) in [
        ("refunding orders", "refundOrder"),
        ("refund_order", "refundOrder"),
        ("shop.track", "track"),
        ("new PR", "create_pull_request"),
        ("pullrequest", "create_pull_request"),
        ("remove repo", "delete_repository"),
        ("repos", "list_repositories"),
        ("delte repositroy", "delete_repository"),
        ("parcel", "track"),
        ("barcode", "track"),
    ] {
        assert_eq!(catalog.search(query, 1, |_| true)[0].name(), name, "{query}");
    }
}

#[test]
fn an_exact_name_comes_first_without_hiding_its_peers() {
    let catalog = Catalog::new(vec![server("a", &["jira_create_issue"]), server("b", &["create_issue"])]);
    let found = |query| format!("{:?}", catalog.search(query, 5, |_| true));
    assert_eq!(found("create issue"), "[b.create_issue, a.jira_create_issue]");
    assert_eq!(found("b.createIssue"), "[b.create_issue]");
}

#[test]
fn a_tool_that_is_not_permitted_is_never_shown() {
    for query in ["delete repository", "forge", "", "zzz"] {
        let text = catalog().render(
            query,
            None,
            |tool| tool.name().starts_with("get"),
            &Shapes::default(),
            |_| false,
        );
        assert!(
            text.contains("forge") && !text.contains("deleteRepository") && !text.contains("shop"),
            "{text}"
        );
    }
}

#[test]
fn a_hit_has_its_signature_and_learned_result() {
    let (catalog, shapes) = (catalog(), Shapes::default());
    shapes.record_result(
        catalog.server("shop").unwrap().resolve("track", |_| true).unwrap(),
        &Payload::Json(r#"{"city":"Oslo"}"#.into()),
    );
    let text = catalog.render("parcel", None, |_| true, &shapes, |_| false);
    assert_eq!(text, "// Where a parcel is.\nshop.track({barcode: string}): Promise<{city: string}>");
}

#[test]
fn a_servers_name_lists_its_tools() {
    let text = reply(&catalog(), "Shop");
    assert!(
        text.ends_with("\nrefundOrder: Returns a customer's money.\ntrack: Where a parcel is."),
        "{text}"
    );

    let many: Vec<Value> = (0..2_000).map(|n| json!({"name": format!("tool_{n}")})).collect();
    let text = reply(&Catalog::new(vec![Server::new("big", "", &many)]), "big");
    assert!(text.len() < 3_000 && text.ends_with(" more"), "{text}");
}

#[test]
fn no_hit_and_no_query_say_what_to_try() {
    assert!(reply(&catalog(), "xylophone").starts_with("No tool matches \"xylophone\". Search for"));
    assert!(reply(&catalog(), " * ").ends_with("forge (Code hosting.), shop"));
    assert!(reply(&Catalog::default(), "x").contains("1mcp mcp add"));
}
