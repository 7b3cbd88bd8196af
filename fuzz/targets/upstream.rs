//! A server's bytes split the same however they arrive, and the scanners agree with a JSON parser.
#![no_main]

// The scanners are private to their crate, whose HTTP client they do not need.
#[path = "../../crates/upstream/src/transport/lines.rs"]
#[expect(dead_code, reason = "the transports use the rest")]
mod lines;
#[path = "../../crates/upstream/src/transport/outline.rs"]
mod outline;
#[path = "../../crates/upstream/src/python_literal.rs"]
mod python_literal;
#[path = "../../crates/upstream/src/reply.rs"]
#[expect(dead_code, reason = "the protocol uses the rest")]
mod reply;

use lines::{Line, Lines};
use onemcp_protocol::step::Payload;
use outline::Outline;
use serde_json::{Map, Value, json};

const MAX_LINE_BYTES: usize = 24;

pub struct ToolFailure {
    pub message: String,
    pub content: String,
    pub structured: Option<String>,
}

fn split_lines(bytes: &[u8], chunk_size: usize) -> Vec<Line> {
    let (mut lines, mut found) = (Lines::default(), Vec::new());
    for mut chunk in bytes.chunks(chunk_size) {
        while !chunk.is_empty() {
            found.extend(lines.next(&mut chunk, |length| length <= MAX_LINE_BYTES));
        }
    }
    found.push(lines.finish());
    found
}

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

fn check_outline(text: &str, members: &Map<String, Value>) {
    let emptied = members.iter().map(|(key, value)| match value {
        Value::Array(_) => (key, json!([])),
        Value::Object(_) => (key, json!({})),
        scalar => (key, scalar.clone()),
    });
    let mut outline = Outline::default();
    outline.feed(text.as_bytes());
    assert_eq!(serde_json::from_slice::<Value>(&outline.finish()).unwrap(), Value::from_iter(emptied));
}

fn check_value(reply: reply::ToolReply, result: &Value) {
    let blocks = Some(&result["content"]).filter(|blocks| !blocks.is_null()).cloned().unwrap_or(json!([]));
    assert_eq!(reply.is_error(), result["isError"] == true);
    match reply.into_value(false) {
        Err(failure) => assert_eq!(parse(&failure.content), blocks),
        Ok(Payload::Json(text)) if !result["structuredContent"].is_null() => {
            assert_eq!(parse(&text), result["structuredContent"]);
        }
        Ok(Payload::Json(text) | Payload::Text(text)) => {
            let is_only_text =
                blocks[1].is_null() && blocks[0]["type"] == "text" && blocks[0]["text"] == *text;
            let has_only_text_blocks =
                blocks.as_array().is_some_and(|all| all.iter().all(|block| block["type"] == "text"));
            // Text blocks can be converted to rows, which must then be JSON.
            let is_converted =
                has_only_text_blocks && serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok();
            assert!(
                is_only_text || is_converted || serde_json::from_str(&text).ok() == Some(blocks),
                "{text}"
            );
        }
        Ok(other) => panic!("{other:?}"),
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let lines = split_lines(bytes, usize::MAX);
    assert_eq!(split_lines(bytes, 1 + bytes.len() % 7), lines);
    assert!(lines.iter().all(|line| !matches!(line, Line::Whole(kept) if kept.len() > MAX_LINE_BYTES)));

    let Ok(text) = str::from_utf8(bytes) else { return };
    let reply = reply::ToolReply::new(text.into()).ok();
    let _ = reply.clone().map(|reply| reply.into_value(true));
    let Ok(result @ Value::Object(members)) = &serde_json::from_str(text) else { return };
    if text.len() < 4096 {
        check_outline(text, members);
    }
    if let Some(reply) = reply {
        check_value(reply, result);
    }
});
