//! Reads one operation as a tool's definition, and as what its requests need.

use std::collections::BTreeMap;

use http::Method;
use serde_json::{Map, Value, json};

use crate::body::{BodyEncoder, BodyFormat};
use crate::document::{Document, list_elements, list_members};
use crate::parameter::{Location, Parameter};
use crate::response::is_text;
use crate::schema::{Direction, SchemaConverter, create_binary_schema};

pub(crate) const BODY_ARGUMENT: &str = "body";
/// The specification ignores the first three as parameters. The others belong to the connection.
const RESERVED_HEADERS: [&str; 8] = [
    "accept",
    "content-type",
    "authorization",
    "cookie",
    "host",
    "content-length",
    "transfer-encoding",
    "connection",
];

pub(crate) struct Operation {
    pub method: Method,
    /// With `{name}` for each path parameter.
    pub path: String,
    /// Each with the name of its argument.
    pub parameters: Vec<(String, Parameter)>,
    pub body: Option<BodyEncoder>,
    /// The value of the `Accept` header.
    pub accept: Option<String>,
}

/// Where an operation is in its document.
pub(crate) struct OperationSource<'a> {
    pub document: &'a Document,
    pub method: Method,
    pub path: &'a str,
    pub path_item: &'a Value,
    pub definition: &'a Value,
}

/// The input schema that is being built.
struct Arguments<'a> {
    converter: SchemaConverter<'a>,
    properties: Map<String, Value>,
    required: Vec<String>,
}

impl Arguments<'_> {
    /// `definition` is a Parameter Object or a Request Body Object.
    fn add(&mut self, name: &str, mut schema: Value, definition: &Value) {
        if definition["description"].is_string() {
            schema["description"] = definition["description"].clone();
        }
        if definition["required"] == true || definition["in"] == "path" {
            self.required.push(name.into());
        }
        self.properties.insert(name.into(), schema);
    }
}

impl<'a> OperationSource<'a> {
    /// Returns the operation and its tool, or the reason why it is unsupported. A parameter for one of the entry's
    /// `headers` is left out.
    pub fn read(&self, name: &str, headers: &BTreeMap<String, String>) -> Result<(Operation, Value), String> {
        let converter = SchemaConverter::new(self.document, Direction::Arguments);
        let mut arguments = Arguments { converter, properties: Map::new(), required: Vec::new() };
        let parameters = self.read_parameters(headers, &mut arguments)?;
        let body = self.read_body(&mut arguments)?;
        let Arguments { converter, properties, required } = arguments;
        let is_read_only = matches!(self.method, Method::GET | Method::HEAD);
        let mut tool = json!({
            "name": name,
            "description": self.describe(),
            "annotations": {"readOnlyHint": is_read_only, "destructiveHint": !is_read_only},
        });
        let mut input = json!({"type": "object", "required": required});
        input["properties"] = properties.into();
        tool["inputSchema"] = converter.finish(input);
        let response = self.find_response();
        if let Some((media_type, content)) = response {
            tool["outputSchema"] = self.convert_result(media_type, content);
        }
        let accept = response.map(|(media_type, _)| format!("{media_type}, */*;q=0.1"));
        Ok((
            Operation { method: self.method.clone(), path: self.path.into(), parameters, body, accept },
            tool,
        ))
    }

    fn describe(&self) -> String {
        let texts = ["summary", "description"].into_iter().filter_map(|key| self.definition[key].as_str());
        let mut parts: Vec<_> =
            texts.map(str::trim).filter(|text| !text.is_empty()).map(String::from).collect();
        if let Some(summary) = parts.first_mut().filter(|summary| summary.ends_with(char::is_alphanumeric)) {
            summary.push('.');
        }
        parts.push(format!("{} {}", self.method, self.path));
        parts.extend((self.definition["deprecated"] == true).then(|| "Deprecated.".into()));
        parts.join("\n")
    }

    fn read_parameters(
        &self,
        headers: &BTreeMap<String, String>,
        arguments: &mut Arguments<'a>,
    ) -> Result<Vec<(String, Parameter)>, String> {
        let mut definitions: Vec<&Value> = Vec::new();
        for definition in
            [self.path_item, self.definition].iter().flat_map(|it| list_elements(&it["parameters"]))
        {
            let definition = self.document.resolve(definition)?;
            definitions
                .retain(|other| (&other["name"], &other["in"]) != (&definition["name"], &definition["in"]));
            definitions.push(definition);
        }
        let mut parameters = Vec::new();
        for definition in definitions {
            let name = definition["name"].as_str().ok_or("one of its parameters has no name")?;
            let (location_name, lowercase) =
                (definition["in"].as_str().unwrap_or_default(), name.to_lowercase());
            let location = match location_name {
                "path" => Location::Path,
                "query" => Location::Query,
                "cookie" => Location::Cookie,
                "header" if RESERVED_HEADERS.contains(&&*lowercase) || headers.contains_key(&lowercase) => {
                    continue;
                }
                "header" => Location::Header,
                other => return Err(format!("its parameter {name:?} is in {other:?}, which is unsupported")),
            };
            let is_taken = arguments.properties.contains_key(name)
                || (name == BODY_ARGUMENT && self.definition.get("requestBody").is_some());
            let argument_name = if is_taken { format!("{name}_{location_name}") } else { name.into() };
            let content =
                list_members(&definition["content"]).next().map_or(definition, |(_, content)| content);
            let schema = arguments.converter.convert(&content["schema"]);
            arguments.add(&argument_name, schema, definition);
            parameters.push((argument_name, Parameter::new(name, location, definition)?));
        }
        for variable in self.path.split('{').skip(1).map(|rest| rest.split('}').next().unwrap_or_default()) {
            if !parameters.iter().any(|(_, it)| it.location == Location::Path && it.name == variable) {
                return Err(format!("its path has {{{variable}}}, which is not one of its parameters"));
            }
        }
        Ok(parameters)
    }

    fn read_body(&self, arguments: &mut Arguments<'a>) -> Result<Option<BodyEncoder>, String> {
        let definition = self.document.resolve(&self.definition["requestBody"])?;
        let Some((media_type, content)) = select_content(definition) else { return Ok(None) };
        let encoder = BodyEncoder::new(self.document, media_type, content)?;
        let schema = match encoder.format {
            BodyFormat::Raw => {
                create_binary_schema(&json!({"description": format!("The content, as {media_type}.")}))
            }
            _ => arguments.converter.convert(self.document.resolve(&content["schema"])?),
        };
        arguments.add(BODY_ARGUMENT, schema, definition);
        Ok(Some(encoder))
    }

    /// Returns the preferred content of the first successful response that has any.
    fn find_response(&self) -> Option<(&'a String, &'a Value)> {
        let successes =
            list_members(&self.definition["responses"]).filter(|(status, _)| status.starts_with('2'));
        successes.filter_map(|(_, response)| select_content(self.document.resolve(response).ok()?)).next()
    }

    fn convert_result(&self, media_type: &str, content: &'a Value) -> Value {
        match BodyFormat::from_media_type(media_type) {
            format if format == BodyFormat::Json || media_type == "*/*" => {
                let mut converter = SchemaConverter::new(self.document, Direction::Result);
                let root =
                    converter.convert(self.document.resolve(&content["schema"]).unwrap_or(&Value::Null));
                converter.finish(root)
            }
            _ if is_text(media_type) => json!({"type": "string"}),
            _ => json!({"x-onemcp-type": "bytes"}),
        }
    }
}

fn select_content(definition: &Value) -> Option<(&String, &Value)> {
    list_members(&definition["content"]).min_by_key(|(media_type, _)| BodyFormat::from_media_type(media_type))
}
