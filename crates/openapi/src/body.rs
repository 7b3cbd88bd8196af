//! Encodes a request's body as JSON, a form, multipart data or raw bytes.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderValue;
use onemcp_system::random::random_id;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::argument::{Argument, is_null, to_text};
use crate::document::{Document, list_elements, list_members};
use crate::parameter::{Location, Parameter};
use crate::schema::is_binary;

const OCTET_STREAM: &str = "application/octet-stream";
const MAX_SCHEMA_DEPTH: usize = 6;

/// In order of preference.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum BodyFormat {
    Json,
    Form,
    Multipart,
    Raw,
}

pub(crate) struct BodyEncoder {
    pub format: BodyFormat,
    media_type: String,
    /// The Encoding Objects, by field.
    encodings: Value,
    file_fields: Vec<String>,
}

/// The JSON forms of a string, a `Uint8Array`, a `Buffer` and a `File`.
#[derive(Deserialize)]
struct FileObject {
    name: Option<String>,
    r#type: Option<String>,
    base64: Option<String>,
    data: Option<Vec<u8>>,
}

#[derive(Default)]
struct Upload {
    name: Option<String>,
    media_type: Option<String>,
    bytes: Vec<u8>,
}

impl BodyFormat {
    pub fn from_media_type(media_type: &str) -> Self {
        match media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase().as_str() {
            "application/x-www-form-urlencoded" => Self::Form,
            "multipart/form-data" => Self::Multipart,
            other if other.ends_with("/json") || other.ends_with("+json") => Self::Json,
            _ => Self::Raw,
        }
    }
}

impl BodyEncoder {
    /// `content` is a Media Type Object.
    pub fn new(document: &Document, media_type: &str, content: &Value) -> Result<Self, String> {
        let is_structured = document.resolve(&content["schema"]).is_ok_and(|schema| {
            schema["type"] == "object" || schema["type"] == "array" || schema.get("properties").is_some()
        });
        let (format, media_type) = match BodyFormat::from_media_type(media_type) {
            BodyFormat::Raw if media_type == "*/*" && is_structured => (BodyFormat::Json, "application/json"),
            BodyFormat::Raw if media_type.starts_with("multipart/") => {
                return Err(format!("its body has the unsupported type {media_type}"));
            }
            BodyFormat::Json if media_type.contains('*') => (BodyFormat::Json, "application/json"),
            format => (format, media_type),
        };
        let mut file_fields = Vec::new();
        collect_file_fields(document, &content["schema"], 0, &mut file_fields);
        Ok(Self {
            format,
            media_type: media_type.into(),
            encodings: content["encoding"].clone(),
            file_fields,
        })
    }

    /// Returns the content type and the bytes.
    pub fn encode(&self, json: &RawValue) -> Result<(String, Vec<u8>), String> {
        let list_fields = || match Argument::parse(json)? {
            Argument::Object(fields) => Ok(fields.into_iter().filter(|(_, value)| !is_null(value))),
            _ => Err("body must be an object of form fields".to_owned()),
        };
        match self.format {
            BodyFormat::Json => Ok((self.media_type.clone(), json.get().into())),
            BodyFormat::Form => {
                let mut pairs = Vec::new();
                for (name, value) in list_fields()? {
                    // Without a style, the default content type of an object is JSON.
                    let is_json = value.get().starts_with('{') && self.encodings.get(&name).is_none();
                    let json_encoding = serde_json::json!({"contentType": "application/json"});
                    let encoding = if is_json { &json_encoding } else { &self.encodings[&name] };
                    pairs.push(Parameter::new(&name, Location::Query, encoding)?.serialize(value)?);
                }
                pairs.retain(|pair| !pair.is_empty());
                Ok((self.media_type.clone(), pairs.join("&").into()))
            }
            BodyFormat::Multipart => {
                let (boundary, mut bytes) = (random_id(), Vec::new());
                for (name, value) in list_fields()? {
                    for part in self.split_into_parts(&name, value)? {
                        write_part(&mut bytes, &boundary, &name, part)?;
                    }
                }
                bytes.extend(format!("--{boundary}--\r\n").bytes());
                Ok((format!("multipart/form-data; boundary={boundary}"), bytes))
            }
            BodyFormat::Raw => {
                let upload = parse_upload("body", json)?;
                let declared = Some(self.media_type.clone()).filter(|declared| !declared.contains('*'));
                Ok((declared.or(upload.media_type).unwrap_or_else(|| OCTET_STREAM.into()), upload.bytes))
            }
        }
    }

    /// An array has a part for each item, unless it is the bytes of one file.
    fn split_into_parts(&self, name: &str, json: &RawValue) -> Result<Vec<Upload>, String> {
        let declared = self.encodings[name]["contentType"].as_str().filter(|text| !text.contains(['*', ',']));
        let is_file = self.file_fields.iter().any(|field| field == name);
        let is_number = |item: &&RawValue| item.get().starts_with(|c: char| c.is_ascii_digit());
        let items = match Argument::parse(json)? {
            Argument::Array(items) if is_file && items.iter().all(is_number) => vec![json],
            Argument::Array(items) if is_file || !declared.is_some_and(|text| text.contains("json")) => items,
            _ => vec![json],
        };
        let create_part = |item: &RawValue| {
            if is_file {
                let upload = parse_upload(name, item)?;
                let media_type = upload.media_type.or(declared.map(Into::into)).or(Some(OCTET_STREAM.into()));
                return Ok(Upload {
                    name: upload.name.or(Some(name.into())),
                    media_type,
                    bytes: upload.bytes,
                });
            }
            let default = item.get().starts_with(['{', '[']).then_some("application/json");
            Ok(Upload {
                name: None,
                media_type: declared.or(default).map(Into::into),
                bytes: to_text(item).into(),
            })
        };
        items.into_iter().map(create_part).collect()
    }
}

fn collect_file_fields(document: &Document, schema: &Value, depth: usize, fields: &mut Vec<String>) {
    let Some(schema) = document.resolve(schema).ok().filter(|_| depth < MAX_SCHEMA_DEPTH) else { return };
    let files = list_members(&schema["properties"]).filter(|(_, property)| has_binary(document, property, 0));
    fields.extend(files.map(|(name, _)| name.clone()));
    list_combined(schema).for_each(|part| collect_file_fields(document, part, depth + 1, fields));
}

fn has_binary(document: &Document, schema: &Value, depth: usize) -> bool {
    document.resolve(schema).is_ok_and(|schema| {
        let mut parts = list_combined(schema).chain(schema.get("items"));
        is_binary(schema)
            || (depth < MAX_SCHEMA_DEPTH / 2 && parts.any(|part| has_binary(document, part, depth + 1)))
    })
}

fn list_combined(schema: &Value) -> impl Iterator<Item = &Value> {
    ["allOf", "anyOf", "oneOf"].into_iter().flat_map(|keyword| list_elements(&schema[keyword]))
}

fn parse_upload(field: &str, json: &RawValue) -> Result<Upload, String> {
    let text = json.get();
    let from_bytes = |bytes| Upload { bytes, ..Upload::default() };
    let upload = match text.as_bytes().first() {
        Some(b'"') => Some(from_bytes(to_text(json).into())),
        Some(b'[') => serde_json::from_str(text).ok().map(from_bytes),
        _ => serde_json::from_str(text).ok().and_then(|FileObject { name, r#type, base64, data }| {
            let bytes = data.or_else(|| BASE64_STANDARD.decode(base64?).ok())?;
            Some(Upload { name, media_type: r#type.filter(|text| text.contains('/')), bytes })
        }),
    };
    upload.ok_or_else(|| format!("{field} must be a string, a Uint8Array, a Blob or a File"))
}

fn write_part(bytes: &mut Vec<u8>, boundary: &str, field: &str, part: Upload) -> Result<(), String> {
    // The escapes of the HTML standard.
    let escape = |text: &str| text.replace('"', "%22").replace('\r', "%0D").replace('\n', "%0A");
    let mut headers = format!("--{boundary}\r\nContent-Disposition: form-data; name=\"{}\"", escape(field));
    if let Some(name) = part.name {
        headers += &format!("; filename=\"{}\"", escape(&name));
    }
    if let Some(media_type) = part.media_type {
        HeaderValue::from_str(&media_type).map_err(|_| format!("the type of {field} is not a media type"))?;
        headers += &format!("\r\nContent-Type: {media_type}");
    }
    for piece in [headers.as_bytes(), b"\r\n\r\n", &part.bytes, b"\r\n"] {
        bytes.extend_from_slice(piece);
    }
    Ok(())
}
