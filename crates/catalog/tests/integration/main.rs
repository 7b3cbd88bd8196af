//! The catalog, through its public API.

mod arguments;
mod hostile;
mod names;
mod relevance;
mod search;
mod shapes;
mod stubs;

use std::sync::Arc;

use onemcp_catalog::{Server, Tool};
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

/// A server whose tools have only names.
fn server(name: &str, tools: &[&str]) -> Arc<Server> {
    let tools: Vec<Value> = tools
        .iter()
        .map(|name| json!({"name": name, "inputSchema": {"type": "object", "properties": {}}}))
        .collect();
    Server::new(name, "", &tools)
}

/// The tool `s.t`, with these members in its definition.
fn tool(mut definition: Value) -> Arc<Tool> {
    definition["name"] = "t".into();
    Arc::clone(&Server::new("s", "", &[definition]).tools()[0])
}

fn tool_with_schema(schema: Value) -> Arc<Tool> {
    tool(json!({"inputSchema": schema}))
}

fn seeded_config() -> Config {
    Config { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
