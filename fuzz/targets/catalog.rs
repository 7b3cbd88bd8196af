//! Any definition and result give a stub that parses and only declares, and depth agrees with a parser.
#![no_main]

use onemcp_catalog::{Catalog, Server, Shape, Shapes, json_depth_exceeds};
use oxc::allocator::Allocator;
use oxc::parser::Parser;
use oxc::span::SourceType;
use serde_json::Value;

fn measure_depth(value: &Value) -> u64 {
    match value {
        Value::Array(items) => 1 + items.iter().map(measure_depth).max().unwrap_or(0),
        Value::Object(members) => 1 + members.values().map(measure_depth).max().unwrap_or(0),
        _ => 0,
    }
}

fn check_stub(stub: &str) {
    assert!(stub.len() < 500_000);
    let allocator = Allocator::default();
    let parsed = Parser::new(&allocator, stub, SourceType::d_ts()).parse();
    assert!(parsed.diagnostics.is_empty(), "{:?} in\n{stub}", parsed.diagnostics);
    assert!(parsed.program.body.iter().all(|statement| statement.is_declaration()), "{stub}");
}

// The input is a tool's definition. Its `arguments` stand for those of a call, and all of it for a result.
libfuzzer_sys::fuzz_target!(|text: &str| {
    let shape = Shape::from_json(text);
    let Ok(definition) = serde_json::from_str::<Value>(text) else { return };
    let (plain, deepest) = (definition.to_string(), measure_depth(&definition));
    assert!(!json_depth_exceeds(&plain, deepest));
    assert!(deepest == 0 || json_depth_exceeds(text, deepest - 1));

    let server =
        Server::new(definition["server"].as_str().unwrap_or("s"), "", std::slice::from_ref(&definition));
    let Some(tool) = server.tools().first().cloned() else { return };
    assert_eq!(server.resolve(tool.name(), |_| true).unwrap().name(), tool.name());
    check_stub(&tool.stub(Some(&shape)));
    if let Err(error) = tool.check_arguments(&definition["arguments"].to_string()) {
        assert!(error.message.len() < 20_000);
    }
    let found = Catalog::new(vec![server]).render(tool.name(), None, |_| true, &Shapes::default(), |_| false);
    assert!(!found.contains('\u{1b}'), "{found:?}");
});
