//! A tool result, kept as its original JSON text and scanned once.
//!
//! It is never parsed into a tree, so numbers keep their precision and nesting uses no stack.

use std::fmt;
use std::ops::Range;

use onemcp_protocol::step::Payload;
use serde::de::{self, IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::ToolFailure;
use crate::python_literal::convert_to_json;

const MAX_COMPARED_WORDS: usize = 8;

/// The result of a tool call.
#[derive(Debug, Clone)]
pub struct ToolReply {
    json: String,
    /// `json` is the whole JSON-RPC response, not just its result.
    enveloped: bool,
    summary: Summary,
}

/// The result of scanning a reply.
#[derive(Debug, Clone, Default)]
pub(crate) struct Summary {
    only_text: Option<String>,
    structured: Option<Range<usize>>,
    is_error: bool,
    result_type: Option<String>,
}

/// The members that determine a result's value. `C` is [`OnlyText`], or [`IgnoredAny`] for malformed content.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Members<'a, C> {
    content: Option<C>,
    #[serde(borrow)]
    structured_content: Option<&'a RawValue>,
    is_error: Option<bool>,
    result_type: Option<String>,
}

impl<C: Into<OnlyText>> Members<'_, C> {
    /// `json` is the text that these members were parsed from.
    pub fn summary(self, json: &str) -> Summary {
        Summary {
            only_text: self.content.and_then(|content| content.into().0),
            structured: self.structured_content.map(|value| find_span(json, value)),
            is_error: self.is_error == Some(true),
            result_type: self.result_type,
        }
    }
}

impl ToolReply {
    /// Parses the JSON text of a `tools/call` result.
    pub fn new(result: String) -> Result<Self, serde_json::Error> {
        let summary = match serde_json::from_str::<Members<OnlyText>>(&result) {
            Ok(members) => members.summary(&result),
            Err(_) => serde_json::from_str::<Members<IgnoredAny>>(&result)?.summary(&result),
        };
        Ok(Self { json: result, enveloped: false, summary })
    }

    pub(crate) fn in_response(json: String, summary: Summary) -> Self {
        Self { json, enveloped: true, summary }
    }

    pub fn is_error(&self) -> bool {
        self.summary.is_error
    }

    /// The length of the reply in bytes.
    pub fn size(&self) -> usize {
        self.json.len()
    }

    /// The `resultType` of revision 2026-07-28.
    pub(crate) fn result_type(&self) -> Option<&str> {
        self.summary.result_type.as_deref()
    }

    /// Returns the URI of each `resource_link` block.
    pub(crate) fn list_links(&self) -> Vec<String> {
        #[derive(Deserialize)]
        struct Link {
            uri: Option<String>,
        }
        if self.summary.only_text.is_some()
            || memchr::memmem::find(self.json.as_bytes(), b"\"resource_link\"").is_none()
        {
            return Vec::new();
        }
        let links: Vec<Link> = serde_json::from_str(&self.clone().into_blocks()).unwrap_or_default();
        links.into_iter().filter_map(|link| link.uri).collect()
    }

    /// Like [`Self::into_value`], for the result of an OpenAPI operation, whose body may be binary.
    pub fn into_http_body(self) -> Result<Payload, ToolFailure> {
        #[derive(Deserialize)]
        struct BinaryResult {
            bytes: onemcp_protocol::Blob,
        }
        if self.summary.structured.is_some() {
            return self.into_value(false);
        }
        let result = serde_json::from_str(&self.into_raw());
        Ok(result
            .map_or_else(|_| Payload::Json("null".into()), |BinaryResult { bytes }| Payload::Bytes(bytes)))
    }

    /// The JSON text of the whole result.
    pub fn into_raw(self) -> String {
        #[derive(Deserialize)]
        struct Response<'a> {
            #[serde(borrow)]
            result: &'a RawValue,
        }
        if !self.enveloped {
            return self.json;
        }
        let result =
            serde_json::from_str(&self.json).map(|found: Response| find_span(&self.json, found.result));
        result.map_or_else(|_| "{}".into(), |result| into_substring(self.json, result))
    }

    /// Returns `structuredContent`, else the only text block, else rows or all blocks. `wraps_result` is true if the
    /// tool's output schema has `x-fastmcp-wrap-result`.
    pub fn into_value(mut self, wraps_result: bool) -> Result<Payload, ToolFailure> {
        if self.summary.is_error {
            return Err(self.into_failure());
        }
        if let Some(structured) = self.summary.structured {
            let json = into_substring(self.json, structured);
            return Ok(if wraps_result { unwrap_result(json) } else { Payload::Json(json) });
        }
        if let Some(text) = self.summary.only_text.take() {
            return Ok(classify_text(text));
        }
        let blocks = self.into_blocks();
        Ok(Payload::Json(join_rows(&blocks).unwrap_or(blocks)))
    }

    /// Describes the first block beside `structuredContent` that does not repeat it.
    pub fn find_extra_content(&self) -> Option<String> {
        let structured = &self.json.as_bytes()[self.summary.structured.clone()?];
        let is_extra = |text: &str| {
            let mut words = text
                .split(|c: char| !c.is_ascii_alphanumeric())
                .filter(|word| !word.is_empty())
                .take(MAX_COMPARED_WORDS);
            !is_bracketed(text)
                && words.any(|word| memchr::memmem::find(structured, word.as_bytes()).is_none())
        };
        if let Some(text) = &self.summary.only_text {
            return is_extra(text).then(|| text.clone());
        }
        let blocks: Vec<Block> = serde_json::from_str(&self.clone().into_blocks()).ok()?;
        blocks.into_iter().find_map(|block| match block.text {
            Some(Text(text)) => is_extra(&text).then_some(text),
            // Some servers repeat their blocks in `structuredContent`.
            None => is_extra(&block.r#type).then(|| format!("a block of type {}", block.r#type)),
        })
    }

    fn into_blocks(self) -> String {
        #[derive(Deserialize)]
        struct Blocks<'a> {
            #[serde(borrow)]
            content: Option<&'a RawValue>,
        }
        let json = self.into_raw();
        let blocks = serde_json::from_str::<Blocks>(&json).ok().and_then(|found| found.content);
        blocks
            .map(|blocks| find_span(&json, blocks))
            .map_or_else(|| "[]".into(), |blocks| into_substring(json, blocks))
    }

    fn into_failure(self) -> ToolFailure {
        let structured = self.summary.structured.clone().map(|range| self.json[range].to_owned());
        let content = self.into_blocks();
        let blocks: Vec<&RawValue> = serde_json::from_str(&content).unwrap_or_default();
        let texts =
            blocks.iter().filter_map(|block| serde_json::from_str::<Block>(block.get()).ok()?.into_text());
        let message = Some(texts.collect::<Vec<_>>().join("\n")).filter(|text| !text.is_empty());
        let message =
            message.or(structured.clone()).unwrap_or_else(|| "the tool failed and gave no reason".into());
        ToolFailure { message, content, structured }
    }
}

/// Removes FastMCP's `{"result": …}` wrapper.
fn unwrap_result(json: String) -> Payload {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Wrapper<T> {
        result: T,
    }
    // serde would accept a one-element array as the wrapper.
    if !json.starts_with('{') {
        return Payload::Json(json);
    }
    // Parsing as a string fails immediately on any other type, so the value is scanned only once.
    if let Ok(Wrapper { result: Text(text) }) = serde_json::from_str(&json) {
        return classify_text(text);
    }
    match serde_json::from_str::<Wrapper<&RawValue>>(&json).map(|wrapper| find_span(&json, wrapper.result)) {
        Ok(inner) => Payload::Json(into_substring(json, inner)),
        Err(_) => Payload::Json(json),
    }
}

fn is_bracketed(text: &str) -> bool {
    matches!(text.trim_ascii().as_bytes(), [b'{', .., b'}'] | [b'[', .., b']'])
}

fn classify_text(text: String) -> Payload {
    if is_bracketed(&text) {
        Payload::Json(convert_to_json(&text).unwrap_or(text))
    } else {
        Payload::Text(text)
    }
}

/// Returns an array of rows if each of `blocks` is the text of one. The Python SDK sends a list in that way.
fn join_rows(blocks: &str) -> Option<String> {
    let rows =
        serde_json::from_str::<Vec<Block>>(blocks).ok()?.into_iter().map(|block| {
            match classify_text(block.into_text()?) {
                Payload::Json(row) if serde_json::from_str::<IgnoredAny>(&row).is_ok() => Some(row),
                _ => None,
            }
        });
    Some(format!("[{}]", rows.collect::<Option<Vec<_>>>()?.join(",")))
}

/// Returns the byte range of `value`, which must borrow from `json`.
fn find_span(json: &str, value: &RawValue) -> Range<usize> {
    let start = value.get().as_ptr().addr() - json.as_ptr().addr();
    start..start + value.get().len()
}

fn into_substring(mut json: String, keep: Range<usize>) -> String {
    json.truncate(keep.end);
    json.drain(..keep.start);
    json
}

/// The text of a `content` array that holds one text block and nothing else.
pub(crate) struct OnlyText(Option<String>);

impl From<IgnoredAny> for OnlyText {
    fn from(_: IgnoredAny) -> Self {
        Self(None)
    }
}

impl<'de> Deserialize<'de> for OnlyText {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self(None))
    }
}

impl<'de> Visitor<'de> for OnlyText {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("content blocks")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut blocks: A) -> Result<Self, A::Error> {
        let Some(first) = blocks.next_element::<Block>()? else { return Ok(self) };
        let mut text = first.into_text();
        while blocks.next_element::<IgnoredAny>()?.is_some() {
            text = None;
        }
        Ok(Self(text))
    }
}

#[derive(Deserialize)]
struct Block {
    r#type: String,
    text: Option<Text>,
}

impl Block {
    fn into_text(self) -> Option<String> {
        self.text.filter(|_| self.r#type == "text").map(|text| text.0)
    }
}

/// A string that may contain a lone surrogate, as one truncated by JavaScript can.
struct Text(String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_bytes(Self(String::new()))
    }
}

impl Visitor<'_> for Text {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<Self, E> {
        Ok(Self(bstr::ByteSlice::to_str_lossy(bytes).into_owned()))
    }
}

#[cfg(test)]
mod tests {
    use onemcp_protocol::step::Payload;
    use proptest::prelude::*;
    use serde_json::json;

    use crate::protocol::{HeaderMappings, PendingCall};
    use crate::testing::{adversarial_json, seeded_config};
    use crate::{ToolCall, ToolFailure, ToolReply};

    fn value(result: &str, wraps: bool) -> Result<Payload, ToolFailure> {
        ToolReply::new(result.into()).unwrap().into_value(wraps)
    }

    fn text(text: &str) -> String {
        json!({"content": [{"type": "text", "text": text}]}).to_string()
    }

    #[test]
    fn structured_content_beats_text_and_keeps_its_digits() {
        let data = r#"{"id":9007199254740993,"big":123456789012345678901234567890,"far":1e999,"exact":1.10}"#;
        let result =
            format!(r#"{{"content":[{{"type":"text","text":"summary"}}],"structuredContent":{data}}}"#);
        assert_eq!(value(&result, false), Ok(Payload::Json(data.into())));
    }

    #[test]
    fn only_an_object_or_an_array_in_text_is_json() {
        for json in ["[1, 2]", " {\"a\": 9007199254740993}\n"] {
            assert_eq!(value(&text(json), false), Ok(Payload::Json(json.into())));
        }
        for plain in ["42", "true", "\"quoted\"", "", "[", "[INFO] done"] {
            assert_eq!(value(&text(plain), false), Ok(Payload::Text(plain.into())));
        }
    }

    #[test]
    fn other_content_is_returned_unchanged() {
        let image = r#"[{"type":"image","data":"AA==","mimeType":"image/png"}]"#;
        let two = r#"[{"type":"text","text":"a"},{"type":"text","text":"b"}]"#;
        for content in [image, two, "[]", r#""odd""#, r#"[{"type":"text","text":7}]"#] {
            let result = format!(r#"{{"structuredContent":null,"content":{content}}}"#);
            assert_eq!(value(&result, false), Ok(Payload::Json(content.into())));
        }
        assert_eq!(value("{}", false), Ok(Payload::Json("[]".into())));
    }

    #[test]
    fn fastmcp_wrapper_is_removed_only_where_declared() {
        let wrapped = |inner: &str| format!(r#"{{"structuredContent":{{"result":{inner}}}}}"#);
        assert_eq!(value(&wrapped("[1]"), true), Ok(Payload::Json("[1]".into())));
        assert_eq!(value(&wrapped("[]"), true), Ok(Payload::Json("[]".into())));
        assert_eq!(value(&wrapped("null"), true), Ok(Payload::Json("null".into())));
        assert_eq!(value(&wrapped(r#""hi""#), true), Ok(Payload::Text("hi".into())));
        assert_eq!(value(&wrapped(r#""[1]""#), true), Ok(Payload::Json("[1]".into())));
        assert_eq!(value(&wrapped("1"), false), Ok(Payload::Json(r#"{"result":1}"#.into())));
        assert_eq!(
            value(&wrapped(r#"1,"more":2"#), true),
            Ok(Payload::Json(r#"{"result":1,"more":2}"#.into()))
        );
    }

    #[test]
    fn is_error_gives_the_text_and_the_blocks() {
        let content = r#"[{"type":"text","text":"no"},{"type":"image"},{"type":"text","text":"way"}]"#;
        let failure = value(&format!(r#"{{"isError":true,"content":{content}}}"#), false);
        assert_eq!(
            failure,
            Err(ToolFailure { message: "no\nway".into(), content: content.into(), structured: None })
        );
        let failure = value(r#"{"isError":true,"structuredContent":{"why":1}}"#, false).unwrap_err();
        assert_eq!(failure.message, r#"{"why":1}"#);
    }

    #[test]
    fn half_a_surrogate_pair_does_not_lose_the_text() {
        let Ok(Payload::Text(text)) = value(r#"{"content":[{"type":"text","text":"cut \ud83d"}]}"#, false)
        else {
            panic!("not text")
        };
        assert_eq!(text.trim_end_matches('\u{fffd}'), "cut ");
    }

    #[test]
    fn deep_nesting_does_not_overflow_the_stack() {
        let deep = "[".repeat(1_000_000) + &"]".repeat(1_000_000);
        for member in ["structuredContent", "content"] {
            assert!(
                value(&format!(r#"{{"{member}":{deep}}}"#), true) == Ok(Payload::Json(deep.clone())),
                "{member}"
            );
        }
    }

    #[test]
    fn arguments_cannot_name_another_tool() {
        let accepts = |arguments| {
            let target =
                crate::Target { server: "s", app_session: None, session_headers: None, is_operator: true };
            let call = ToolCall::for_reading(target, crate::CallMethod::CallTool, "read", arguments, 1);
            PendingCall::new(&call).is_some()
        };
        assert!(accepts("{\n  \"a\": 1\n}"));
        for smuggled in [r#"{},"name":"erase""#, "{}}}\n{\"method\":\"tools/call\"}", "[]", "", "{"] {
            assert!(!accepts(smuggled), "{smuggled}");
        }
    }

    #[test]
    fn a_header_annotation_must_be_on_a_plain_primitive_property() {
        let valid = |schema| HeaderMappings::check(&json!({"inputSchema": schema})).is_ok();
        let field = json!({"type": "string", "x-mcp-header": "Region"});
        assert!(valid(json!({"properties": {"a": {"properties": {"b": field}}}})));
        assert!(valid(json!({"properties": {"x-mcp-header": {"default": field}}})));
        assert!(!valid(json!({"properties": {"a": {"items": field}}})));
        assert!(!valid(json!({"anyOf": [{"properties": {"a": field}}]})));
        assert!(!valid(json!({"properties": {"a": field, "b": field}})));
        assert!(!valid(json!({"properties": {"a": {"type": "number", "x-mcp-header": "A"}}})));
    }

    #[test]
    fn a_null_argument_gets_no_header() {
        let field = |name| json!({"type": ["string", "null"], "x-mcp-header": name});
        let tool = json!({"name": "t", "inputSchema": {"properties": {"a": field("A"), "b": field("B")}}});
        let headers = HeaderMappings::from_tools(&[tool]).headers("t", r#"{"a": null, "b": "null"}"#);
        assert_eq!(headers.get("mcp-param-a"), None);
        assert_eq!(headers["mcp-param-b"], "null");
    }

    proptest! {
        #![proptest_config(seeded_config())]

        #[test]
        fn any_structured_value_comes_out_as_it_went_in(data in adversarial_json(), noise in adversarial_json()) {
            let data = json!([data]);
            let result = json!({"_meta": noise, "structuredContent": data, "content": noise}).to_string();
            prop_assert_eq!(value(&result, false), Ok(Payload::Json(data.to_string())));
            prop_assert_eq!(ToolReply::new(result.clone()).unwrap().into_raw(), result);
        }
    }
}
