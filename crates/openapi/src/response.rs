//! Converts an HTTP response to the JSON text of a tool result.

use base64::prelude::{BASE64_STANDARD, Engine};
use encoding_rs::{Encoding, UTF_8};
use http::header::{CONTENT_TYPE, LOCATION, SET_COOKIE};
use http::{HeaderMap, StatusCode};
use mime::Mime;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::body::BodyFormat;

const MAX_MESSAGE_BYTES: usize = 2000;

pub(crate) fn is_text(media_type: &str) -> bool {
    media_type.parse::<Mime>().is_ok_and(|parsed| {
        let subtype = parsed.suffix().unwrap_or(parsed.subtype()).as_str();
        parsed.type_() == mime::TEXT
            || parsed.get_param(mime::CHARSET).is_some_and(|charset| charset != "binary")
            || ["json", "xml", "yaml", "x-yaml", "x-ndjson", "javascript"].contains(&subtype)
    })
}

/// The result has `status` and `headers`. A text or JSON body is its `structuredContent`, and any other is `bytes`,
/// in base64. Unless the status is 2xx, `structuredContent` is `{status, headers, body}`.
pub fn format_result(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> String {
    let media_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let text = decode_text(media_type, body);
    let is_json =
        media_type.is_none_or(|media_type| BodyFormat::from_media_type(media_type) == BodyFormat::Json);
    let value = text.as_deref().map(|text| match serde_json::from_str::<&RawValue>(text) {
        Ok(json) if is_json => json.get().to_owned(),
        _ => json!(text).to_string(),
    });
    let metadata = format!(r#""status":{},"headers":{}"#, status.as_u16(), format_headers(headers));
    if !status.is_success() {
        let location = headers.get(LOCATION).and_then(|value| value.to_str().ok());
        let detail = match location.filter(|_| status.is_redirection()) {
            Some(location) => format!("a redirect to {location}, which is not followed"),
            None => text.unwrap_or_else(|| format!("{} bytes", body.len())),
        };
        let message = format!("HTTP {status}: {}", &detail[..detail.floor_char_boundary(MAX_MESSAGE_BYTES)]);
        let content = json!([{"type": "text", "text": message.trim_end_matches([':', ' '])}]);
        let body = value.as_deref().unwrap_or("null");
        return format!(
            r#"{{"isError":true,"content":{content},"structuredContent":{{{metadata},"body":{body}}},{metadata}}}"#
        );
    }
    match value {
        Some(value) if !body.is_empty() || !is_json => {
            format!(r#"{{"content":[],"structuredContent":{value},{metadata}}}"#)
        }
        Some(_) => {
            format!(r#"{{"content":[],"structuredContent":{{"status":{}}},{metadata}}}"#, status.as_u16())
        }
        None => format!(r#"{{"content":[],"bytes":"{}",{metadata}}}"#, BASE64_STANDARD.encode(body)),
    }
}

/// Returns `None` if `body` is not text in its declared encoding.
fn decode_text(media_type: Option<&str>, body: &[u8]) -> Option<String> {
    if !media_type.is_none_or(is_text) {
        return None;
    }
    let parsed = media_type.and_then(|media_type| media_type.parse::<Mime>().ok());
    let label = parsed.as_ref().and_then(|parsed| parsed.get_param(mime::CHARSET));
    let encoding = label.and_then(|label| Encoding::for_label(label.as_str().as_bytes())).unwrap_or(UTF_8);
    let (text, _, is_malformed) = encoding.decode(body);
    (!is_malformed).then(|| text.into_owned())
}

/// `Set-Cookie` is left out, because it is often a credential.
fn format_headers(headers: &HeaderMap) -> Value {
    let format_header = |name: &http::HeaderName| {
        let values: Vec<_> =
            headers.get_all(name).iter().map(|it| String::from_utf8_lossy(it.as_bytes())).collect();
        (name.to_string(), values.join(", ").into())
    };
    headers.keys().filter(|name| **name != SET_COOKIE).map(format_header).collect::<Map<_, _>>().into()
}
