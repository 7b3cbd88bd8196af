//! Rewrites a schema of any draft as a finite tree without references or backtracking patterns, so that the
//! cost of validation is known in advance. The result accepts everything that the original does.

use std::ptr;

use serde_json::{Map, Value, json};

use crate::schema::{Document, elements, item_schemas, members, reference};

const MAX_NODES: usize = 4_000;
const MAX_DEPTH: usize = 24;
/// How many times a recursive type is unrolled.
const MAX_REENTRIES: usize = 3;
const MAX_PATTERNS: usize = 32;
const MAX_PATTERN_COST: usize = 4_000;

/// Keywords that hold no subschema and mean the same in every draft.
const COPIED: &[&str] = &[
    "type",
    "enum",
    "const",
    "minimum",
    "maximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "uniqueItems",
    "minProperties",
    "maxProperties",
    "dependentRequired",
];

pub struct SimplifiedSchema {
    pub schema: Value,
    /// An upper bound on the steps per byte of a value.
    pub cost: usize,
    /// Whether it has alternatives, whose errors are expensive to collect.
    pub branches: bool,
}

/// Returns `None` if the schema is malformed or has an unresolvable reference.
pub fn simplify_schema(schema: &Value) -> Option<SimplifiedSchema> {
    let document = Document::new(schema);
    let mut simplifier = SchemaSimplifier {
        document,
        nodes: 0,
        patterns: 0,
        dropped_rules: 0,
        branches: false,
        ancestors: Vec::new(),
    };
    let (schema, cost) = simplifier.simplify(schema)?;
    Some(SimplifiedSchema { schema, cost, branches: simplifier.branches })
}

struct SchemaSimplifier<'a> {
    document: Document<'a>,
    nodes: usize,
    patterns: usize,
    /// The number of dropped rules. Under `not`, `if` or `oneOf`, dropping a rule could make the whole schema
    /// stricter.
    dropped_rules: usize,
    branches: bool,
    ancestors: Vec<&'a Value>,
}

/// One schema being rewritten.
#[derive(Default)]
struct Node {
    keywords: Map<String, Value>,
    all: Vec<Value>,
    /// The summed cost of the rules on the value itself.
    own_cost: usize,
    /// The maximum cost of a property or element, because each byte belongs to only one.
    max_child_cost: usize,
}

impl Node {
    fn set(&mut self, keyword: &str, value: impl Into<Value>) {
        self.keywords.insert(keyword.into(), value.into());
    }
}

impl<'a> SchemaSimplifier<'a> {
    fn simplify(&mut self, schema: &'a Value) -> Option<(Value, usize)> {
        let Value::Object(keywords) = schema else { return schema.is_boolean().then(|| (schema.clone(), 1)) };
        let reentries = self.ancestors.iter().filter(|ancestors| ptr::eq(**ancestors, schema)).count();
        if self.nodes >= MAX_NODES || self.ancestors.len() >= MAX_DEPTH || reentries > MAX_REENTRIES {
            self.dropped_rules += 1;
            return Some((true.into(), 1));
        }
        // A reference copies its target, so every copied part counts toward the limit.
        let copied = COPIED.iter().chain(&["required"]).filter_map(|keyword| keywords.get(*keyword));
        let weight = copied.map(estimate_size).sum::<usize>() / 16;
        self.nodes += 1 + weight;
        self.ancestors.push(schema);
        let mut node = Node { own_cost: 1 + weight, ..Node::default() };
        self.copy_scalar_rules(schema, &mut node);
        self.copy_properties(schema, &mut node)?;
        self.copy_items(schema, &mut node)?;
        self.copy_combinators(schema, &mut node)?;
        self.copy_conditions(schema, &mut node)?;
        self.ancestors.pop();
        if !node.all.is_empty() {
            node.keywords.insert("allOf".into(), node.all.into());
        }
        let mut simplified = Value::Object(node.keywords);
        // Generated schemas often give a null default to a type that excludes it.
        let has_null_default = schema.get("default").is_some_and(Value::is_null);
        self.dropped_rules += usize::from(has_null_default);
        if schema["nullable"] == true || has_null_default {
            self.branches = true;
            simplified = json!({"anyOf": [simplified, {"type": "null"}]});
        }
        Some((simplified, node.own_cost.saturating_add(node.max_child_cost)))
    }

    fn simplify_in_place(&mut self, schema: &'a Value, node: &mut Node) -> Option<Value> {
        let (simplified, cost) = self.simplify(schema)?;
        node.own_cost = node.own_cost.saturating_add(cost);
        self.nodes += 1;
        Some(simplified)
    }

    fn simplify_child(&mut self, schema: &'a Value, node: &mut Node) -> Option<Value> {
        let (simplified, cost) = self.simplify(schema)?;
        node.max_child_cost = node.max_child_cost.max(cost);
        self.nodes += 1;
        Some(simplified)
    }

    /// Simplifies a subschema that must stay exact. The inner value is `None` if a rule was dropped.
    fn simplify_exactly(&mut self, schema: &'a Value, node: &mut Node) -> Option<Option<Value>> {
        let before = self.dropped_rules;
        let simplified = self.simplify_in_place(schema, node)?;
        Some((self.dropped_rules == before).then_some(simplified))
    }

    fn copy_scalar_rules(&mut self, schema: &'a Value, node: &mut Node) {
        for (keyword, value) in COPIED.iter().filter_map(|keyword| Some((keyword, schema.get(keyword)?))) {
            node.set(keyword, value.clone());
        }
        for (exclusive, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
            // Draft 4 has a flag beside the bound.
            let limit = if schema[exclusive] == true { &schema[bound] } else { &schema[exclusive] };
            if limit.is_number() {
                node.set(exclusive, limit.clone());
            }
        }
        if let Some(pattern) =
            schema["pattern"].as_str().filter(|pattern| self.try_add_pattern(pattern, node))
        {
            node.set("pattern", pattern);
        }
        let unchecked = ["format", "unevaluatedProperties", "unevaluatedItems", "minContains", "maxContains"];
        self.dropped_rules += unchecked.iter().filter(|keyword| schema.get(keyword).is_some()).count();
    }

    fn try_add_pattern(&mut self, pattern: &str, node: &mut Node) -> bool {
        let cost =
            pattern_cost(pattern).filter(|cost| *cost <= MAX_PATTERN_COST && self.patterns < MAX_PATTERNS);
        node.own_cost = node.own_cost.saturating_add(cost.unwrap_or(0));
        self.patterns += usize::from(cost.is_some());
        self.dropped_rules += usize::from(cost.is_none());
        cost.is_some()
    }

    fn copy_properties(&mut self, schema: &'a Value, node: &mut Node) -> Option<()> {
        let mut properties = Map::new();
        for (name, property) in members(&schema["properties"]) {
            properties.insert(name.clone(), self.simplify_child(property, node)?);
        }
        let (mut patterns, mut all_patterns) = (Map::new(), true);
        for (pattern, property) in members(&schema["patternProperties"]) {
            if self.try_add_pattern(pattern, node) {
                patterns.insert(pattern.clone(), self.simplify_in_place(property, node)?);
            } else {
                all_patterns = false;
            }
        }
        if let Some(others) = schema.get("additionalProperties").filter(|_| all_patterns) {
            let others = self.simplify_child(others, node)?;
            node.set("additionalProperties", others);
        }
        if let Some(names) = schema.get("propertyNames") {
            let names = self.simplify_child(names, node)?;
            node.set("propertyNames", names);
        }
        for (keyword, schemas) in [("properties", properties), ("patternProperties", patterns)] {
            if !schemas.is_empty() {
                node.set(keyword, schemas);
            }
        }
        let defaulted = |name: &&str| self.document.keyword(&schema["properties"][name], "default").is_some();
        let (waived, mut required): (Vec<_>, Vec<_>) =
            elements(&schema["required"]).iter().filter_map(Value::as_str).partition(defaulted);
        self.dropped_rules += waived.len();
        required.sort_unstable();
        required.dedup();
        if !required.is_empty() {
            node.set("required", required);
        }
        Some(())
    }

    fn copy_items(&mut self, schema: &'a Value, node: &mut Node) -> Option<()> {
        let (first, rest) = item_schemas(schema);
        if !first.is_empty() {
            let first: Vec<_> =
                first.iter().map(|item| self.simplify_child(item, node)).collect::<Option<_>>()?;
            node.set("prefixItems", first);
        }
        if let Some(rest) = rest {
            let rest = self.simplify_child(rest, node)?;
            node.set("items", rest);
        }
        if let Some(contains) = schema.get("contains").filter(|_| schema["minContains"] != 0) {
            let contains = self.simplify_in_place(contains, node)?;
            node.set("contains", contains);
        }
        Some(())
    }

    fn copy_combinators(&mut self, schema: &'a Value, node: &mut Node) -> Option<()> {
        let target = match reference(schema) {
            Some(label) => Some(self.document.resolve_reference(label)?),
            None => None,
        };
        for part in target.into_iter().chain(elements(&schema["allOf"])) {
            let part = self.simplify_in_place(part, node)?;
            node.all.push(part);
        }
        for keyword in ["anyOf", "oneOf"].into_iter().filter(|keyword| schema.get(keyword).is_some()) {
            let before = self.dropped_rules;
            let options =
                elements(&schema[keyword]).iter().map(|option| self.simplify_in_place(option, node));
            let options: Vec<_> = options.collect::<Option<_>>()?;
            node.all.push(json!({(if self.dropped_rules == before { keyword } else { "anyOf" }): options}));
            self.branches = true;
        }
        Some(())
    }

    fn copy_conditions(&mut self, schema: &'a Value, node: &mut Node) -> Option<()> {
        for keyword in ["not", "if"] {
            if let Some(condition) = schema.get(keyword)
                && let Some(condition) = self.simplify_exactly(condition, node)?
            {
                node.set(keyword, condition);
            }
        }
        for keyword in ["then", "else"] {
            if let Some(outcome) = schema.get(keyword) {
                let outcome = self.simplify_in_place(outcome, node)?;
                node.set(keyword, outcome);
            }
        }
        for (name, dependent) in members(&schema["dependentSchemas"]).chain(members(&schema["dependencies"]))
        {
            let rule = if dependent.is_array() {
                self.nodes += estimate_size(dependent);
                node.own_cost = node.own_cost.saturating_add(estimate_size(dependent));
                json!({"dependentRequired": {name: dependent}})
            } else {
                json!({"dependentSchemas": {name: self.simplify_in_place(dependent, node)?}})
            };
            node.all.push(rule);
        }
        Some(())
    }
}

/// Estimates the memory of a copy of `value`, in units of one small value.
fn estimate_size(value: &Value) -> usize {
    let inner = elements(value).iter().chain(members(value).map(|(_, member)| member));
    1 + value.as_str().map_or(0, |text| text.len() / 64) + inner.map(estimate_size).sum::<usize>()
}

/// Returns an upper bound on the states of a pattern's automaton, or `None` if it needs backtracking.
fn pattern_cost(pattern: &str) -> Option<usize> {
    let looks_around = ["(?=", "(?!", "(?<=", "(?<!", "\\k<"].iter().any(|mark| pattern.contains(mark));
    let refers_back = pattern.as_bytes().windows(2).any(|pair| matches!(pair, [b'\\', b'1'..=b'9']));
    if looks_around || refers_back {
        return None;
    }
    let repeats = pattern.match_indices('{').map(|(index, _)| {
        let bounds = pattern[index + 1..].split(['}', '{']).next().unwrap_or_default();
        (index, bounds.split(',').filter_map(|bound| bound.parse::<usize>().ok()).max().unwrap_or(1).max(1))
    });
    Some(repeats.fold(pattern.len(), |cost, (index, count)| {
        if pattern[..index].ends_with([')', '}']) {
            cost.saturating_mul(count)
        } else {
            cost.saturating_add(count)
        }
    }))
}
