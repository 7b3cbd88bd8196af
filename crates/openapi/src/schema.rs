//! Converts the document's schemas to one self-contained JSON Schema for each tool.

use serde_json::{Map, Value, json};

use crate::document::{Document, list_elements, list_members};

/// Once a tool's schema has this many subschemas, each further referenced one accepts any value.
const MAX_ARGUMENT_SCHEMAS: usize = 1000;
const MAX_RESULT_SCHEMAS: usize = 150;

/// The keywords that are copied as they are. The others do not affect a type.
const TYPE_KEYWORDS: [&str; 3] = ["type", "enum", "const"];
const ARGUMENT_KEYWORDS: [&str; 10] = [
    "description",
    "default",
    "format",
    "pattern",
    "minimum",
    "maximum",
    "minItems",
    "maxItems",
    "minLength",
    "maxLength",
];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Direction {
    Arguments,
    Result,
}

pub(crate) struct SchemaConverter<'a> {
    document: &'a Document,
    direction: Direction,
    /// The referenced schemas and their names in `$defs`, in the order of their first use.
    definitions: Vec<(&'a Value, String)>,
    schema_count: usize,
}

impl<'a> SchemaConverter<'a> {
    pub fn new(document: &'a Document, direction: Direction) -> Self {
        Self { document, direction, definitions: Vec::new(), schema_count: 0 }
    }

    /// Adds `$defs` to `root`, with the schemas that the converted ones refer to, nearest first.
    pub fn finish(mut self, mut root: Value) -> Value {
        let max_count =
            if self.direction == Direction::Arguments { MAX_ARGUMENT_SCHEMAS } else { MAX_RESULT_SCHEMAS };
        let mut definitions = Map::new();
        while let Some((target, name)) = self.definitions.get(definitions.len()).cloned() {
            definitions
                .insert(name, if self.schema_count < max_count { self.convert(target) } else { json!({}) });
        }
        if !definitions.is_empty() {
            root["$defs"] = definitions.into();
        }
        root
    }

    pub fn convert(&mut self, schema: &'a Value) -> Value {
        self.schema_count += 1;
        let is_argument = self.direction == Direction::Arguments;
        if is_argument && is_binary(schema) {
            return create_binary_schema(schema);
        }
        let mut output = Map::new();
        for (keyword, value) in list_members(schema) {
            let converted = match keyword.as_str() {
                "$ref" => match self.define(value.as_str().unwrap_or_default()) {
                    Some(name) => format!("#/$defs/{name}").into(),
                    None => continue,
                },
                "properties" => {
                    let mut properties = Map::new();
                    for (name, property) in list_members(value) {
                        // An object that was read may be sent back with its read-only properties.
                        if is_argument || !self.is_one_way(property) {
                            properties.insert(name.clone(), self.convert(property));
                        }
                    }
                    properties.into()
                }
                "required" if value.is_array() => {
                    let is_sent = |name: &&Value| {
                        name.as_str().is_some_and(|name| !self.is_one_way(&schema["properties"][name]))
                    };
                    list_elements(value).iter().filter(is_sent).cloned().collect()
                }
                "additionalProperties" if value.is_boolean() => value.clone(),
                "items" | "additionalProperties" => self.convert(value),
                "allOf" | "anyOf" | "oneOf" | "prefixItems" => {
                    list_elements(value).iter().map(|part| self.convert(part)).collect()
                }
                other
                    if TYPE_KEYWORDS.contains(&other)
                        || (is_argument && ARGUMENT_KEYWORDS.contains(&other)) =>
                {
                    value.clone()
                }
                _ => continue,
            };
            // The alternatives of real documents overlap, and a discriminator tells them apart.
            output.insert(if keyword == "oneOf" { "anyOf".into() } else { keyword.clone() }, converted);
        }
        if schema["nullable"] == true { allow_null(output) } else { output.into() }
    }

    /// Returns the name of the target of `reference`, or `None` if the document does not contain it.
    fn define(&mut self, reference: &str) -> Option<String> {
        let target = self.document.find_target(reference).ok()?;
        if let Some((_, name)) = self.definitions.iter().find(|(other, _)| std::ptr::eq(*other, target)) {
            return Some(name.clone());
        }
        let mut name = reference.rsplit('/').next()?.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        if self.definitions.iter().any(|(_, other)| *other == name) {
            name = format!("{name}_{}", self.definitions.len());
        }
        self.definitions.push((target, name.clone()));
        Some(name)
    }

    /// Returns true if `property` appears only in the other direction.
    fn is_one_way(&self, property: &Value) -> bool {
        let keyword = if self.direction == Direction::Arguments { "readOnly" } else { "writeOnly" };
        property[keyword] == true
            || self.document.resolve(property).is_ok_and(|target| target[keyword] == true)
    }
}

/// Returns true if `schema` describes raw bytes, in the notation of either version.
pub(crate) fn is_binary(schema: &Value) -> bool {
    schema["format"] == "binary"
        || (schema["contentMediaType"].is_string() && schema.get("contentEncoding").is_none())
}

pub(crate) fn create_binary_schema(schema: &Value) -> Value {
    let description = schema["description"].as_str().unwrap_or("A file's content.");
    json!({"x-onemcp-type": "upload", "description": description})
}

fn allow_null(mut schema: Map<String, Value>) -> Value {
    let is_simple = !["$ref", "allOf", "anyOf", "enum", "const"].iter().any(|key| schema.contains_key(*key));
    match schema.get_mut("type") {
        Some(kind @ Value::String(_)) if is_simple => {
            *kind = json!([kind.take(), "null"]);
            schema.into()
        }
        _ => {
            let description = schema.shift_remove("description");
            let mut union = json!({"anyOf": [Value::Object(schema), {"type": "null"}]});
            description.into_iter().for_each(|description| union["description"] = description);
            union
        }
    }
}
