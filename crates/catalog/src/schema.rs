//! Resolves `$ref` within one schema. External references are never fetched.

use std::cell::OnceCell;
use std::collections::HashMap;

use percent_encoding::percent_decode_str;
use serde_json::Value;

/// A whole JSON Schema, which references point into.
pub struct Document<'a> {
    root: &'a Value,
    /// Subschemas by `$id`, or by `#` and their anchor.
    anchors: OnceCell<HashMap<String, &'a Value>>,
}

impl<'a> Document<'a> {
    pub fn new(root: &'a Value) -> Self {
        Self { root, anchors: OnceCell::new() }
    }

    pub fn resolve_reference(&self, reference: &str) -> Option<&'a Value> {
        let (base, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let fragment = percent_decode_str(fragment).decode_utf8().ok()?;
        let anchors = |label: &str| self.anchors.get_or_init(|| index_anchors(self.root)).get(label).copied();
        match (base, fragment.is_empty() || fragment.starts_with('/')) {
            ("", true) => self.root.pointer(&fragment),
            (_, true) => anchors(base)?.pointer(&fragment),
            (_, false) => anchors(&format!("#{fragment}")),
        }
    }

    /// Returns a keyword of `schema` or of the schema that it references.
    pub fn keyword(&self, schema: &'a Value, keyword: &str) -> Option<&'a Value> {
        let chain = std::iter::successors(Some(schema), |schema| self.resolve_reference(reference(schema)?));
        chain.take(8).find_map(|schema| schema.get(keyword))
    }
}

/// What `schema` refers to, as written.
pub fn reference(schema: &Value) -> Option<&str> {
    ["$ref", "$dynamicRef", "$recursiveRef"].into_iter().find_map(|keyword| schema.get(keyword)?.as_str())
}

/// The elements of `value`, if it is an array.
pub fn elements(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The members of `value`, if it is an object.
pub fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// Returns the schemas of an array's leading elements and of the rest, for any draft.
pub fn item_schemas(schema: &Value) -> (&[Value], Option<&Value>) {
    match schema.get("items") {
        Some(Value::Array(first)) => (first, schema.get("additionalItems")),
        rest => (elements(&schema["prefixItems"]), rest),
    }
}

fn index_anchors(root: &Value) -> HashMap<String, &Value> {
    let (mut anchors, mut pending) = (HashMap::new(), vec![root]);
    while let Some(value) = pending.pop() {
        if let Some(id) = value["$id"].as_str() {
            anchors.insert(id.to_owned(), value);
        }
        if let Some(anchor) = value["$anchor"].as_str().or(value["$dynamicAnchor"].as_str()) {
            anchors.insert(format!("#{anchor}"), value);
        }
        pending.extend(elements(value).iter().chain(members(value).map(|(_, member)| member)));
    }
    anchors
}
