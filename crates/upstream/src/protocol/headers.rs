//! The parts of a call that Streamable HTTP repeats in headers since 2026-07-28.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;
use serde_json::value::RawValue;

const ANNOTATION: &str = "x-mcp-header";

/// For each tool, the arguments to repeat in headers.
#[derive(Default)]
pub(crate) struct HeaderMappings(HashMap<String, Vec<HeaderMapping>>);

struct HeaderMapping {
    path: Vec<String>,
    header: HeaderName,
}

impl HeaderMappings {
    pub fn from_tools(tools: &[Value]) -> Self {
        let entry = |tool: &Value| {
            Some((
                tool["name"].as_str()?.into(),
                parse_mappings(tool).ok().filter(|found| !found.is_empty())?,
            ))
        };
        Self(tools.iter().filter_map(entry).collect())
    }

    /// Validates a tool's `x-mcp-header` annotations.
    pub fn check(tool: &Value) -> Result<(), &'static str> {
        parse_mappings(tool).map(drop)
    }

    pub fn headers(&self, tool: &str, arguments: &str) -> HeaderMap {
        let mut headers = HeaderMap::new();
        headers.insert("mcp-name", encode(tool));
        for HeaderMapping { path, header } in self.0.get(tool).into_iter().flatten() {
            let value = path.iter().try_fold(arguments, |object, key| {
                serde_json::from_str::<HashMap<String, &RawValue>>(object)
                    .ok()?
                    .remove(key)
                    .map(RawValue::get)
            });
            let text = value.and_then(|value| match value.as_bytes().first()? {
                b'"' => serde_json::from_str(value).ok(),
                b'n' | b'{' | b'[' => None,
                _ => Some(value.to_owned()),
            });
            headers.extend(text.map(|text| (header.clone(), encode(&text))));
        }
        headers
    }
}

pub(super) fn encode(text: &str) -> HeaderValue {
    let plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && text.trim() == text
        && !(text.starts_with("=?base64?") && text.ends_with("?="));
    let text = if plain { text.into() } else { format!("=?base64?{}?=", BASE64_STANDARD.encode(text)) };
    HeaderValue::try_from(text).expect("printable ASCII")
}

fn parse_mappings(tool: &Value) -> Result<Vec<HeaderMapping>, &'static str> {
    let mut found = Vec::new();
    collect_mappings(&tool["inputSchema"], Some(&[]), &mut found)?;
    Ok(found)
}

/// Collects annotations. `path` is `None` below any keyword other than `properties`.
fn collect_mappings(
    schema: &Value,
    path: Option<&[String]>,
    found: &mut Vec<HeaderMapping>,
) -> Result<(), &'static str> {
    if let Value::Array(schemas) = schema {
        return schemas.iter().try_for_each(|schema| collect_mappings(schema, None, found));
    }
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        match keyword.as_str() {
            ANNOTATION => {
                let path = path.filter(|path| !path.is_empty()).ok_or("it is not on a plain property")?;
                let name = value.as_str().filter(|name| !name.is_empty());
                let header = name.and_then(|name| HeaderName::try_from(format!("mcp-param-{name}")).ok());
                let header = header.ok_or("it is not a header name")?;
                if !is_primitive(&schema["type"]) {
                    return Err("its property is not a string, an integer or a boolean");
                }
                if found.len() == 256 || found.iter().any(|other| other.header == header) {
                    return Err("it is repeated, or one of too many");
                }
                found.push(HeaderMapping { path: path.to_vec(), header });
            }
            "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions" => {
                for (name, schema) in value.as_object().into_iter().flatten() {
                    let path = path
                        .filter(|_| keyword == "properties")
                        .map(|path| [path, std::slice::from_ref(name)].concat());
                    collect_mappings(schema, path.as_deref(), found)?;
                }
            }
            "const" | "default" | "enum" | "examples" => {}
            _ => collect_mappings(value, None, found)?,
        }
    }
    Ok(())
}

fn is_primitive(kind: &Value) -> bool {
    match kind {
        Value::Array(kinds) => {
            kinds.iter().any(is_primitive) && kinds.iter().all(|kind| kind == "null" || is_primitive(kind))
        }
        _ => matches!(kind.as_str(), Some("string" | "integer" | "boolean")),
    }
}
