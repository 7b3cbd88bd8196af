//! Parses a document, and resolves the references within it.

use percent_encoding::percent_decode_str;
use serde_json::Value;

const MAX_REFERENCE_CHAIN: usize = 16;
const MAX_YAML_NODES: usize = 8_000_000;

pub(crate) struct Document(pub Value);

impl Document {
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let (text, _, _) = encoding_rs::UTF_8.decode(bytes);
        let root: Value = match text.trim_start().chars().next() {
            Some('{') => {
                serde_json::from_str(&text).map_err(|error| format!("is not valid JSON: {error}"))?
            }
            Some('<') => return Err("is an HTML page. Give the address of the JSON or YAML file".into()),
            _ => parse_yaml(&text).map_err(|error| format!("is not valid YAML: {error}"))?,
        };
        match root["openapi"].to_string().trim_matches('"') {
            version if version.starts_with('3') => Ok(Self(root)),
            _ if root.get("swagger").is_some() => Err("is Swagger 2.0. Convert it to OpenAPI 3".into()),
            _ => Err("has no \"openapi\" member with a 3.x version".into()),
        }
    }

    pub fn find_target(&self, reference: &str) -> Result<&Value, String> {
        let pointer = reference
            .strip_prefix('#')
            .ok_or_else(|| format!("it refers to another document, {reference:?}, which is not fetched"))?;
        self.0
            .pointer(&percent_decode_str(pointer).decode_utf8_lossy())
            .ok_or_else(|| format!("it refers to {reference:?}, which does not exist"))
    }

    /// Follows `$ref` until it reaches a value that has none.
    pub fn resolve<'a>(&'a self, mut value: &'a Value) -> Result<&'a Value, String> {
        for _ in 0..MAX_REFERENCE_CHAIN {
            let Some(reference) = value["$ref"].as_str() else { return Ok(value) };
            value = self.find_target(reference)?;
        }
        Err("its references form a cycle".into())
    }
}

fn parse_yaml(text: &str) -> Result<Value, serde_saphyr::Error> {
    let options = serde_saphyr::options! {
        // OpenAPI requires YAML 1.2, in which `on` and `no` are strings.
        strict_booleans: true,
        with_snippet: false,
        budget: serde_saphyr::budget! { max_nodes: MAX_YAML_NODES, max_events: 2 * MAX_YAML_NODES },
    };
    serde_saphyr::from_str_with_options(text, options)
}

pub(crate) fn list_members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

pub(crate) fn list_elements(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
