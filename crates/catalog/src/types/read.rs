//! Converts JSON Schema to a type. Anything that TypeScript cannot express, or that is too large, becomes
//! `any`.

use std::collections::{HashMap, HashSet};
use std::ptr;

use serde_json::Value;

use super::{Field, NEVER, Named, Type, Types};
use crate::names::capitalize;
use crate::schema::{Document, elements, item_schemas, members, reference};
use crate::text::{literal, one_line, words};

const MAX_NODES: usize = 10_000;
const MAX_DEPTH: usize = 32;
const MAX_LITERALS: usize = 1_000;
const MAX_LITERAL_BYTES: usize = 200;
const MAX_NOTE: usize = 1_000;
/// The TypeScript compiler rejects an intersection of unions that expands to too many members.
const MAX_BREADTH: usize = 1_000;

impl Types {
    /// Converts an input schema. A required field with a default becomes optional.
    pub fn from_input_schema(schema: &Value) -> Self {
        let mut types = Reader::read(schema, schema, true);
        if schema["properties"].is_object()
            && schema.get("additionalProperties").is_none()
            && types.root.is_vague()
        {
            types.root = Type::Object { fields: Vec::new(), rest: None };
        }
        types
    }

    /// Converts the subschema `part` of the result schema `root`.
    pub fn from_output_schema(root: &Value, part: &Value) -> Self {
        Reader::read(root, part, false)
    }
}

struct Reader<'a> {
    document: Document<'a>,
    arguments: bool,
    nodes: usize,
    depth: usize,
    /// References being expanded with no object or array in between. TypeScript forbids such a cycle.
    expanding: Vec<&'a Value>,
    named: Vec<Named>,
    targets: Vec<&'a Value>,
    index_of: HashMap<*const Value, usize>,
}

impl<'a> Reader<'a> {
    fn read(root: &'a Value, part: &'a Value, arguments: bool) -> Types {
        let mut reader = Self {
            document: Document::new(root),
            arguments,
            nodes: 0,
            depth: 0,
            expanding: Vec::new(),
            named: Vec::new(),
            targets: Vec::new(),
            index_of: HashMap::new(),
        };
        let root = reader.expand(part);
        let mut next = 0;
        while let Some(&target) = reader.targets.get(next) {
            reader.named[next].body = reader.expand(target);
            next += 1;
        }
        Types { root, named: reader.named, arguments }
    }

    fn expand(&mut self, target: &'a Value) -> Type {
        if self.expanding.iter().any(|open| ptr::eq(*open, target)) {
            return Type::Any;
        }
        self.expanding.push(target);
        let expanded = self.read_type(target);
        self.expanding.pop();
        expanded
    }

    /// The type of a property or an element, where references may be named.
    fn read_child(&mut self, schema: &'a Value) -> Type {
        let outer = std::mem::take(&mut self.expanding);
        let child = self.read_type(schema);
        self.expanding = outer;
        child
    }

    fn read_type(&mut self, schema: &'a Value) -> Type {
        if *schema == Value::Bool(false) {
            return NEVER;
        }
        if !self.spend(1) || self.depth >= MAX_DEPTH {
            return Type::Any;
        }
        self.depth += 1;
        let mut parts = vec![self.read_own_keywords(schema), self.read_reference(schema)];
        let all = self.within_budget(&schema["allOf"]);
        parts.extend(all.iter().map(|part| self.read_type(part)));
        for keyword in ["anyOf", "oneOf"] {
            let options = self.within_budget(&schema[keyword]);
            if !options.is_empty() {
                parts.push(Type::union(options.iter().map(|option| self.read_type(option))));
            }
        }
        self.depth -= 1;
        let whole = intersection(parts);
        if schema["nullable"] == true { Type::union([whole, Type::Plain("null")]) } else { whole }
    }

    fn spend(&mut self, nodes: usize) -> bool {
        let fits = self.nodes + nodes <= MAX_NODES;
        self.nodes += if fits { nodes } else { 0 };
        fits
    }

    fn within_budget(&mut self, list: &'a Value) -> &'a [Value] {
        Some(elements(list)).filter(|list| self.spend(list.len())).unwrap_or_default()
    }

    fn read_reference(&mut self, schema: &'a Value) -> Type {
        let Some((label, target)) =
            reference(schema).and_then(|label| Some((label, self.document.resolve_reference(label)?)))
        else {
            return Type::Any;
        };
        let combined = ["allOf", "properties"].iter().any(|keyword| schema.get(keyword).is_some());
        if !self.expanding.is_empty() || (combined && !self.index_of.contains_key(&ptr::from_ref(target))) {
            return self.expand(target);
        }
        let index = *self.index_of.entry(ptr::from_ref(target)).or_insert(self.named.len());
        if index == self.named.len() {
            let last = words(label.rsplit('/').next().unwrap_or_default()).filter(|word| word.is_ascii());
            let name: String = last.take(6).map(capitalize).collect();
            let start = if name.starts_with(|c: char| c.is_ascii_uppercase()) { "" } else { "Type" };
            // No word holds an underscore, so the suffix makes the name unique.
            self.named.push(Named { name: format!("{start}{name:.40}_{index}"), body: Type::Any, uses: 0 });
            self.targets.push(target);
        }
        self.named[index].uses += 1;
        Type::Named(index)
    }

    /// Converts the schema's own keywords, excluding references and combinators.
    fn read_own_keywords(&mut self, schema: &'a Value) -> Type {
        match schema["x-onemcp-type"].as_str() {
            Some("bytes") => return Type::Plain("Uint8Array"),
            Some("upload") => return Type::union(["string", "Uint8Array", "Blob"].map(Type::Plain)),
            _ => {}
        }
        let values = schema.get("const").map_or(elements(&schema["enum"]), std::slice::from_ref);
        if (1..=MAX_LITERALS).contains(&values.len()) && self.spend(values.len() / 4) {
            return Type::union(values.iter().map(literal_type));
        }
        let has = |keywords: &[&str]| keywords.iter().any(|keyword| schema.get(keyword).is_some());
        let kinds: Vec<&str> = match &schema["type"] {
            Value::String(kind) => vec![kind],
            Value::Array(kinds) if (1..=7).contains(&kinds.len()) => {
                kinds.iter().filter_map(Value::as_str).collect()
            }
            _ if has(&["properties", "required", "additionalProperties", "patternProperties"]) => {
                vec!["object"]
            }
            _ if has(&["items", "prefixItems"]) => vec!["array"],
            _ => return Type::Any,
        };
        Type::union(kinds.into_iter().map(|kind| match kind {
            "string" => Type::Plain("string"),
            "number" | "integer" => Type::Plain("number"),
            "boolean" => Type::Plain("boolean"),
            "null" => Type::Plain("null"),
            "array" => self.read_array(schema),
            "object" => self.read_object(schema),
            _ => Type::Any,
        }))
    }

    fn read_array(&mut self, schema: &'a Value) -> Type {
        let (first, rest) = item_schemas(schema);
        if !self.spend(first.len()) {
            return Type::Array(Box::default());
        }
        let rest = rest.map_or(Type::Any, |rest| self.read_child(rest));
        if first.is_empty() {
            return Type::Array(Box::new(rest));
        }
        let length = first.len() as u64;
        let closed =
            rest == NEVER || schema["maxItems"].as_u64().is_some_and(|max_items| max_items <= length);
        Type::Tuple {
            elements: first.iter().map(|element| self.read_child(element)).collect(),
            required: schema["minItems"].as_u64().unwrap_or(0).min(length) as usize,
            rest: (!closed).then(|| Box::new(rest)),
        }
    }

    fn read_object(&mut self, schema: &'a Value) -> Type {
        let size = |keyword: &str| schema[keyword].as_object().map_or(0, serde_json::Map::len);
        if !self.spend(size("properties") + size("patternProperties") + elements(&schema["required"]).len()) {
            return Type::Object { fields: Vec::new(), rest: Some(Box::default()) };
        }
        let names = || elements(&schema["required"]).iter().filter_map(Value::as_str);
        let mut required: HashSet<&str> = names().collect();
        let mut fields = Vec::new();
        for (name, property) in members(&schema["properties"]) {
            let defaulted = self.arguments && self.document.keyword(property, "default").is_some();
            let optional = !required.remove(name.as_str()) || defaulted;
            fields.push(Field {
                name: name.clone(),
                value: self.read_child(property),
                optional,
                note: self.read_note(property),
            });
        }
        let declared = fields.len();
        for name in names().filter(|name| required.remove(name)) {
            // In an intersection, `any` would erase the type that another part gives the field.
            let value = if self.arguments { Type::Plain("unknown") } else { Type::Any };
            fields.push(Field { name: name.into(), value, optional: false, note: String::new() });
        }
        let others = members(&schema["patternProperties"])
            .map(|(_, other)| other)
            .chain(schema.get("additionalProperties"));
        let others: Vec<_> = others.map(|other| self.read_child(other)).collect();
        // An object with fields and no `additionalProperties` is closed, so that the compiler catches a
        // misspelled field.
        let rest = if others.is_empty() && declared == 0 { Type::Any } else { Type::union(others) };
        let rest = (rest != NEVER).then(|| Box::new(if fields.is_empty() { rest } else { Type::Any }));
        Type::Object { fields, rest }
    }

    /// Returns the description, followed by the constraints that the type cannot express.
    fn read_note(&self, property: &'a Value) -> String {
        let description = self.document.keyword(property, "description").and_then(Value::as_str);
        let mut note = one_line(description.unwrap_or_default(), MAX_NOTE);
        for keyword in
            ["format", "pattern", "minimum", "maximum", "minItems", "maxItems", "maxLength", "default"]
        {
            // Generators emit the bounds of the numeric type itself, which are not informative.
            let is_informative = |value: &&Value| {
                is_small(value) && !value.is_null() && value.as_f64().is_none_or(|n| n.abs() < 2e9)
            };
            if let Some(value) = property.get(keyword).filter(is_informative) {
                note += &format!("{}@{keyword} {}", if note.is_empty() { "" } else { " " }, literal(value));
            }
        }
        note
    }
}

fn is_small(value: &Value) -> bool {
    match value {
        Value::String(text) => text.len() <= MAX_LITERAL_BYTES,
        Value::Array(items) => {
            items.len() <= 8 && items.iter().all(|item| !item.is_array() && is_small(item))
        }
        Value::Object(_) => false,
        _ => true,
    }
}

fn literal_type(value: &Value) -> Type {
    match value {
        Value::Null => Type::Plain("null"),
        _ if is_small(value) => Type::Literal(literal(value)),
        Value::String(_) => Type::Plain("string"),
        Value::Array(_) => Type::Array(Box::default()),
        _ => Type::Object { fields: Vec::new(), rest: Some(Box::default()) },
    }
}

/// Intersects `parts`, merging plain objects into one.
fn intersection(mut parts: Vec<Type>) -> Type {
    parts.retain(|part| *part != Type::Any);
    if parts.iter().any(|part| !part.is_vague()) {
        parts.retain(|part| !part.is_vague());
    }
    let (mut kept, mut breadth) = (Vec::new(), 1_usize);
    for part in parts {
        // A named type has not been converted yet, and may be a union of any size.
        let own = if matches!(part, Type::Named(_)) { MAX_BREADTH.isqrt() } else { part.breadth() };
        match (kept.last_mut(), part) {
            (Some(Type::Object { fields, rest }), Type::Object { fields: more, rest: other }) => {
                merge_fields(fields, more);
                *rest = rest.take().and(other).filter(|_| !fields.is_empty()).map(|_| Box::default());
            }
            (Some(_), _) if breadth.saturating_mul(own) > MAX_BREADTH => {
                return Type::Any;
            }
            (_, part) => {
                breadth = breadth.saturating_mul(own);
                kept.push(part);
            }
        }
    }
    if kept.len() > 1 { Type::Intersection(kept) } else { kept.pop().unwrap_or_default() }
}

fn merge_fields(fields: &mut Vec<Field>, more: Vec<Field>) {
    for field in more {
        let Some(same) = fields.iter_mut().find(|same| same.name == field.name) else {
            fields.push(field);
            continue;
        };
        same.optional &= field.optional;
        if same.note.is_empty() {
            same.note = field.note;
        }
        if same.value != field.value {
            let both = [std::mem::take(&mut same.value), field.value];
            same.value =
                intersection(both.into_iter().filter(|value| *value != Type::Plain("unknown")).collect());
        }
    }
}
